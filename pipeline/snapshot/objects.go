package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

// ErrTooLarge is a file that is too large to be read.
var ErrTooLarge = errors.New("is too large")

var errMissing = errors.New("is missing from the repository")

const (
	modeFile       = "100644"
	modeExecutable = "100755"
	modeSymlink    = "120000"
	modeSubmodule  = "160000"
	modeFolder     = "40000"
)

// entry is a name's value in a git tree. The zero entry means that there is none.
type entry struct{ mode, id string }

type folder map[string]entry

func (e entry) exists() bool  { return e.id != "" }
func (e entry) regular() bool { return strings.HasPrefix(e.mode, "100") }

func text(data []byte) string { return strings.ToValidUTF8(string(data), "\uFFFD") }

// readHeader reads the line that cat-file --batch puts before an object. The object and a newline follow.
func readHeader(r *bufio.Reader) (size int64, err error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return 0, fmt.Errorf("git cat-file stopped early: %w", err)
	}
	fields := strings.Fields(line)
	if len(fields) != 3 {
		return 0, fmt.Errorf("object %s %w", strings.TrimSuffix(line, " missing\n"), errMissing)
	}
	return strconv.ParseInt(fields[2], 10, 64)
}

// objects reads git objects through one cat-file process, started on first use.
type objects struct {
	git     git.Runner
	idBytes int

	mu     sync.Mutex
	cmd    *exec.Cmd
	in     io.Writer
	out    *bufio.Reader
	closed bool
	trees  map[string]folder
}

// read returns an object's content, or ErrTooLarge without reading it.
func (o *objects) read(id string, limit int64) ([]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.start(); err != nil {
		return nil, err
	}
	data, err := o.ask(id, limit)
	if err != nil && !errors.Is(err, errMissing) {
		o.stop() // cheaper than draining a huge object
	}
	return data, err
}

func (o *objects) ask(id string, limit int64) ([]byte, error) {
	if _, err := io.WriteString(o.in, id+"\n"); err != nil {
		return nil, fmt.Errorf("git cat-file stopped early: %w", err)
	}
	size, err := readHeader(o.out)
	if err != nil {
		return nil, err
	}
	if size > limit {
		return nil, fmt.Errorf("object %s %w: the limit is %d MiB", id, ErrTooLarge, limit>>20)
	}
	data := make([]byte, size+1)
	if _, err := io.ReadFull(o.out, data); err != nil {
		return nil, fmt.Errorf("cannot read object %s: %w; check the repository with git fsck", id, err)
	}
	return data[:size], nil
}

func (o *objects) start() error {
	if o.closed {
		return errClosed
	}
	if o.cmd != nil {
		return nil
	}
	cmd := o.git.Command(context.Background(), "cat-file", "--batch")
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	o.cmd, o.in, o.out = cmd, in, bufio.NewReaderSize(out, 64<<10)
	return nil
}

func (o *objects) stop() {
	if o.cmd != nil {
		_ = o.cmd.Process.Kill()
		_ = o.cmd.Wait()
		o.cmd = nil
	}
}

func (o *objects) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.stop()
}

// folder returns the entries of a tree object. The caller must not change them.
func (o *objects) folder(id string) (folder, error) {
	o.mu.Lock()
	entries, ok := o.trees[id]
	o.mu.Unlock()
	if ok {
		return entries, nil
	}
	data, err := o.read(id, maxDiffBytes)
	if err != nil {
		return nil, err
	}
	entries = folder{}
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		if len(rest) < o.idBytes {
			return nil, fmt.Errorf("tree %s is damaged; check the repository with git fsck", id)
		}
		mode, name, _ := strings.Cut(string(head), " ")
		entries[escapePath(name)] = entry{strings.TrimLeft(mode, "0"), hex.EncodeToString(rest[:o.idBytes])}
		data = rest[o.idBytes:]
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.trees[id] = entries
	return entries, nil
}

// commit returns a commit's tree and first parent. It reads the object itself, because git's
// history commands show a shallow tip as having no parent.
func (o *objects) commit(id string) (tree, parent string, err error) {
	data, err := o.read(id, maxDiffBytes)
	if err != nil {
		return "", "", err
	}
	first, rest, _ := strings.Cut(string(data), "\n")
	if rest, ok := strings.CutPrefix(rest, "parent "); ok {
		parent, _, _ = strings.Cut(rest, "\n")
	}
	return strings.TrimPrefix(first, "tree "), parent, nil
}

// escapePath writes each byte that is not UTF-8 as %XX, so that a path survives JSON and gRPC.
func escapePath(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	var out strings.Builder
	for name != "" {
		r, n := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && n == 1 {
			fmt.Fprintf(&out, "%%%02X", name[0])
		} else {
			out.WriteRune(r)
		}
		name = name[n:]
	}
	return out.String()
}
