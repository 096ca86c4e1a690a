package config

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
	"github.com/empanel-dev/empanel/pipeline/internal/pack"
)

// submodules is a Source that can tell where its submodules are, as a snapshot's tree does.
type submodules interface {
	Submodule(path string) (folder, commit, rest string)
}

// baseTree is the base commit together with those of its submodules that the config reads, each at the commit that
// the base records. Their files keep their paths in the repository, so one record of trust serves gates and other runs.
type baseTree struct {
	Source
	l      *loader
	mounts map[string]*mount
}

// mount is a copy of a submodule in the state folder.
type mount struct {
	Pack
	dir string
	err error
}

var errNotHere = errors.New("which is not on this machine")

func (b *baseTree) ReadThrough(name string) ([]byte, error) {
	data, err := b.Source.ReadThrough(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	m, rest, mountErr := b.mountOf(name)
	if m == nil {
		return nil, cmp.Or(mountErr, err)
	}
	return readWithin(m.dir, rest, errors.New("outside the submodule, where a gate does not follow it"))
}

// mountOf returns the copy of the submodule that holds a file, and the file's path in it, or nil.
func (b *baseTree) mountOf(name string) (*mount, string, error) {
	tree, ok := b.Source.(submodules)
	if !ok {
		return nil, "", nil
	}
	folder, commit, rest := tree.Submodule(name)
	if folder == "" {
		return nil, "", nil
	}
	if b.mounts[folder] == nil {
		b.l.config.RepoFiles = append(b.l.config.RepoFiles, folder, ".gitmodules")
		b.mounts[folder] = b.mount(folder, commit)
	}
	if err := b.mounts[folder].err; err != nil {
		return nil, "", err
	}
	return b.mounts[folder], rest, nil
}

// mount copies the commit from the user's clone of the submodule or, if that lacks it, from the base's address for it.
func (b *baseTree) mount(folder, commit string) *mount {
	l, m := b.l, &mount{Pack: Pack{Address: folder, Ref: commit, Commit: commit}}
	get := func(address pack.Address) error {
		store, err := pack.Open(l.StateDir, address)
		if err == nil {
			m.dir = store.Dir(commit)
			_, err = store.Get(l.ctx, commit)
		}
		return err
	}
	name, address, addressErr := b.declared(folder)
	if addressErr == nil {
		m.Address = address.String()
	}
	for _, clone := range b.clones(folder, name) {
		if exists(clone) && get(pack.Local(clone)) == nil {
			return m
		}
	}
	advice := "run `git submodule update --init " + folder + "`, and fetch in it if need be"
	switch {
	case addressErr != nil:
		m.err = fmt.Errorf("%w, and its address cannot be used (%w): %s", errNotHere, addressErr, advice)
	case !l.mayFetch(address):
		m.err = fmt.Errorf("%w: %s; in CI, --trust-base fetches it from %s", errNotHere, advice, address)
	default:
		if m.err = get(address); m.err == nil {
			return m
		}
		m.err = fmt.Errorf("and %w", m.err)
	}
	l.unreachable = true
	m.err = fmt.Errorf("the base has the submodule %s at commit %.12s, %w", folder, commit, m.err)
	return m
}

// declared returns the name and address that the base's .gitmodules gives the submodule.
func (b *baseTree) declared(folder string) (name string, address pack.Address, err error) {
	l := b.l
	data, _ := b.Source.ReadThrough(".gitmodules")
	list, err := git.Isolated(os.TempDir()).Pipe(l.ctx, data, "config", "--file=-", "--no-includes", "--list", "-z")
	settings := map[string]string{}
	for setting := range strings.SplitSeq(list, "\x00") {
		key, value, _ := strings.Cut(setting, "\n")
		if section, ok := strings.CutSuffix(key, ".path"); ok && path.Clean(value) == folder {
			name = strings.TrimPrefix(section, "submodule.")
		}
		settings[key] = value
	}
	url := settings["submodule."+name+".url"]
	if err != nil || url == "" {
		return name, address, errors.New(".gitmodules gives none")
	}
	if strings.HasPrefix(url, "./") || strings.HasPrefix(url, "../") {
		if l.Root == "" {
			return name, address, errors.New("it is relative")
		}
		origin, _ := git.User(l.Root).Run(l.ctx, "config", "remote.origin.url")
		gitFolder := file{origin: disk, path: filepath.Join(l.Root, ".git")}
		if address, err = l.address(gitFolder, cmp.Or(origin, l.Root)); err == nil {
			address, err = address.Join(url)
		}
	} else {
		address, err = l.address(file{origin: repository, path: ".gitmodules"}, url)
	}
	return name, address, err
}

// clones returns where git may keep the submodule's objects. A change can write to none of these places.
func (b *baseTree) clones(folder, name string) []string {
	root := b.l.Root
	if root == "" {
		return nil
	}
	var clones []string
	dirs, err := git.User(root).Run(b.l.ctx, "rev-parse", "--git-dir", "--git-common-dir")
	if err == nil && inside(name) {
		for dir := range strings.SplitSeq(dirs, "\n") {
			clones = append(clones, filepath.Join(absolute(root, dir), "modules", name))
		}
	}
	return append(slices.Compact(clones), filepath.Join(root, folder, ".git"))
}

// folders returns those of the submodules that were copied, in order.
func (b *baseTree) folders() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.mounts)), func(f string) bool { return b.mounts[f].err != nil })
}

