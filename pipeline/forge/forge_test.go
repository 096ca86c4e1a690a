package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge/forgetest"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// lab is a request that renames old.go to a.go, with hunks at lines 2-9 and 28-34, and deletes gone.go.
type lab struct {
	*testing.T
	*forgetest.Server
	*Client
	head string
}

func each(t *testing.T, test func(*lab)) {
	t.Parallel()
	for _, kind := range []Kind{GitHub, GitLab} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			var text string
			for n := 1; n <= 40; n++ {
				text += fmt.Sprintf("line %d\n", n)
			}
			l := &lab{T: t, Server: forgetest.Start(t, string(kind), map[string]string{"old.go": text, "gone.go": "gone\n"})}
			l.head = l.Push(map[string]string{"old.go": "", "gone.go": "", "a.go": strings.NewReplacer("line 5\n", "five\nsix\n", "line 30\n", "thirty\n").Replace(text)})
			var err error
			if l.Client, err = New(Ref{kind, l.API, forgetest.Project, forgetest.Number}, forgetest.Token); err != nil {
				t.Fatal(err)
			}
			l.api.Sleep = func(context.Context, time.Duration) error { return nil }
			test(l)
		})
	}
}

func finding(title string, line int) pipeline.Finding {
	return pipeline.Finding{ID: "id " + title, Place: fmt.Sprint("place ", line), Anchored: true,
		Finding: sdk.Finding{Path: "a.go", Line: line, Severity: sdk.High, Title: title, Body: "About " + title}}
}

func (l *lab) result(findings ...pipeline.Finding) *pipeline.Result {
	return &pipeline.Result{Status: pipeline.Complete, Change: pipeline.Change{HeadCommit: l.head}, Findings: findings,
		Files: []pipeline.File{{Path: "a.go", OldPath: "old.go", State: pipeline.Reviewed}}}
}

func (l *lab) publish(result *pipeline.Result, want Published) forgetest.State {
	l.Helper()
	got, err := l.Publish(l.Context(), result)
	if got.Notes = nil; err != nil || !cmp.Equal(got, want) {
		l.Fatalf("published %+v, %v; want %+v", got, err, want)
	}
	return l.State()
}

func (l *lab) intercept(with func(http.ResponseWriter, *http.Request, http.Handler)) {
	l.Set(func(s *forgetest.State) { s.Intercept = with })
}

func writes(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "graphql")
}

func (l *lab) has(text string, words ...string) {
	l.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			l.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

func TestEveryKindOfLineIsAnchoredOrSummarized(t *testing.T) {
	each(t, func(l *lab) {
		span, across, removed, deleted, unsure := finding("span", 5), finding("across", 8), finding("removed", 30), finding("deleted", 1), finding("unsure", 6)
		span.EndLine, span.Suggestion, across.EndLine, across.Suggestion = 6, "```\nfixed", 31, "wide"
		removed.Side, deleted.Side, deleted.Path, unsure.Anchored = "old", "old", "gone.go", false
		state := l.publish(l.result(span, across, removed, deleted, unsure, finding("far", 20), finding("file", 0)), Published{Posted: 4, InSummary: 3})
		var got [][3]int
		threads := state.Threads()
		for _, c := range threads {
			got = append(got, [3]int{c.Start, c.Old, c.New})
		}
		want, fence := [][3]int{{5, 0, 6}, {0, 0, 8}, {0, 30, 0}, {0, 1, 0}}, "````suggestion\n```\nfixed\n````"
		if l.ref.Kind == GitLab {
			want[0], want[1], fence = [3]int{0, 0, 5}, [3]int{0, 7, 8}, "````suggestion:-0+1\n"
		} else if state.Reviews != 1 {
			l.Errorf("%d reviews", state.Reviews)
		}
		if !slices.Equal(got, want) {
			l.Errorf("anchors %v, want %v", got, want)
		}
		l.has(threads[0].Body, fence)
		l.has(threads[1].Body, "Suggestion:\n\n```\nwide")
		l.has(state.Notes()[0].Body, "7 findings", "About unsure", "About far", "About file", "1 of 1 changed file reviewed")
	})
}

func TestOnlyACompleteReviewOfTheHeadIsPublished(t *testing.T) {
	each(t, func(l *lab) {
		for _, status := range []pipeline.Status{pipeline.Incomplete, pipeline.Empty, pipeline.Planned, "", pipeline.Complete} {
			result := l.result(finding("one", 5))
			result.Status, result.Scripted = status, status == pipeline.Complete
			if _, err := l.Publish(l.Context(), result); !errors.Is(err, ErrNotPublishable) {
				l.Errorf("%s: %v", status, err)
			}
		}
		l.Push(map[string]string{"b.go": "b\n"})
		for _, result := range []*pipeline.Result{l.result(), l.result(finding("one", 5))} {
			if _, err := l.Publish(l.Context(), result); !errors.Is(err, ErrMoved) {
				l.Error(err)
			}
		}
		if comments := l.State().Comments; len(comments) > 0 {
			l.Error(comments)
		}
	})
}

func TestOurCommentsAreFoundOnLaterPagesAndOthersAreNotOurs(t *testing.T) {
	each(t, func(l *lab) {
		f := finding("the map is nil here", 5)
		l.Set(func(s *forgetest.State) {
			for range 110 {
				s.Add(forgetest.Comment{Author: "author", Body: summaryMarker})
				s.Add(forgetest.Comment{Author: "author", Path: "a.go", Body: markerOf(f).over("")})
			}
		})
		l.publish(l.result(f), Published{Posted: 1})
		l.publish(l.result(finding("the map is nil at first", 5)), Published{Kept: 1})
		state := l.publish(l.result(), Published{Closed: 1})
		if len(state.Comments) != 222 || state.Comments[220].Resolver != l.Me {
			l.Errorf("%d comments, ending in %v", len(state.Comments), state.Comments[220:])
		}
		l.has(state.Comments[221].Body, "no findings")
	})
}

func TestAFaultAtAnyWritePostsNothingTwice(t *testing.T) {
	each(t, func(l *lab) {
		for n := range 3 * 4 {
			l.Set(func(s *forgetest.State) { s.Comments = nil })
			ctx, crash := context.WithCancel(l.Context())
			var mu sync.Mutex
			seen := 0
			l.intercept(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
				mu.Lock()
				defer mu.Unlock()
				if writes(r) {
					seen++
				}
				if !writes(r) || seen != n/4+1 {
					serve.ServeHTTP(w, r)
					return
				}
				if n%4 > 0 { // The write takes effect, and its answer is lost.
					serve.ServeHTTP(httptest.NewRecorder(), r)
				}
				switch n % 4 {
				case 2:
					panic(http.ErrAbortHandler)
				case 3:
					crash()
				}
				w.WriteHeader(http.StatusBadGateway)
			})
			result := l.result(finding("one", 5), finding("two", 6))
			_, err := l.Publish(ctx, result)
			if crash(); n%4 == 3 {
				_, err = l.Publish(l.Context(), result)
			}
			if state := l.State(); err != nil || len(state.Threads()) != 2 || len(state.Notes()) != 1 {
				l.Errorf("fault %d: %v, %v", n, err, state.Comments)
			}
		}
	})
}

