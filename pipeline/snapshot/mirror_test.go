package snapshot

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/empanel-dev/empanel/pipeline/forge/forgetest"
)

func TestMirrorIsHeldWhileInUseAndKeepsNoToken(t *testing.T) {
	s := forgetest.Start(t, "github", map[string]string{"a": "a\n"})
	head, state := s.Push(map[string]string{"a": "b\n"}), t.TempDir()
	login := base64.StdEncoding.EncodeToString([]byte("x:" + forgetest.Token))
	remote := Remote{s.URL + "/" + forgetest.Project + ".git", "Basic " + login}
	mirror, err := Fetch(t.Context(), state, remote, head)
	if err != nil {
		t.Fatal(err)
	}
	if config, err := os.ReadFile(filepath.Join(mirror.Dir, "config")); err != nil || strings.Contains(string(config), login) {
		t.Errorf("the config is %s, %v", config, err)
	}
	pruner := flock.New(mirror.Dir + ".lock")
	if locked, _ := pruner.TryLock(); locked {
		t.Error("the mirror can be pruned while in use")
	}
	if err := mirror.Close(); err != nil {
		t.Fatal(err)
	}

	// A commit that the mirror has needs no server, and its use is noted.
	long := time.Now().Add(-time.Hour)
	if err := os.Chtimes(pruner.Path(), long, long); err != nil {
		t.Fatal(err)
	}
	if mirror, err = Fetch(t.Context(), state, Remote{remote.URL, "Basic wrong"}, head); err != nil {
		t.Fatal(err)
	}
	defer mirror.Close()
	if info, err := os.Stat(pruner.Path()); err != nil || !info.ModTime().After(long.Add(time.Minute)) {
		t.Error("the lock was not touched", err)
	}
	for _, id := range []string{"main", "--upload-pack=x", strings.Repeat("1", 40)} {
		if _, err := Fetch(t.Context(), state, remote, id); err == nil || strings.Contains(err.Error(), login) {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func TestMirrorTakesNoTokenThroughARedirect(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer other.Close()
	forge := httptest.NewServer(http.RedirectHandler(other.URL+"/a.git/info/refs?service=git-upload-pack", http.StatusFound))
	defer forge.Close()
	if _, err := Fetch(t.Context(), t.TempDir(), Remote{forge.URL + "/a.git", "Basic dummy"}, strings.Repeat("1", 40)); err == nil {
		t.Error("the fetch succeeded")
	}
}
