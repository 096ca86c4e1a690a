package toolchain

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const askPython = `import site, sys
print(sys.executable, "%d.%d" % sys.version_info[:2], site.getuserbase(), site.getusersitepackages(), sep="\n")
print(*site.getsitepackages(), sep=":")`

func (s *Set) findPython(ctx context.Context) {
	for _, name := range []string{".venv", "venv"} {
		if plainDir(s.worktree, name) && s.useVenv(filepath.Join(s.worktree, name)) {
			return
		}
	}
	if venv := os.Getenv("VIRTUAL_ENV"); filepath.IsAbs(venv) && s.useVenv(filepath.Clean(venv)) {
		return
	}
	got := s.ask(ctx, 5, "python3", "-I", "-c", askPython)
	if got == nil || s.useVenv(filepath.Dir(filepath.Dir(got[0]))) || !s.showProgram("python3", got[0]) {
		return
	}
	s.Links[bin+"/python"] = Real(got[0])
	s.scripts = append(s.scripts, filepath.Dir(Real(got[0])))
	s.packages = strings.Split(got[4], ":")
	if isDir(got[3]) {
		s.show(got[3])
		s.packages = append(s.packages, got[3])
		s.env = append(s.env, "PYTHONUSERBASE="+got[2])
	}
	s.describePython(got[1], "")
}

// useVenv takes a virtual environment, if it is one whose interpreter is there.
func (s *Set) useVenv(venv string) bool {
	program := filepath.Join(venv, "bin", "python")
	sites, _ := fs.Glob(os.DirFS(venv), "lib/python3*/site-packages")
	if !isFile(filepath.Join(venv, "pyvenv.cfg")) || len(sites) == 0 || Real(program) == "" {
		return false
	}
	lib := filepath.Dir(sites[0])
	version := strings.TrimPrefix(lib, "lib/python")
	if strings.Trim(version, "0123456789.t") != "" {
		return false
	}
	// The change may have written these links, so only a folder with a standard library is shown for them.
	homes := []string{filepath.Dir(Real(program))}
	for line := range strings.Lines(readSmall(venv, "pyvenv.cfg")) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "home" {
			homes = append(homes, filepath.Clean(strings.TrimSpace(value)))
		}
	}
	found := false
	for _, home := range homes {
		prefix := filepath.Dir(home)
		if filepath.IsAbs(home) && !Under(Real(prefix), Real(venv)) && (isFile(filepath.Join(prefix, lib, "os.py")) ||
			isFile(filepath.Join(prefix, "lib64", filepath.Base(lib), "os.py"))) {
			s.showPrefix(prefix)
			found = true
		}
	}
	if !found {
		return false
	}
	// A link on the way, as in ~/.local/bin, lies in a folder that is not shown.
	for range 8 {
		next, err := os.Readlink(program)
		if err != nil {
			break
		}
		if !filepath.IsAbs(next) {
			next = filepath.Join(filepath.Dir(program), next)
		}
		if program = filepath.Clean(next); program != Real(program) && !Under(program, s.worktree) {
			s.Links[program] = Real(program)
		}
	}
	s.show(venv)
	s.path = append(s.path, filepath.Join(venv, "bin"))
	s.env = append(s.env, "VIRTUAL_ENV="+venv)
	s.packages = []string{filepath.Join(venv, sites[0])}
	s.describePython(version, " in the project's virtual environment")
	return true
}

func (s *Set) describePython(version, where string) {
	runner := "python3 -m unittest, and no pytest"
	if slices.ContainsFunc(s.packages, func(dir string) bool {
		installed, _ := fs.Glob(os.DirFS(dir), "pytest-[0-9]*-info")
		return len(installed) > 0
	}) {
		runner = "python3 -m pytest, python3 -m unittest"
	}
	s.lines = append(s.lines, "Python "+version+where+": "+runner+". Imports find the repository's code first.")
}

// pythonPath names the folders of the copy that hold packages, so that they come ahead of installed ones.
func pythonPath(tree string, paths []string) string {
	projects, roots := []string{"."}, []string{}
	for _, path := range paths {
		if !strings.HasSuffix(path, ".py") {
			continue
		}
		if dir := nearest(tree, path, "pyproject.toml", "setup.py", "setup.cfg"); dir != "" {
			projects = append(projects, dir)
		}
		outermost := "."
		for dir := nearest(tree, path, "__init__.py"); dir != "" && dir != "."; {
			outermost, dir = dir, nearest(tree, dir, "__init__.py")
		}
		roots = append(roots, filepath.Dir(outermost))
	}
	var dirs []string
	for _, project := range projects {
		dirs = append(dirs, filepath.Join(project, "src"), project)
	}
	var inside []string
	for _, dir := range append(dirs, roots...) {
		path := filepath.Join(Repo, dir)
		// A src that is itself a package would lay its modules over the standard library's.
		if dir != "." && isFile(filepath.Join(tree, dir, "__init__.py")) || strings.Contains(dir, ":") {
			continue
		}
		if plainDir(tree, dir) && !slices.Contains(inside, path) {
			inside = append(inside, path)
		}
	}
	return strings.Join(inside, ":")
}

// addVersionFiles copies the _version.py that installing a package generates, without which many do not import.
func (s *Set) addVersionFiles(tree *os.Root) {
	for _, pattern := range []string{"*/__init__.py", "src/*/__init__.py"} {
		packages, _ := fs.Glob(tree.FS(), pattern)
		for _, file := range packages {
			dir := filepath.Dir(file)
			text := ""
			if plainDir(s.worktree, dir) {
				text = readSmall(filepath.Join(s.worktree, dir), "_version.py")
			}
			for _, site := range s.packages {
				if text == "" && plainDir(Real(site), filepath.Base(dir)) {
					text = readSmall(filepath.Join(site, filepath.Base(dir)), "_version.py")
				}
			}
			// One that is not generated belongs to the head, and must not reach the base.
			if _, err := tree.Lstat(dir + "/_version.py"); err != nil && strings.Contains(text, "generated by") {
				_ = tree.WriteFile(dir+"/_version.py", []byte(text), 0o644) // The proof's import will say so.
			}
		}
	}
}
