package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/empanel-dev/empanel/pipeline/internal/glob"
)

// The limits are listed in docs/context.md.
const (
	maxSourceBytes  = 1 << 20
	maxSourcesBytes = 32 << 20
	maxSourceNames  = 200_000
)

// Sources returns, by path, the texts of files of the head that a model may be shown: those that the
// rules would not skip and that do not look like secrets. Choose is given every path, in no order, and
// returns those to read. They are read in its order until 32 MiB have been; a file over 1 MiB is left out.
// A text need not be valid UTF-8.
func (s *Snapshot) Sources(ctx context.Context, r Rules, choose func([]string) []string) (map[string]string, error) {
	ids, paths, err := s.Head.regularFiles(ctx)
	if err != nil {
		return nil, err
	}
	j := s.judge(r)
	var wanted []source
	var request bytes.Buffer
	for _, name := range choose(paths) {
		file, err := j.byName(name, false)
		if err != nil && !errors.Is(err, errMissing) {
			return nil, fmt.Errorf("cannot read the attributes of %q: %w", name, err)
		}
		included := glob.Match(r.Include, name)
		if err == nil && (file.label == "" || included) && !looksSecret(name) && !glob.Match(r.Exclude, name) {
			wanted = append(wanted, source{name, included || file.handwritten})
			request.WriteString(ids[name] + "\n")
		}
	}
	texts := map[string]string{}
	if len(wanted) == 0 {
		return texts, nil
	}
	// One stream is several times as fast as asking for thousands of files in turn.
	read := func(out *bufio.Reader) error { return readSources(out, wanted, texts) }
	err = s.store.Stream(ctx, request.Bytes(), read, "cat-file", "--batch", "--buffer")
	if err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	return texts, nil
}

// source is a file to read. One that is vouched for is taken even with a generated-code header.
type source struct {
	path    string
	vouched bool
}

var errEnough = errors.New("enough has been read")

func readSources(out *bufio.Reader, wanted []source, texts map[string]string) error {
	var data bytes.Buffer
	var total int64
	for _, file := range wanted {
		size, err := readHeader(out)
		if errors.Is(err, errMissing) { // What a partial clone lacks is not in its copy either.
			continue
		} else if err != nil {
			return err
		}
		var into io.Writer = &data
		if data.Reset(); size > maxSourceBytes {
			into = io.Discard
		}
		if _, err := io.CopyN(into, out, size+1); err != nil {
			return fmt.Errorf("cannot read %q: %w", file.path, err)
		}
		if size > maxSourceBytes {
			continue
		}
		data.Truncate(int(size))
		if c := sniff(data.Bytes()); c.unreadable == "" && (!c.header || file.vouched) {
			texts[file.path] = string(c.text)
		}
		if total += size; total >= maxSourcesBytes {
			return errEnough
		}
	}
	return nil
}

// regularFiles lists the tree level by level, as far as the level at which it has too many names.
func (t *Tree) regularFiles(ctx context.Context) (ids map[string]string, paths []string, _ error) {
	ids = map[string]string{}
	for level, names := (map[string]string{".": t.id}), 0; len(level) > 0 && names < maxSourceNames; {
		below := map[string]string{}
		for dir, id := range level {
			entries, err := t.store.objects.folder(id)
			if err != nil || ctx.Err() != nil {
				return nil, nil, errors.Join(err, ctx.Err())
			}
			names += len(entries)
			for name, e := range entries {
				if name = path.Join(dir, name); e.mode == modeFolder {
					below[name] = e.id
				} else if e.regular() {
					ids[name], paths = e.id, append(paths, name)
				}
			}
		}
		level = below
	}
	return ids, paths, nil
}
