package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
)

// status is how the worktree differs from HEAD. Its paths are raw bytes, as git wants them back.
type status struct {
	dirty          bool
	update, remove []string
	withheld       []change
}

// statusLine is what git status says of one path. The name of an untracked folder ends in a slash.
type statusLine struct {
	name string
	// kind is that of a change.
	kind                        string
	untracked, staged, unstaged bool
	// gone says that the worktree lacks it, inner that it is a submodule with uncommitted work, and denied that git
	// could not look at it.
	gone, inner, denied bool
}

// warning matches all that git says of a folder or a file that it may not read. It goes on as if that had not changed.
var warning = lazy.Regexp(`(?m)^(?:warning: could not open directory '(.+)'|(.+)): Permission denied$`)

func readStatus(ctx context.Context, g git.Runner, untracked string) (lines []statusLine, _ error) {
	cmd := g.Command(ctx, "status", "--porcelain=v2", "-z",
		"--untracked-files="+untracked, "--no-renames", "--ignore-submodules=none")
	var said bytes.Buffer
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		const failed = "git status: %s (%w); mend that, or review commits only with --head HEAD"
		return nil, cmp.Or(ctx.Err(), fmt.Errorf(failed, text(bytes.TrimSpace(said.Bytes())), err))
	}
	for record := range strings.SplitSeq(string(out), "\x00") {
		switch kind, name, _ := strings.Cut(record, " "); kind {
		case "?":
			lines = append(lines, statusLine{name: name, kind: "added", untracked: true})
		case "1": // 1 XY sub mH mI mW hH hI path
			fields := strings.SplitN(record, " ", 9)
			xy, sub := fields[1], fields[2]
			line := statusLine{name: fields[8], kind: "modified", staged: xy[0] != '.', unstaged: xy[1] != '.'}
			// For a submodule, sub is S and then C for another commit, M for edits and U for untracked files.
			if line.inner = strings.ContainsAny(sub, "MU"); line.inner {
				line.unstaged = sub[1] == 'C'
			}
			if line.gone = fields[5] == "000000"; line.gone {
				line.kind = "deleted"
			} else if fields[3] == "000000" {
				line.kind = "added"
			}
			lines = append(lines, line)
		case "u": // u XY sub m1 m2 m3 mW h1 h2 h3 path
			fields := strings.SplitN(record, " ", 11)
			lines = append(lines, statusLine{
				name: fields[10], kind: "modified", unstaged: true, gone: fields[6] == "000000",
				inner: strings.ContainsAny(fields[2], "MU"),
			})
		}
	}
	for _, match := range warning().FindAllStringSubmatch(said.String(), -1) {
		line := statusLine{name: match[2], kind: "modified", denied: true}
		if match[1] != "" {
			line = statusLine{name: match[1], kind: "added", untracked: true, denied: true}
		}
		// Git also passes on the warnings about its own config, and those of submodules, by their own paths.
		if filepath.IsLocal(line.name) && denied(filepath.Join(g.Dir, line.name)) {
			lines = append(lines, line)
		}
	}
	return lines, nil
}

// denied opens no link and no pipe.
func denied(name string) bool {
	info, err := os.Lstat(name)
	if err == nil && (info.Mode().IsRegular() || info.IsDir()) {
		var file *os.File
		if file, err = os.Open(name); err == nil {
			_ = file.Close()
		}
	}
	return errors.Is(err, fs.ErrPermission)
}

func (s *Snapshot) status(ctx context.Context) (st status, _ error) {
	lines, err := readStatus(ctx, s.repo.Runner, "all")
	if err != nil {
		return st, err
	}
	for _, line := range lines {
		name := strings.TrimSuffix(line.name, "/")
		if line.untracked && s.ignores(name) {
			continue
		}
		if line.inner {
			if err := s.inSubmodule(ctx, &st, name); err != nil {
				return st, err
			}
		}
		st.dirty = st.dirty || line.staged
		switch c := s.withhold(line); {
		case c.skip != "":
			st.withheld = append(st.withheld, c)
		case line.unstaged && line.gone:
			st.dirty, st.remove = true, append(st.remove, name)
		case line.unstaged || line.untracked:
			st.dirty, st.update = true, append(st.update, name)
		}
		if len(st.update) > maxUncommitted {
			return st, fmt.Errorf("more than %d files are uncommitted, such as %q; "+
				"add build output and dependencies to .gitignore",
				maxUncommitted, st.update[maxUncommitted/2])
		}
	}
	return st, nil
}

func (s *Snapshot) ignores(name string) bool {
	return slices.ContainsFunc(s.ignore, func(dir string) bool { return covers(dir, name) })
}

// withhold gives a change with a reason to skip it if the worktree's file is to be kept out of the head.
func (s *Snapshot) withhold(line statusLine) change {
	name, folder := strings.CutSuffix(line.name, "/")
	c, onDisk := change{path: escapePath(name), kind: line.kind}, filepath.Join(s.Dir, name)
	switch {
	case line.denied || (line.untracked || line.unstaged) && denied(onDisk):
		c.skip, c.tracked = skipDenied, !line.untracked
	case !line.untracked:
	case folder:
		c.skip, c.after.mode = skipNested, modeSubmodule
	case looksSecret(name):
		c.skip = skipSecret
	default:
		if info, err := os.Lstat(onDisk); err == nil && info.Size() > sizeLimit(name) {
			c.skip = skipTooLarge
		}
	}
	return c
}

// inSubmodule lists the uncommitted work of a submodule, which no commit of this repository can hold.
func (s *Snapshot) inSubmodule(ctx context.Context, st *status, folder string) error {
	dir := filepath.Join(s.Dir, folder)
	lines, err := readStatus(ctx, git.User(dir).WithFlags("--git-dir=.git", "--work-tree=."), "normal")
	if err != nil {
		return fmt.Errorf("cannot read the submodule %q: %w", folder, err)
	}
	skip := fmt.Sprintf("uncommitted in a submodule; review it with -C %s", escapePath(folder))
	for _, line := range lines {
		name := folder + "/" + strings.TrimSuffix(line.name, "/")
		if line.inner {
			if err := s.inSubmodule(ctx, st, name); err != nil {
				return err
			}
		}
		ignored := line.untracked && s.ignores(name)
		if !ignored && (!line.inner || line.staged || line.unstaged) {
			st.withheld = append(st.withheld, change{path: escapePath(name), kind: line.kind, skip: skip})
		}
	}
	return nil
}
