// Package toolchain finds the compilers, interpreters and installed dependencies that a sandbox needs to show,
// and says how a copy of a tree uses them.
//
// It runs only programs on the user's PATH, away from the repository. What lies in the worktree may come from the
// change, so that is read and never run.
package toolchain

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The places inside the sandbox.
const (
	Root        = "/proof"
	Repo        = Root + "/repo"
	Home        = Root + "/home"
	GoCache     = Root + "/cache/go"
	CargoTarget = Root + "/cache/cargo"
	bin         = Root + "/bin"
)

// A Folder of the host is shown read-only.
type Folder struct {
	From, To string
	// Sources marks published code alone, which is too large to search for credentials.
	Sources bool
}

// A Set is what one checkout can use.
type Set struct {
	Folders []Folder
	Hide    []string          // paths under those folders that must not be seen
	Links   map[string]string // symbolic links to make, by their path
	Files   map[string]string // files to make, by their path

	worktree, home string
	path, env      []string
	scripts        []string // where the interpreters keep commands such as pytest and pnpm
	lines          []string
	golang, cargo  bool
	packages       []string // Python's site-packages
	modules        []string // the worktree's node_modules, relative to it
}

// Find looks at the machine and at the worktree, which may be "". What it cannot use, it leaves out.
func Find(ctx context.Context, worktree string) *Set {
	home, _ := os.UserHomeDir()
	s := &Set{Links: map[string]string{}, Files: map[string]string{}, worktree: Real(worktree), home: Real(home)}
	s.findGo(ctx)
	s.findPython(ctx)
	s.findNode(ctx)
	s.findRust(ctx)
	var others []string
	for _, name := range []string{
		"cc", "gcc", "clang", "c++", "g++", "clang++", "make", "cmake", "ninja", "meson", "pkg-config", "git", "bash",
	} {
		if program := s.lookPath(name); program != "" && s.showProgram(name, program) {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		s.lines = append(s.lines, "Also on PATH: "+strings.Join(others, ", ")+".")
	}
	return s
}

// String describes the set for a model. It names no path of the host and no patch release.
func (s *Set) String() string { return strings.Join(s.lines, "\n") }

// Env gives the variables for a run in a copy of the tree. The paths are files of interest in it.
func (s *Set) Env(tree string, paths []string) []string {
	path := slices.Concat(s.path, []string{bin}, s.scripts, []string{"/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"})
	if len(s.modules) > 0 {
		path = append(path, Repo+"/node_modules/.bin")
	}
	return slices.Concat(s.env, []string{"PATH=" + strings.Join(path, ":"), "PYTHONPATH=" + pythonPath(tree, paths)})
}

// Furnish adds to a tree what its checkout has and git does not: links to dependencies, and generated versions.
func (s *Set) Furnish(tree string) error {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer root.Close()
	s.addVersionFiles(root)
	for _, dir := range s.modules {
		if _, err := root.Lstat(dir); err != nil && plainDir(tree, filepath.Dir(dir)) {
			if err := s.linkModules(root, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// LookPath finds a program in the absolute folders of PATH, leaving out those under skip. It gives "" for none.
func LookPath(name, skip string) string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) || Under(dir, skip) || Under(Real(dir), skip) {
			continue
		}
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return program
		}
	}
	return ""
}

func (s *Set) lookPath(name string) string { return LookPath(name, s.checkout()) }

// checkout is the folder that no toolchain is taken from.
func (s *Set) checkout() string {
	if Under(s.home, s.worktree) { // A repository of dotfiles holds all that the user has installed.
		return ""
	}
	return s.worktree
}

// ask runs a program of the user's for its lines of output, which sees through any version manager's shim.
// It runs at the root, where no file of a repository chooses what the shim starts.
func (s *Set) ask(ctx context.Context, lines int, name string, args ...string) []string {
	program := s.lookPath(name)
	if program == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	cmd.Env = append(cmd.Environ(), "GOTOOLCHAIN=local", "RUSTUP_AUTO_INSTALL=0")
	out, err := cmd.Output()
	if got := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n"); err == nil && len(got) == lines {
		return got
	}
	return nil
}

// show shows a folder at its own path, if it is there.
func (s *Set) show(dir string) { s.showAt(Folder{From: dir, To: dir}) }