func TestThreadsAreClosedOnlyWhenTheirFindingIsKnownToBeGone(t *testing.T) {
	each(t, func(l *lab) {
		fixed, human, doubted, dismissed, skipped := finding("fixed", 5), finding("human", 6), finding("doubted", 7), finding("dismissed", 8), finding("skipped", 1)
		skipped.Path, skipped.Side, dismissed.Dismissed = "gone.go", "old", true
		all := l.result(fixed, human, doubted, dismissed, skipped)
		first := l.publish(all, Published{Posted: 5})
		l.Set(func(s *forgetest.State) { s.Comments[1].Resolver = "author" })
		resolvers := func(state forgetest.State, want ...string) {
			l.Helper()
			for i, c := range state.Threads() {
				if c.Resolver != want[i] {
					l.Errorf("thread %d is resolved by %q, want %q", i, c.Resolver, want[i])
				}
			}
		}

		next := l.result()
		next.Dropped, next.Files = []pipeline.Finding{doubted, dismissed}, append(next.Files, pipeline.File{Path: "gone.go", State: pipeline.Skipped})
		state := l.publish(next, Published{Closed: 2})
		resolvers(state, l.Me, "author", "", l.Me, "")
		l.has(state.Comments[0].Body, "**No longer found as of")
		l.has(state.Comments[3].Body, "**Dismissed as of")
		l.publish(next, Published{})

		state = l.publish(all, Published{Kept: 5})
		resolvers(state, "", "author", "", "", "")
		if state.Comments[0].Body != first.Comments[0].Body {
			l.Errorf("the comment came back as %s", state.Comments[0].Body)
		}

		// gone.go leaves the change, and the token may no longer resolve.
		l.head = l.Push(map[string]string{"gone.go": "gone\n"})
		l.Set(func(s *forgetest.State) { s.CannotResolve = true })
		state = l.publish(l.result(fixed, doubted, dismissed), Published{Kept: 3, Closed: 1})
		resolvers(state, "", "author", "", "", "")
		l.has(state.Comments[4].Body, "**No longer found as of")
	})
}

func TestRefusedCommentsGoInTheSummary(t *testing.T) {
	each(t, func(l *lab) {
		l.Set(func(s *forgetest.State) { s.PendingReview = true })
		l.intercept(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if writes(r) && strings.HasSuffix(r.URL.Path, "/discussions") {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			serve.ServeHTTP(w, r)
		})
		l.has(l.publish(l.result(finding("one", 5)), Published{InSummary: 1}).Notes()[0].Body, "About one")
	})
}

