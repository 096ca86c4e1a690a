package forgetest_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

func TestReadAndFetchFromManyAtOnce(t *testing.T) {
	each(t, func(l *lab) {
		l.Set(func(s *forgetest.State) { s.Fork = true })
		request, err := l.Read(l.Context())
		want := forge.Request{Title: forgetest.Title, Description: forgetest.Description, Author: "author", Open: true,
			Fork: true, Branch: forgetest.Branch, Target: "main", Base: request.Base, Head: l.head,
			Number: forgetest.Number, Repo: forgetest.Project, URL: request.URL, Updated: request.Updated}
		if err != nil || request != want {
			l.Fatal(request, err)
		}
		state := l.TempDir()
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				mirror, err := l.Fetch(l.Context(), state, request.Base, request.Head)
				if err != nil {
					l.Error(err)
					return
				}
				defer mirror.Close()
				snap, err := snapshot.Take(l.Context(),
					snapshot.Target{Dir: mirror.Dir, StateDir: state, Base: request.Base, Head: request.Head})
				if err != nil {
					l.Error(err)
					return
				}
				defer snap.Close()
				if !slices.Equal(snap.Changed, []string{"a.go", "gone.go", "old.go"}) {
					l.Error(snap.Changed)
				}
			})
		}
		group.Wait()
	})
}

func TestTheBranchIsStillNamedOnceGiteaHasDeletedIt(t *testing.T) {
	for ref, want := range map[string]string{"refs/pull/7/head": "label", "charge": "charge"} {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"base": {"sha": "1"}, "head": {"sha": "2", "ref": %q, "label": "label"}}`, ref)
		}))
		defer s.Close()
		c, err := forge.New(forge.Ref{Kind: forge.Gitea, API: s.URL, Repo: "a/b", Number: 7}, forge.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if request, err := c.Read(t.Context()); err != nil || request.Branch != want {
			t.Errorf("%s: got %q, %v", ref, request.Branch, err)
		}
	}
}

func TestMirrorIsHeldWhileInUseAndKeepsNoToken(t *testing.T) {
	s := forgetest.Start(t, "github", map[string]string{"a": "a\n"})
	head, state := s.Push(map[string]string{"a": "b\n"}), t.TempDir()
	login := base64.StdEncoding.EncodeToString([]byte("x:" + forgetest.Token))
	remote := snapshot.Remote{URL: s.URL + "/" + forgetest.Project + ".git", Authorization: "Basic " + login}
	mirror, err := snapshot.Fetch(t.Context(), state, remote, head)
	if err != nil {
		t.Fatal(err)
	}
	config, err := os.ReadFile(filepath.Join(mirror.Dir, "config"))
	if err != nil || strings.Contains(string(config), login) {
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
	wrong := snapshot.Remote{URL: remote.URL, Authorization: "Basic wrong"}
	if mirror, err = snapshot.Fetch(t.Context(), state, wrong, head); err != nil {
		t.Fatal(err)
	}
	defer mirror.Close()
	if info, err := os.Stat(pruner.Path()); err != nil || !info.ModTime().After(long.Add(time.Minute)) {
		t.Error("the lock was not touched", err)
	}
	for _, id := range []string{"main", "--upload-pack=x", strings.Repeat("1", 40)} {
		if _, err := snapshot.Fetch(t.Context(), state, remote, id); err == nil ||
			strings.Contains(err.Error(), login) {
			t.Errorf("%s: %v", id, err)
		}
	}
}