func (s *Set) showAt(f Folder) {
	if filepath.IsAbs(f.From) && isDir(f.From) && !slices.Contains(s.Folders, f) {
		s.Folders = append(s.Folders, f)
	}
}

// showPrefix shows the parts of an installation that programs need. Its settings and records, as in conda's etc and
// conda-meta, may hold tokens.
func (s *Set) showPrefix(prefix string) {
	parts := []string{"bin", "lib", "lib64", "libexec", "include", "share", "x86_64-conda-linux-gnu",
		"aarch64-conda-linux-gnu"}
	if Under(Real(prefix), s.checkout()) {
		return
	}
	if manager, _, ok := strings.Cut(Real(prefix), "/Cellar/"); ok { // Homebrew's packages link to each other.
		for _, part := range []string{"Cellar", "opt", "lib"} {
			s.showAt(Folder{From: filepath.Join(manager, part), To: filepath.Join(manager, part), Sources: true})
		}
		return
	}
	switch resolved := Real(prefix); {
	case resolved == "" || resolved == "/" || Under(prefix, "/usr"):
		return
	case Under(resolved, "/nix/store"):
		s.showAt(Folder{From: "/nix/store", To: "/nix/store", Sources: true})
		return
	case s.personal(resolved):
		parts = []string{"lib"}
	}
	for _, part := range parts {
		if Under(Real(filepath.Join(prefix, part)), Real(prefix)) {
			s.show(filepath.Join(prefix, part))
		}
	}
}

// personal reports whether a prefix also holds the user's own scripts and data.
func (s *Set) personal(prefix string) bool {
	return Under(s.home, prefix) || prefix == filepath.Join(s.home, ".local")
}

// showProgram shows the installation that a program belongs to, and puts it on PATH under the name.
func (s *Set) showProgram(name, program string) bool {
	resolved := Real(program)
	dir := filepath.Dir(resolved)
	switch {
	case resolved == "":
		return false
	case filepath.Base(dir) == "shims": // It would need its manager, and the user's home.
		return s.showProgram(name, "/usr/bin/"+name)
	case Under(resolved, "/usr"):
	case filepath.Base(dir) == "bin" && !s.personal(filepath.Dir(dir)):
		s.showPrefix(filepath.Dir(dir))
	default:
		if filepath.Base(dir) == "bin" {
			s.showPrefix(filepath.Dir(dir))
		}
		s.Folders = append(s.Folders, Folder{From: resolved, To: resolved})
	}
	s.Links[bin+"/"+name] = resolved
	return true
}

// Real resolves a path's links. It gives "" for one that is not there.
func Real(path string) string {
	if path == "" {
		return ""
	}
	path, _ = filepath.Abs(path)
	path, _ = filepath.EvalSymlinks(path)
	return path
}

// Under reports whether path is dir or lies in it. Nothing lies in "".
func Under(path, dir string) bool {
	return path != "" && dir != "" && (path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/"))
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

// plainDir reports whether dir is a folder of the tree with no link on the way. The tree's own path has none.
func plainDir(tree, dir string) bool {
	path := filepath.Join(tree, dir)
	return tree != "" && filepath.IsLocal(dir) && Real(path) == path && isDir(path)
}

// nearest gives the closest folder above a file of the tree that holds one of the names, or "".
func nearest(tree, file string, names ...string) string {
	if !filepath.IsLocal(file) {
		return ""
	}
	for dir := filepath.Dir(file); ; dir = filepath.Dir(dir) {
		for _, name := range names {
			if plainDir(tree, dir) && isFile(filepath.Join(tree, dir, name)) {
				return dir
			}
		}
		if dir == "." {
			return ""
		}
	}
}

// release cuts a version to its first parts.
func release(version string, parts int) string {
	fields := strings.Split(strings.TrimLeft(version, "gov"), ".")
	return strings.Join(fields[:min(parts, len(fields))], ".")
}

// Quote makes one word for the shell.
func Quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// readSmall reads a small plain file of a folder, or gives "".
func readSmall(dir, name string) string {
	path := filepath.Join(dir, name)
	if info, err := os.Lstat(path); dir == "" || err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return ""
	}
	data, _ := os.ReadFile(path)
	return strings.TrimPrefix(string(data), "\ufeff")
}