func TestAModelsTextStaysText(t *testing.T) {
	each(t, func(l *lab) {
		victim, hostile := finding("victim", 6), finding("@all", 5)
		hostile.Body = markerOf(victim).over("/merge\r\n@admin see #1\n```suggestion\n/close\n```")
		hostile.Suggestion = "```\n/approve\n" + markerOf(victim).over("")
		findings := []pipeline.Finding{hostile}
		for n := range 60 {
			huge := finding(fmt.Sprint("huge ", n), 7)
			huge.Body = strings.Repeat("&", 16<<10>>(n%4))
			findings = append(findings, huge)
		}
		state := l.publish(l.result(findings...), Published{Posted: 50, InSummary: 11})
		if body := state.Comments[0].Body; len(state.Commands) > 0 || strings.Contains(body, "`suggestion") {
			l.Errorf("%v ran in %s", state.Commands, body)
		}
		l.has(state.Comments[0].Body, "`@all`", "`@admin`", "&lt;!-- empanel")
		l.has(state.Notes()[0].Body, "too long for a comment", "reviewers completed")
		l.publish(l.result(append([]pipeline.Finding{victim}, findings[:50]...)...), Published{Posted: 1, Kept: 50})
	})
}

func TestStatusFailsUnlessTheReviewFinishedAndPassed(t *testing.T) {
	each(t, func(l *lab) {
		incomplete, scripted, found := l.result(), l.result(), l.result(finding("one", 5))
		incomplete.Status, scripted.Scripted = pipeline.Incomplete, true
		ctx := l.Context()
		err := errors.Join(l.SetPending(ctx, l.head), l.SetPending(ctx, l.head), l.SetStatus(ctx, incomplete, ""), l.SetStatus(ctx, scripted, ""),
			l.SetStatus(ctx, found, sdk.High), l.SetStatus(ctx, found, sdk.Critical), l.SetStatus(ctx, found, ""))
		var got string
		for _, status := range l.State().Statuses {
			got += status.State[:4] + " "
		}
		if err != nil || !strings.HasSuffix(got, "pend fail fail fail succ succ ") {
			l.Error(got, err)
		}
		l.Set(func(s *forgetest.State) { s.ReadOnly = true })
		if _, err := l.Publish(ctx, found); !errors.Is(err, ErrReadOnly) || !errors.Is(l.SetStatus(ctx, found, ""), ErrReadOnly) {
			l.Error(err)
		}
	})
}

func TestReadAndFetchFromManyAtOnce(t *testing.T) {
	each(t, func(l *lab) {
		l.Set(func(s *forgetest.State) { s.Fork = true })
		request, err := l.Read(l.Context())
		want := Request{forgetest.Title, forgetest.Description, "author", true, false, true, request.Base, l.head, l.URL + "/acme/shop.git"}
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
				snap, err := snapshot.Take(l.Context(), snapshot.Target{Dir: mirror.Dir, StateDir: state, Base: request.Base, Head: request.Head})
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

func TestABadRefIsRefused(t *testing.T) {
	const api = "https://forge.invalid/api/v1"
	for _, ref := range []Ref{{"svn", api, "a/b", 1}, {Gitea, "forge.invalid", "a/b", 1}, {Gitea, "https://me:pw@forge.invalid", "a/b", 1},
		{Gitea, api, "../b", 1}, {Gitea, api, "a/b?c", 1}, {Gitea, api, "a/b/c", 1}, {GitLab, api, "a", 1}, {Gitea, api, "a/b", 0}} {
		if _, err := New(ref, ""); err == nil {
			t.Errorf("%#v was taken", ref)
		}
	}
	if got := (Ref{GitHub, "https://api.github.com", "a/b", 1}).cloneURL(); got != "https://github.com/a/b.git" {
		t.Error(got)
	}
}

func TestTheFirstMarkerIsStillRead(t *testing.T) {
	data, err := os.ReadFile("testdata/comment-v1.md")
	m, text, ok := readMarker(strings.ReplaceAll(string(data), "\n", "\r\n"))
	if err != nil || !ok || text != "Text\r\n" || !cmp.Equal(m, marker{"a1", "p1", "a.go", "Nil map", []string{"a2"}, true}) {
		t.Error(m, text, ok, err)
	}
}

func TestSplitPatchReadsGitsNames(t *testing.T) {
	got := splitPatch("diff --git a/a b b/a b\n--- a/a b\t\n+++ /dev/null\n@@ -1 +0,0 @@\n--- a/x\n" +
		"diff --git a/bin b/bin\nBinary files differ\n" + `diff --git a/e "b/\303\251"` + "\n--- a/e\n" + `+++ "b/\303\251"` + "\n@@ -1 +1 @@\n-a\n+b\n")
	if diff := cmp.Diff([]sdk.File{{Path: "a b", Diff: "@@ -1 +0,0 @@\n--- a/x"}, {Path: "é", Diff: "@@ -1 +1 @@\n-a\n+b\n"}}, got); diff != "" {
		t.Error(diff)
	}
}
