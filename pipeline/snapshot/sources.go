package snapshot

import (
	"context"
	"errors"
	"fmt"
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
func (s *Snapshot) Sources(ctx context.Context, r Rules, choose func([]string) []string) (map[string]string, error) {
	ids, paths, err := s.Head.regularFiles(ctx)
	if err != nil {
		return nil, err
	}
	j := judge{rules: r, objects: s.store.objects, attributes: newAttributes(s.Base)}
	texts, total := map[string]string{}, 0
	for _, name := range choose(paths) {
		if total >= maxSourcesBytes || ctx.Err() != nil {
			break
		}
		data, err := j.source(name, ids[name])
		if err != nil && !errors.Is(err, errMissing) { // What a partial clone lacks is not in its copy either.
			return nil, fmt.Errorf("cannot read %q: %w", name, err)
		}
		if total += len(data); len(data) > 0 {
			texts[name] = text(data)
		}
	}
	return texts, ctx.Err()
}

// source returns a file's content, or nothing if it is kept from a model.
func (j judge) source(name, id string) ([]byte, error) {
	if looksSecret(name) || glob.Match(j.rules.Exclude, name) {
		return nil, nil
	}
	file, err := j.byName(name)
	included := glob.Match(j.rules.Include, name)
	if err != nil || file.label != "" && !included {
		return nil, err
	}
	data, err := j.objects.read(id, maxSourceBytes)
	if errors.Is(err, ErrTooLarge) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if file.add(sniffData(data)); file.content != "" || file.label != "" && !included {
		return nil, nil
	}
	return data, nil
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
