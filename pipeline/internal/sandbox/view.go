package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/toolchain"
)

// A view is the read-only part of what a job sees, as bubblewrap's arguments.
type view []string

// system names what every job sees of the host. Of /etc it has only what programs need to start and to link.
func system() (folders []string, links map[string]string) {
	links = map[string]string{}
	for _, pattern := range []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc/alternatives", "/etc/ld.so.cache",
		"/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld-musl-*.path", "/etc/ssl/certs", "/etc/pki/ca-trust/extracted",
		"/etc/protocols", "/etc/services", "/etc/mime.types", "/etc/os-release",
	} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			if resolved := toolchain.Real(path); resolved != path && toolchain.Under(resolved, "/usr") {
				links[path] = resolved
			} else if resolved != "" {
				folders = append(folders, path)
			}
		}
	}
	return folders, links
}

func systemView() view {
	var v view
	folders, links := system()
	for _, dir := range folders {
		v = append(v, "--ro-bind", dir, dir)
	}
	for _, path := range slices.Sorted(maps.Keys(links)) {
		v = append(v, "--symlink", links[path], path)
	}
	return v
}

// reserved reports whether a folder of the host must not be shown, or the sandbox has its own at that path.
func reserved(dir string) bool {
	return slices.Contains([]string{"/", "/etc", "/tmp", "/var", "/var/tmp", "/run"}, dir) ||
		slices.ContainsFunc([]string{"/proc", "/sys", "/dev", toolchain.Root}, func(own string) bool {
			return toolchain.Under(dir, own) && !toolchain.Under(dir, "/dev/shm")
		})
}

// A mount puts something at a path of the sandbox. With no source it is an empty folder.
type mount struct{ from, to string }

// plan lays out all that the tree's jobs see besides their layers.
func (t *Tree) plan() (view, error) {
	home, _ := os.UserHomeDir()
	worktree := toolchain.Real(t.project.Worktree)
	// Nothing in a secret path is shown. A private one is shown only in the parts that are asked for.
	var secret []string
	for _, path := range slices.Concat(t.project.Hide, t.tools.Hide, []string{t.project.Cache, t.scratch.dir}) {
		secret = append(secret, toolchain.Real(path))
	}
	private := []string{worktree, "/usr/etc", "/usr/local/etc", "/usr/src"}
	if home = toolchain.Real(home); !slices.Contains([]string{"/usr/bin", "/usr/sbin"}, home) { // A daemon's home.
		private = append(private, home)
	}

	folders := slices.Clone(t.tools.Folders)
	for _, dir := range t.sandbox.options.Mounts {
		folders = append(folders, toolchain.Folder{From: dir, To: dir})
	}
	systemFolders, systemLinks := system()
	// Nothing is put where a link of the system's could lead it elsewhere.
	aliases := append(slices.Collect(maps.Keys(systemLinks)), "/proc", "/dev/fd")
	var shown, mounts []mount
	for _, dir := range systemFolders {
		shown = append(shown, mount{toolchain.Real(dir), dir})
	}
	var found []string
	for _, f := range folders {
		m := mount{toolchain.Real(f.From), filepath.Clean(f.To)}
		if m.from == "" || reserved(m.from) || m.from == home || m.from == worktree || underAny(m.from, secret) {
			continue
		}
		if !f.Sources {
			found = append(found, credentials(m.from)...)
		}
		mounts = append(mounts, m)
	}
	// A folder that another already shows needs no mount, which could not be made on a link there.
	byPath := func(a, b mount) int { return strings.Compare(a.to, b.to) }
	slices.SortStableFunc(mounts, byPath)
	mounts = slices.DeleteFunc(mounts, func(m mount) bool {
		if underAny(m.to, aliases) || slices.ContainsFunc(shown, func(above mount) bool {
			return toolchain.Under(m.to, above.to) && !slices.ContainsFunc(private, func(p string) bool {
				return p != above.from && toolchain.Under(p, above.from) && toolchain.Under(m.from, p)
			})
		}) {
			return true
		}
		shown = append(shown, m)
		return false
	})

	own := filepath.Join(t.scratch.dir, "view")
	files := map[string]string{
		"/etc/passwd": "proof:x:1000:1000::" + toolchain.Home + ":/bin/sh\n",
		"/etc/group":  "proof:x:1000:\n",
		"/etc/hosts":  "127.0.0.1 localhost proof\n::1 localhost\n", "/etc/nsswitch.conf": "hosts: files\n",
	}
	maps.Copy(files, t.tools.Files)
	texts := map[string]string{"empty": ""}
	for path, text := range files {
		texts[path[1:]] = text
		mounts = append(mounts, mount{own + path, path})
	}
	if err := addFiles(own, own, texts); err != nil {
		return nil, err
	}
	mirrored := worktree != "" && !reserved(worktree) && !toolchain.Under(home, worktree) &&
		slices.ContainsFunc(mounts, func(m mount) bool { return toolchain.Under(m.to, worktree) })
	if mirrored {
		if err := mirror(t.dir, own+"/worktree", worktree, ".", mounts); err != nil {
			return nil, err
		}
		mounts = append(mounts, mount{own + "/worktree", worktree})
	}
	for _, m := range masks(shown, slices.Concat(secret, private, found), own+"/empty") {
		if !mirrored || m.to != worktree {
			mounts = append(mounts, m)
		}
	}

	slices.SortStableFunc(mounts, byPath)
	v, seal := systemView(), view{}
	for _, m := range mounts {
		if m.from == "" {
			v, seal = append(v, "--tmpfs", m.to), append(seal, "--remount-ro", m.to)
		} else {
			v = append(v, "--ro-bind", m.from, m.to)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(t.tools.Links)) {
		if !underAny(path, aliases) &&
			!slices.ContainsFunc(shown, func(m mount) bool { return toolchain.Under(path, m.to) }) {
			v = append(v, "--symlink", t.tools.Links[path], path)
		}
	}
	return append(v, seal...), nil
}

func underAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return toolchain.Under(path, dir) })
}

