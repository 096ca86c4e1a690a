package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/pack"
)

// Pack is a git repository of shared config, at the commit that was used.
type Pack struct {
	// Address holds no password or token.
	Address string `json:"address"`
	// Ref is the tag, branch or commit as the config names it. For a submodule it is the commit.
	Ref    string `json:"ref"`
	Commit string `json:"commit"`
}

// packCopy is a pack's files in the state folder.
type packCopy struct {
	Pack
	store *pack.Store
	dir   string
	// trusted says that a trusted file named it. If not, it counts as the repository's config.
	trusted bool
}

// fetched is the outcome of asking for one ref of one address, which a load does once.
type fetched struct {
	Pack
	store    *pack.Store
	err      error
	reported bool
}

// packFile returns the file that an entry {git, ref, path} names, and fetches it if need be.
func (l *loader) packFile(y *layer, key []string) (file, bool) {
	address, err := l.address(y.file, textAt(y.data, sub(key, "git")...))
	if err != nil {
		l.fail(y.where(sub(key, "git")...), "%v", err)
		return file{}, false
	}
	if y.file.trusted() {
		l.ownAddresses = append(l.ownAddresses, address.String())
	} else if !l.mayFetch(address) {
		l.withhold(y, sub(key, "git"), address)
		return file{}, false
	}
	got := l.fetch(address, textAt(y.data, sub(key, "ref")...))
	if unknown, ok := errors.AsType[*pack.UnknownRefError](got.err); ok {
		near := Suggest(got.Ref, unknown.Known)
		if len(unknown.Known) <= 10 {
			near = choices(got.Ref, unknown.Known)
		}
		l.fail(y.where(sub(key, "ref")...), "%v%s", got.err, near)
	} else if got.err != nil && !got.reported {
		got.reported, l.unreachable = true, true
		l.fail(y.where(key...), "%v", got.err)
	}
	if got.err != nil {
		l.failed = true
		return file{}, false
	}
	// Files are told apart with ==, so equal copies must be one.
	wanted := packCopy{got.Pack, got.store, got.store.Dir(got.Commit), y.file.trusted()}
	if l.copies[wanted] == nil {
		l.copies[wanted] = &wanted
	}
	return file{disk, filepath.Join(wanted.dir, textAt(y.data, sub(key, "path")...)), l.copies[wanted]}, true
}

// address reads an address that a file names. A relative path starts at the file's folder.
func (l *loader) address(from file, text string) (pack.Address, error) {
	address, err := pack.ParseAddress(text)
	if err != nil || address.Folder() == "" {
		return address, err
	}
	if !filepath.IsAbs(text) && text == address.Folder() {
		dir := filepath.Dir(from.path)
		if from.pack != nil || from.origin == repository && l.Root == "" {
			return address, errors.New("a relative path cannot be used here: write a URL")
		} else if from.origin == repository {
			dir = filepath.Join(l.Root, dir)
		}
		address = pack.Local(filepath.Join(dir, text))
	}
	// A change could otherwise bring the rules for its own gate.
	if !from.trusted() && l.Root != "" && below(l.Root, address.Folder()) {
		return address, fmt.Errorf("%s is inside this repository: extend the file by its path, without git", address)
	}
	return address, nil
}

// below reports whether name is dir or inside it, as it is written or through symbolic links.
func below(dir, name string) bool {
	within := func() bool {
		rel, err := filepath.Rel(dir, name)
		return err == nil && filepath.IsLocal(rel)
	}
	if within() {
		return true
	}
	dir, _ = filepath.EvalSymlinks(dir)
	name, _ = filepath.EvalSymlinks(name)
	return dir != "" && name != "" && within()
}

func (l *loader) fetch(address pack.Address, ref string) *fetched {
	named := Pack{Address: address.String(), Ref: ref}
	if l.fetched[named] != nil {
		return l.fetched[named]
	}
	got := &fetched{Pack: named}
	l.fetched[named] = got
	if got.store, got.err = pack.Open(l.StateDir, address); got.err != nil {
		return got
	}
	get := got.store.Get
	if l.refresh {
		get = got.store.Latest
	}
	got.Commit, got.err = get(l.ctx, ref)
	return got
}

// notePacks lists in the config the packs that its layers come from.
func (l *loader) notePacks() {
	c := l.config
	for _, y := range c.layers {
		if p := y.file.pack; p != nil && !slices.Contains(c.Packs, p.Pack) {
			c.Packs = append(c.Packs, p.Pack)
		}
	}
	if l.base != nil {
		c.Packs = append(c.Packs, l.base.packs()...)
	}
}

// relative returns the path of one of the pack's files from its root, with forward slashes.
func (p *packCopy) relative(name string) string {
	rel, _ := filepath.Rel(p.dir, name) // Both are absolute.
	return filepath.ToSlash(rel)
}

// suggest names the pack's config file that is nearest to a missing one.
func (p *packCopy) suggest(missing string) string {
	names, _ := filesIn(p.dir)
	return Suggest(p.relative(missing), slices.DeleteFunc(names, func(name string) bool { return !isConfigFile(name) }))
}

func isConfigFile(name string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

// filesIn lists the files and symbolic links below dir, apart from git's own, with forward slashes.
func filesIn(dir string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && !inside(name):
			return fs.SkipDir
		case !entry.IsDir() && inside(name):
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

// confinePrograms refuses a command of a pack that reaches out of it by a relative path. What lies around a pack
// is the rest of the state folder.
func (l *loader) confinePrograms(y *layer) {
	for _, key := range sensitive(y.data) {
		if key[len(key)-1] == "options" {
			key = sub(key, "command")
		}
		command, _ := at(y.data, key...).([]any)
		for i, word := range words(command) {
			if key[len(key)-1] != "command" || filepath.IsAbs(word) || i > 0 && !strings.HasPrefix(word, ".") {
				continue
			}
			f, err := y.file.beside(word)
			if err == nil {
				_, err = resolveWithin(f.pack.dir, f.pack.relative(f.path), errOutsidePack)
			}
			if err != nil && !isMissing(err) {
				l.reject(y, key, "%q leads %v", word, errOutsidePack)
			}
		}
	}
}
