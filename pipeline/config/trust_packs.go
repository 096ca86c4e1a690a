package config

import (
	"crypto/sha256"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/pack"
)

// addressDigest stands for an address in the record of trust. The ref does not count: what a pack can do at any
// commit needs trust of its own.
func addressDigest(address pack.Address) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte("address\x00"+address.String())))
}

// mayFetch reports whether an address that the repository's config names may be used. That holds for a copy in the
// state folder too, which another repository may have fetched.
func (l *loader) mayFetch(address pack.Address) bool {
	if l.TrustRepo {
		l.vouched = append(l.vouched, address.String())
	}
	if slices.Contains(l.vouched, address.String()) {
		return true
	}
	if l.tunes() {
		return slices.Contains(l.ownAddresses, address.String())
	}
	e := l.untrusted()
	e.digests = []string{addressDigest(address)}
	return e.check() == nil
}

// withhold deals with an address that may not be fetched.
func (l *loader) withhold(y *layer, key []string, address pack.Address) {
	if l.tunes() {
		l.note(y.where(key...), "ignored, as the server's config does not extend %s", address)
		return
	}
	if e := &l.withheld; !slices.Contains(e.Addresses, address.String()) {
		e.Addresses, e.digests = append(e.Addresses, address.String()), append(e.digests, addressDigest(address))
		e.Settings = append(e.Settings, y.where(key...)+" = "+printable(fmt.Sprintf("%q", address)))
	}
}

// programs describes the files of a pack that its settings could run, or returns "" if there are none. Unlike the
// repository's own programs they change with no diff that anyone reviews, so trust covers their content. A program may
// load any file, so all count but the prose and config that no setting names.
func (p *packCopy) programs(named []string) (string, error) {
	files, err := p.store.Files(p.Commit)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	var names []string
	for _, f := range files {
		text := isConfigFile(f.Path) || slices.Contains([]string{".md", ".txt"}, strings.ToLower(path.Ext(f.Path)))
		if !text || f.Executable || slices.Contains(named, filepath.Join(p.dir, f.Path)) {
			_, _ = fmt.Fprintf(hash, "%q %s\n", f.Path, f.ID)
			names = append(names, f.Path)
		}
	}
	const shown = 5
	if len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("%d more", len(names)-shown))
	}
	if names == nil {
		return "", nil
	}
	return fmt.Sprintf("%s (content %.16x)", strings.Join(names, ", "), hash.Sum(nil)), nil
}

// namedFiles returns each file that a word in the value would mean, if it were a path from the layer's folder.
func namedFiles(y *layer, value any) (names []string) {
	switch value := value.(type) {
	case string:
		for _, word := range append(strings.Fields(strings.ReplaceAll(value, "=", " ")), value) {
			names = append(names, filepath.Join(filepath.Dir(y.file.path), word))
		}
	case []any:
		for _, inner := range value {
			names = append(names, namedFiles(y, inner)...)
		}
	case map[string]any:
		for _, inner := range value {
			names = append(names, namedFiles(y, inner)...)
		}
	}
	return names
}
