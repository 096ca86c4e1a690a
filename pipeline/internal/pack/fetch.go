package pack

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

// The limits are listed in docs/shared-config.md. Tests lower them.
var (
	deadline = 2 * time.Minute
	maxFiles = 20_000
	maxBytes = 256 << 20
)

var shortID = regexp.MustCompile(`^[0-9a-f]{7,64}$`)

// UnknownRefError says that the repository answered, and has no such ref.
type UnknownRefError struct {
	// Known holds the names of its tags and branches.
	Known []string

	address Address
	ref     string
}

func (e *UnknownRefError) Error() string {
	return fmt.Sprintf("%s has no tag, branch or commit %q", e.address, e.ref)
}

// fetch copies the commit that ref names into the store, whose lock the caller holds.
func (s *Store) fetch(outer context.Context, ref string) (string, error) {
	ctx, cancel := context.WithTimeout(outer, deadline)
	defer cancel()
	// The git of a run that was killed may still be writing to its draft, so each run has its own.
	entries, _ := os.ReadDir(s.home)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "draft-") {
			_ = os.RemoveAll(filepath.Join(s.home, entry.Name()))
		}
	}
	dir, err := os.MkdirTemp(s.home, "draft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	commit, err := draft{s, dir}.fetch(ctx, ref)
	_, unknown := errors.AsType[*UnknownRefError](err)
	switch {
	case err == nil || unknown && ctx.Err() == nil:
		return commit, err
	case outer.Err() != nil:
		return "", outer.Err()
	case ctx.Err() != nil:
		return "", fmt.Errorf("cannot fetch %s: it took more than %s; check the address and the network",
			s.address, deadline)
	}
	said := strings.Join(strings.Fields(s.address.mask(err.Error())), " ")
	return "", fmt.Errorf("cannot fetch %s: %s", s.address, said)
}

// draft is a folder in which one fetch works. It never holds the address.
type draft struct {
	*Store
	dir string
}

// remote is the user's git, which has their logins, proxies and insteadOf, with no way to ask at the terminal.
func (d draft) remote() git.Runner {
	return git.User(d.dir).WithFlags("--git-dir=git").
		WithEnv("SSH_ASKPASS_REQUIRE=force", "GCM_INTERACTIVE=never").
		WithConfig("protocol.ext.allow=never", "protocol.fd.allow=never", "protocol.version=2",
			"http.lowSpeedLimit=1", "http.lowSpeedTime=120")
}

// local gives the same files to every user, whatever their line ends and filters.
func (d draft) local() git.Runner { return git.Isolated(d.dir).WithFlags("--git-dir=git") }

func (d draft) init(ctx context.Context, format string) error {
	if err := os.RemoveAll(filepath.Join(d.dir, "git")); err != nil {
		return err
	}
	_, err := d.local().Run(ctx, "init", "--quiet", "--bare", "--template=", "--object-format="+format)
	return err
}

func (d draft) fetch(ctx context.Context, ref string) (string, error) {
	if err := d.init(ctx, "sha1"); err != nil {
		return "", err
	}
	refs, err := d.list(ctx, ref)
	if err != nil {
		return "", err
	}
	unknown := &UnknownRefError{address: d.address, ref: ref}
	sha256 := false
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		sha256 = len(refs[name]) == 64
		if parts := strings.SplitN(name, "/", 3); len(parts) == 3 && !strings.HasSuffix(name, "^{}") {
			unknown.Known = append(unknown.Known, parts[2])
		}
	}
	// A tag or branch must not pass for the commit whose id it has for a name.
	source := ref
	if !commitID.MatchString(ref) {
		names := []string{ref, "refs/tags/" + ref, "refs/heads/" + ref, ""}
		source = names[slices.IndexFunc(names, func(name string) bool { return name == "" || refs[name] != "" })]
		if commit := cmp.Or(refs[source+"^{}"], refs[source]); d.holds(commit) {
			return commit, nil
		} else if source == "" && !shortID.MatchString(ref) {
			return "", unknown
		}
	}
	if sha256 {
		if err := d.init(ctx, "sha256"); err != nil {
			return "", err
		}
	}
	revision, err := d.download(ctx, source, ref)
	if err != nil {
		return "", err
	}
	commit, err := d.local().Run(ctx, "rev-parse", "--quiet", "--verify", revision+"^{commit}")
	if err != nil {
		return "", unknown
	}
	return commit, d.export(ctx, commit)
}

// list returns the object that each of the remote's tags and branches names.
func (d draft) list(ctx context.Context, ref string) (map[string]string, error) {
	out, err := d.remote().Run(ctx, "ls-remote", "--", d.address.full, "HEAD", "refs/tags/*", "refs/heads/*", ref)
	if err != nil {
		return nil, fmt.Errorf("%w; check the address, and that `git ls-remote` can read it without asking", err)
	}
	refs := map[string]string{}
	for line := range strings.Lines(out) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), "\t"); commitID.MatchString(id) {
			refs[name] = id
		}
	}
	return refs, nil
}

// download fetches source, which is the ref's full name, a full commit id, or "" if the ref is a short id.
// It returns what the commit is called in the draft.
func (d draft) download(ctx context.Context, source, ref string) (revision string, err error) {
	const target = "refs/pack"
	fetch := func(args ...string) error {
		flags := []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"}
		_, err := d.remote().Run(ctx, append(flags, args...)...)
		return err
	}
	if source != "" && fetch("--depth=1", "--", d.address.full, source+":"+target) == nil {
		return target, nil
	}
	// Not every server gives a commit without its history, or by its id.
	if source != "" && !commitID.MatchString(source) {
		return target, fetch("--", d.address.full, source+":"+target)
	}
	return ref, fetch("--", d.address.full, "refs/tags/*:refs/all/tags/*", "refs/heads/*:refs/all/heads/*")
}

// export writes the commit's files, and moves them into the store in one step.
func (d draft) export(ctx context.Context, commit string) error {
	if d.holds(commit) {
		return nil
	}
	var files []File
	err := d.local().Stream(ctx, nil, func(listing *bufio.Reader) (err error) {
		files, err = readListing(listing)
		return err
	}, "ls-tree", "-r", "-l", "-z", commit)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(d.dir, "copy", "files"), 0o700); err != nil {
		return err
	}
	if _, err := d.local().Run(ctx, "--work-tree=copy/files", "read-tree", "--reset", "-u", commit); err != nil {
		return err
	}
	list, _ := json.Marshal(files) // It holds only text and flags.
	if err := os.WriteFile(filepath.Join(d.dir, "copy", listName), list, 0o600); err != nil {
		return err
	}
	home := filepath.Join(d.home, commit)
	if err := os.RemoveAll(home); err != nil { // Someone may have removed a part of it.
		return err
	}
	return os.Rename(filepath.Join(d.dir, "copy"), home)
}

// readListing reads the output of ls-tree, and refuses a tree that is past the limits.
func readListing(listing *bufio.Reader) (files []File, err error) {
	for total := 0; ; {
		line, err := listing.ReadString(0)
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		head, name, _ := strings.Cut(strings.TrimSuffix(line, "\x00"), "\t")
		var mode, kind, id string
		var size int
		_, _ = fmt.Sscan(head, &mode, &kind, &id, &size) // A submodule has no size.
		files, total = append(files, File{name, id, mode == "100755"}), total+size
		if len(files) > maxFiles || total > maxBytes {
			return nil, fmt.Errorf("it has more than %d files or %d MiB: keep shared config in a repository of its own",
				maxFiles, maxBytes>>20)
		}
	}
}