// masks covers each hidden path wherever a mount would show it.
func masks(shown []mount, hidden []string, emptyFile string) []mount {
	var covers []mount
	slices.Sort(hidden)
	for _, m := range shown {
		var covered []string
		for _, path := range hidden {
			if path == m.from || !toolchain.Under(path, m.from) || underAny(path, covered) {
				continue
			}
			info, err := os.Lstat(path)
			if err != nil || info.Mode().Type() == fs.ModeSymlink {
				continue
			}
			covered = append(covered, path)
			cover := mount{to: m.to + path[len(m.from):]}
			if !info.IsDir() {
				cover.from = emptyFile
			}
			covers = append(covers, cover)
		}
	}
	return covers
}

// credentials finds in a folder the files that hold logins, and the sockets and pipes, which work even read-only.
func credentials(dir string) []string {
	var found []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil {
			return nil
		}
		secret := entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0
		switch entry.Name() {
		case ".npmrc", "npmrc", ".yarnrc", ".yarnrc.yml", ".netrc", ".pypirc", "pip.conf", "uv.toml", ".condarc",
			"credentials.toml", ".git-credentials", ".ssh", ".aws", ".gnupg":
			secret = true
		case ".env":
			secret = !entry.IsDir()
		case "config", "FETCH_HEAD", "logs": // Where a git repository names its remote.
			above := filepath.Dir(path)
			secret = secret || toolchain.Real(above+"/HEAD") != "" && toolchain.Real(above+"/objects") != ""
		}
		if secret {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// mirror builds what stands at the worktree's path: places for the dependencies that are mounted there, and for
// all else a link into the copy. So an editable install or a workspace, in any layout, leads to the copy.
func mirror(tree, into, worktree, dir string, mounts []mount) error {
	if err := os.MkdirAll(filepath.Join(into, dir), 0o755); err != nil {
		return err
	}
	here := filepath.Join(worktree, dir)
	places := map[string]bool{}
	for _, m := range mounts {
		if m.to == here {
			return nil
		}
		if rest, ok := strings.CutPrefix(m.to, here+"/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			places[name] = true
		}
	}
	for name := range places {
		if err := mirror(tree, into, worktree, filepath.Join(dir, name), mounts); err != nil {
			return err
		}
	}
	if toolchain.Real(filepath.Join(tree, dir)) != filepath.Join(tree, dir) {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(tree, dir))
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !places[entry.Name()] {
			if err := os.Symlink(toolchain.Repo+"/"+path, filepath.Join(into, path)); err != nil {
				return err
			}
		}
	}
	return nil
}
