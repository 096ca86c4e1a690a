package pack

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// lab is a repository whose a.yaml holds "one" at the tag v1, and a state folder.
type lab struct {
	*testing.T
	dir, state, first string
}

func newLab(t *testing.T, initFlags ...string) *lab {
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(t.TempDir(), "config"))
	l := &lab{T: t, dir: t.TempDir(), state: t.TempDir()}
	l.git(append([]string{"init", "--initial-branch=main"}, initFlags...)...)
	l.first = l.commit("one")
	l.git("tag", "-am", "First", "v1")
	return l
}

func (l *lab) git(args ...string) string {
	return must(git.Isolated(l.dir).WithConfig("user.name=T", "user.email=t@example.invalid").Run(l.Context(), args...))
}

func (l *lab) userConfig(key, value string) {
	l.git("config", "--file", os.Getenv("GIT_CONFIG_GLOBAL"), key, value)
}

func (l *lab) commit(text string) string {
	l.write(filepath.Join(l.dir, "a.yaml"), text+"\n")
	l.git("add", "-A")
	l.git("commit", "-m", text)
	return l.git("rev-parse", "HEAD")
}

func (l *lab) write(name, text string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
		l.Fatal(err)
	}
}

func (l *lab) open(address string) *Store { return must(Open(l.state, must(ParseAddress(address)))) }

func (l *lab) holds(s *Store, ref, want string) {
	l.Helper()
	commit, err := s.Get(l.Context(), ref)
	if err != nil {
		l.Fatalf("%s: %v", ref, err)
	}
	if got := string(must(os.ReadFile(filepath.Join(s.Dir(commit), "a.yaml")))); got != want+"\n" {
		l.Errorf("%s holds %q, want %q", ref, got, want)
	}
}

func (l *lab) fails(s *Store, ref string, parts ...string) string {
	l.Helper()
	_, err := s.Get(l.Context(), ref)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			l.Fatalf("%s: got %v, want %q", ref, err, part)
		}
	}
	return err.Error()
}

func TestKindsOfRef(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		l := newLab(t, "--object-format="+format)
		middle := l.commit("two")
		l.commit("three")
		l.git("branch", "v1")
		l.git("tag", middle)
		l.userConfig("core.autocrlf", "true")
		for ref, want := range map[string]string{
			"v1": "one", "refs/heads/v1": "three", "main": "three", "HEAD": "three", middle: "two", l.first[:9]: "one",
		} {
			l.state = t.TempDir()
			l.holds(l.open("file://"+filepath.ToSlash(l.dir)), ref, want)
		}
	}
}

func TestAPinHoldsOfflineUntilItIsMoved(t *testing.T) {
	l := newLab(t)
	s := l.open(l.dir)
	l.holds(s, "main", "one")
	second := l.commit("two")
	if latest := must(s.Latest(t.Context(), "main")); latest != second {
		t.Errorf("Latest = %s", latest)
	}
	l.holds(s, "main", "one")
	_ = os.RemoveAll(s.Dir(l.first))
	l.holds(s, "main", "one")
	if err := errors.Join(s.Pin(t.Context(), "main", second), os.RemoveAll(l.dir)); err != nil {
		t.Fatal(err)
	}
	l.holds(s, "main", "two")
	l.holds(s, l.first, "one")
	l.fails(s, "v1", "cannot fetch "+l.dir, "check the address")
	_ = os.RemoveAll(s.Dir(second))
	l.fails(s, "main", "can no longer be fetched", "empanel config refresh")
}

func TestUnknownRefs(t *testing.T) {
	l := newLab(t)
	for _, ref := range []string{"v2", "abcdef1", strings.Repeat("a", 40)} {
		_, err := l.open(l.dir).Get(t.Context(), ref)
		if e, ok := errors.AsType[*UnknownRefError](err); !ok || !slices.Equal(e.Known, []string{"main", "v1"}) {
			t.Errorf("%s: %#v", ref, err)
		}
	}
}

func TestManyRunsAtOnceAfterACrash(t *testing.T) {
	l := newLab(t)
	l.commit("two")
	s := l.open(l.dir)
	l.write(filepath.Join(s.home, "draft-1", "git", "shallow.lock"), "")
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() { l.holds(l.open(l.dir), "v1", "one") })
		group.Go(func() { l.holds(l.open(l.dir), "main", "two") })
	}
	group.Wait()
	drafts := must(filepath.Glob(filepath.Join(s.home, "draft-*")))
	if pins := must(s.read()).Pins; len(pins) != 2 || len(drafts) > 0 {
		t.Errorf("pins %v, drafts %v", pins, drafts)
	}
}