func (b *baseTree) packs() (packs []Pack) {
	for _, folder := range b.folders() {
		packs = append(packs, b.mounts[folder].Pack)
	}
	return packs
}

// ID differs from the base's own when an export holds more than the base does.
func (b *baseTree) ID() string {
	if folders := b.folders(); len(folders) > 0 {
		return fmt.Sprintf("%s-%.6x", b.Source.ID(), sha256.Sum256([]byte(strings.Join(folders, "\x00"))))
	}
	return b.Source.ID()
}

func (b *baseTree) Export(ctx context.Context, dir string) error {
	err := b.Source.Export(ctx, dir)
	for _, folder := range b.folders() {
		if err == nil {
			err = os.CopyFS(filepath.Join(dir, folder), os.DirFS(b.mounts[folder].dir))
		}
	}
	return err
}

// submoduleOnDisk returns the folder of the worktree's submodule that holds a file, or "". One that is not checked
// out is an empty folder.
func (l *loader) submoduleOnDisk(name string) (folder string, checkedOut bool) {
	if !strings.Contains(name, "/") || !exists(filepath.Join(l.Root, ".gitmodules")) {
		return "", false
	}
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if exists(filepath.Join(l.Root, folder, ".git")) {
			return folder, true
		}
		if entries, err := os.ReadDir(filepath.Join(l.Root, folder)); err == nil && len(entries) == 0 {
			return folder, false
		}
	}
	return "", false
}

// readWorktree reads a file of the repository from disk.
func (l *loader) readWorktree(name string) ([]byte, error) {
	data, err := readWithin(l.Root, name, errOutside)
	if folder, checkedOut := l.submoduleOnDisk(name); checkedOut {
		l.config.RepoFiles = append(l.config.RepoFiles, folder)
	} else if folder != "" {
		err = fmt.Errorf("%w, and %s is empty: if it is a submodule, run `git submodule update --init %[2]s`",
			errMissing, folder)
	}
	return data, err
}

// outOfReach reports, with a note, that a server leaves out a file of a submodule that it may not fetch.
func (l *loader) outOfReach(y *layer, key []string, f file) bool {
	if !l.tunes() || l.base == nil || f.origin != repository {
		return false
	}
	_, _, err := l.base.mountOf(f.path)
	if errors.Is(err, errNotHere) {
		l.note(y.where(key...), "ignored, as it is in a submodule whose address the server's config does not extend")
	}
	return errors.Is(err, errNotHere)
}
