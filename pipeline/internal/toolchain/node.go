package toolchain

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func (s *Set) findNode(ctx context.Context) {
	got := s.ask(ctx, 2, "node", "-p", `process.execPath + "\n" + process.version`)
	if got == nil || !s.showProgram("node", got[0]) {
		return
	}
	for _, name := range []string{"npm", "npx"} {
		if beside := filepath.Join(filepath.Dir(Real(got[0])), name); Real(beside) != "" {
			s.Links[bin+"/"+name] = beside
		}
	}
	s.scripts = append(s.scripts, filepath.Dir(Real(got[0])))
	s.env = append(s.env, "npm_config_offline=true", "npm_config_update_notifier=false")
	s.findModules(".", 4)
	runners := []string{"node --test"}
	for _, name := range []string{"ava", "jest", "mocha", "tap", "ts-node", "tsc", "tsx", "vitest"} {
		if slices.ContainsFunc(s.modules, func(dir string) bool {
			return Real(filepath.Join(s.worktree, dir, ".bin", name)) != ""
		}) {
			runners = append(runners, "npx "+name)
		}
	}
	s.lines = append(s.lines, "Node "+release(got[1], 1)+": "+strings.Join(runners, ", ")+".")
}

// findModules finds the node_modules of a project and of its workspaces. It follows no link.
func (s *Set) findModules(dir string, depth int) {
	if s.worktree == "" {
		return
	}
	entries, _ := os.ReadDir(filepath.Join(s.worktree, dir))
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case !entry.IsDir() || strings.HasPrefix(entry.Name(), "."):
		case entry.Name() == "node_modules":
			s.modules = append(s.modules, path)
			s.show(filepath.Join(s.worktree, path))
		case depth > 0:
			s.findModules(path, depth-1)
		}
	}
}

// linkModules gives the tree a node_modules of links. Unlike a mount it can be written to, as test runners expect,
// and a workspace's relative link leads into the copy.
func (s *Set) linkModules(tree *os.Root, dir string) error {
	if err := tree.Mkdir(dir, 0o755); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(s.worktree, dir))
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, name)
		target := filepath.Join(s.worktree, path)
		switch {
		case entry.IsDir() && (name == ".bin" || strings.HasPrefix(name, "@")):
			err = s.linkModules(tree, path)
		case name == ".cache" || strings.HasPrefix(name, ".vite"): // Built from the user's checkout.
		case entry.Type() == fs.ModeSymlink:
			if target, err = os.Readlink(target); err == nil {
				err = tree.Symlink(target, path)
			}
		default:
			err = tree.Symlink(target, path)
		}
		if err != nil {
			break
		}
	}
	return err
}