func TestStoredFormats(t *testing.T) {
	const commit = "5f0c1d9a7e2b4c6d8e0f1a3b5c7d9e1f2a4b6c8d"
	l := newLab(t)
	l.userConfig("protocol.allow", "never")
	if err := os.CopyFS(l.state, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	s := l.open("https://git.example.com/acme/review-rules.git")
	l.holds(s, "v3", "extends: quick")
	if files := must(s.Files(commit)); len(files) != 1 || files[0].Path != "a.yaml" || files[0].ID == "" {
		t.Errorf("files %v", files)
	}
	for text, want := range map[string]string{
		`{"version": 2}`: "newer empanel", "{": "cannot be read", `{"version": 1, "pins": {"v3": "../x"}}`: "damaged",
	} {
		l.write(s.file(), text)
		l.fails(s, "v3", want)
		if err := s.Pin(t.Context(), "v3", commit); err == nil || string(must(os.ReadFile(s.file()))) != text {
			t.Errorf("%s was overwritten", text)
		}
	}
}

func TestALoginIsUsedAndNeverKept(t *testing.T) {
	l := newLab(t)
	l.git("update-server-info")
	// A server of plain files cannot give a commit without its history.
	files := http.FileServer(http.Dir(l.dir))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "open/sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="rules"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		files.ServeHTTP(w, r)
	}))
	defer server.Close()
	t.Setenv("no_proxy", "127.0.0.1")
	t.Setenv("GIT_ASKPASS", "")
	as := func(login string) *Store { return l.open(strings.Replace(server.URL, "//", "//"+login, 1) + "/.git") }
	for _, login := range []string{"", "sesame@", "me:wrong-sesame@"} {
		if said := l.fails(as(login), "v1", "cannot fetch "+server.URL); strings.Contains(said, "sesame") {
			t.Error(said)
		}
	}
	l.holds(as("me:open%2Fsesame@"), "v1", "one")
	l.holds(as("me:another@"), "v1", "one")
	_ = filepath.WalkDir(l.state, func(name string, _ os.DirEntry, _ error) error {
		if data, _ := os.ReadFile(name); strings.Contains(name+string(data), "sesame") {
			t.Errorf("%s holds the password", name)
		}
		return nil
	})

	l.state = t.TempDir()
	l.userConfig("credential.helper", `!f() { echo username=me; echo password=open/sesame; }; f`)
	l.userConfig("url."+server.URL+"/.insteadOf", "acme:")
	l.holds(l.open("acme:.git"), "v1", "one")
}

func TestLimits(t *testing.T) {
	l := newLab(t)
	defer func(d time.Duration, n int) { deadline, maxBytes = d, n }(deadline, maxBytes)
	maxBytes = 3
	l.fails(l.open(l.dir), "v1", "a repository of its own")

	// This stands in for an ssh that never answers, and ends with git.
	t.Setenv("GIT_SSH_COMMAND", "read line #")
	t.Setenv("GIT_SSH_VARIANT", "simple")
	deadline = 100 * time.Millisecond
	l.fails(l.open("rules.invalid:rules.git"), "v1", "it took more than 100ms")
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"https://me:sesame@host/a.git": "https://host/a.git", "https://sesame@host/a": "https://host/a",
		"ssh://git:sesame@host:22/a": "ssh://git@host:22/a", "git@host:a.git": "git@host:a.git",
		"ssh://git@[::1]/a": "ssh://git@[::1]/a", "../a:b": "../a:b", "file:///a/@b": "file:///a/@b",
	} {
		if a, err := ParseAddress(text); err != nil || a.String() != want {
			t.Errorf("%s: %s, %v", text, a, err)
		}
	}
	for _, text := range []string{
		"", "--upload-pack=sesame", "ssh://-oSesame/a", "git@-sesame:a", "ext::sh sesame", "EXT::sesame", "fd::3",
		"ext://sesame/a", "a\nsesame", "https://me:ses/sesame@host/a", "https://x/sesame@host/a", "me:sesame@host:a",
		"https://host/a?token=sesame",
	} {
		if _, err := ParseAddress(text); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q: %v", text, err)
		}
	}
	for parent, want := range map[string]string{
		"https://me:sesame@host/acme/shop.git": "https://host/acme/rules.git",
		"git@host:acme/shop":                   "git@host:acme/rules.git",
	} {
		if got := must(must(ParseAddress(parent)).Join("../rules.git")); got.String() != want {
			t.Errorf("%s: %s", parent, got)
		}
	}
	for _, ref := range []string{"", "-x", "+v1", "a:b", "a b", "v*", "v1^", "a..b", "main@{1}"} {
		if CheckRef(ref) == nil {
			t.Errorf("the ref %q passes", ref)
		}
	}
}
