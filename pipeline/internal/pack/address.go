package pack

import (
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/empanel-dev/empanel/sdk/secret"
)

// Address is where git finds a repository. It prints without the password or token that it may hold.
type Address struct {
	full, public string
	// folder is set for a repository on this machine.
	folder  string
	secrets []string
}

// ParseAddress reads a URL, git's short form HOST:PATH, or a path. Its errors never repeat the text.
func ParseAddress(text string) (Address, error) {
	a := Address{full: text, public: text}
	head, _, _ := strings.Cut(text, "/")
	switch {
	case strings.TrimSpace(text) != text || text == "" || strings.ContainsFunc(text, unicode.IsControl):
		return Address{}, errors.New("an address is one line, with no space around it")
	case strings.HasPrefix(text, "-") || strings.Contains(text, "://-") || strings.Contains(head, "@-"):
		return Address{}, errors.New("an address or its host cannot start with -, which git would take for an option")
	case helper.MatchString(text):
		return Address{}, errors.New("an address such as ext::COMMAND runs a program: write a URL or a path")
	case strings.Contains(text, "://"):
		return parseURL(text)
	case filepath.IsAbs(text) || !strings.Contains(head, ":"):
		a.folder = text
	case strings.Index(head, "@") > strings.Index(head, ":"):
		return Address{}, errors.New("an address with a password needs its scheme, such as https://")
	}
	return a, nil
}

var helper = regexp.MustCompile(`(?i)^([\w+.-]*::|(ext|fd)://)`)

func parseURL(text string) (Address, error) {
	a := Address{full: text, public: text}
	scheme, rest, _ := strings.Cut(text, "://")
	u, err := url.Parse(text)
	if err == nil && u.Scheme == "file" && u.User == nil {
		a.folder = filepath.FromSlash(u.Path)
		return a, nil
	}
	// An @ in the path is most often the end of a password with a slash in it, which could then not be hidden.
	authority, tail, _ := strings.Cut(rest, "/")
	if err != nil || u.Host == "" || strings.Contains(tail, "@") || strings.ContainsAny(text, "?#") {
		return Address{}, errors.New("write the URL as SCHEME://HOST/PATH, with %-escapes for a / in a password " +
			"and for any other @, ? or #")
	}
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		user, password, _ := strings.Cut(authority[:at], ":")
		decoded, _ := u.User.Password()
		a.public, a.secrets = scheme+"://"+rest[at+1:], []string{authority[:at], password, decoded}
		if strings.Contains(u.Scheme, "ssh") { // Elsewhere the user's name may be the token.
			a.public, a.secrets = scheme+"://"+user+rest[at:], a.secrets[1:]
		} else if password == "" {
			a.secrets = append(a.secrets, u.User.Username())
		}
	}
	return a, nil
}

// String is the address without its credentials. It is also what identifies the repository.
func (a Address) String() string { return a.public }

// Folder is the path of a repository on this machine, or "".
func (a Address) Folder() string { return a.folder }

// Local returns the address of the repository in a folder.
func Local(folder string) Address { return Address{full: folder, public: folder, folder: folder} }

// Join resolves a submodule's relative address, such as ../rules.git, against that of its parent.
func (a Address) Join(relative string) (Address, error) {
	if a.folder != "" {
		return Local(filepath.Join(a.folder, relative)), nil
	}
	host, rest, _ := strings.Cut(a.full, ":")
	if inner, isURL := strings.CutPrefix(rest, "//"); isURL {
		authority, tail, _ := strings.Cut(inner, "/")
		return ParseAddress(host + "://" + authority + path.Join("/", tail, relative))
	}
	return ParseAddress(host + ":" + path.Join(rest, relative))
}

var credentials = regexp.MustCompile(`://[^/\s]*@`)

// Mask hides the credentials of each URL in the text.
func Mask(text string) string {
	return credentials.ReplaceAllLiteralString(text, "://"+secret.Mark+"@")
}

// mask hides the address's credentials in what git said.
func (a Address) mask(text string) string {
	return Mask(secret.Mask(strings.ReplaceAll(text, a.full, a.public), a.secrets...))
}

var badRef = regexp.MustCompile(`^$|^[-+/.]|[\pC\s~^:?*\[\\]|\.\.|@\{|//|[/.]$`)

// CheckRef refuses what is not the plain name of a tag, branch or commit.
func CheckRef(ref string) error {
	if badRef.MatchString(ref) {
		return errors.New("write a tag, branch or commit, such as v3; it cannot start with - or hold a space, : or *")
	}
	return nil
}
