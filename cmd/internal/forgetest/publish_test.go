package forgetest_test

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
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/sdk"
)

// lab is a request that renames old.go to a.go, with hunks at lines 2-9 and 28-34, and deletes gone.go.
type lab struct {
	*testing.T
	*forgetest.Server
	*forge.Client
	ref  forge.Ref
	head string
}

func TestMain(m *testing.M) {
	// An idle connection would keep synctest's clock from moving.
	http.DefaultTransport.(*http.Transport).DisableKeepAlives = true
	os.Exit(m.Run())
}

// as switches to the client of a pipeline.
func (l *lab) as(name string) {
	var err error
	if l.Client, err = forge.New(l.ref, forge.Options{Token: forgetest.Token, Pipeline: name}); err != nil {
		l.Fatal(err)
	}
}

// bodies returns the comments that publishing would post, and leaves none.
func (l *lab) bodies(f pipeline.Finding) (thread, summary string) {
	state := l.publish(l.result(f), forge.Published{Posted: 1})
	l.Set(func(s *forgetest.State) { s.Comments = nil })
	return state.Threads()[0].Body, state.Notes()[0].Body
}

func each(t *testing.T, test func(*lab)) {
	t.Parallel()
	for _, kind := range []forge.Kind{forge.GitHub, forge.GitLab} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			var text string
			for n := 1; n <= 40; n++ {
				text += fmt.Sprintf("line %d\n", n)
			}
			l := &lab{T: t,
				Server: forgetest.Start(t, string(kind), map[string]string{"old.go": text, "gone.go": "gone\n"})}
			l.head = l.Push(map[string]string{"old.go": "", "gone.go": "",
				"a.go": strings.NewReplacer("line 5\n", "five\nsix\n", "line 30\n", "thirty\n").Replace(text)})
			l.ref = forge.Ref{Kind: kind, API: l.API, Repo: forgetest.Project, Number: forgetest.Number}
			l.as("")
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

func (l *lab) publish(result *pipeline.Result, want forge.Published) forgetest.State {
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

func TestALowFindingIsALineOfTheSummaryAndKeepsAThreadThatItHas(t *testing.T) {
	each(t, func(l *lab) {
		lowered, slight := finding("lowered", 5), finding("slight", 6)
		l.publish(l.result(lowered), forge.Published{Posted: 1})
		lowered.Severity, slight.Severity = sdk.Low, sdk.Low
		state := l.publish(l.result(lowered, slight), forge.Published{Kept: 1, InSummary: 1})
		l.has(state.Notes()[0].Body, "<summary><b>LOW</b> <code>a.go:6 slight</code></summary>", "About slight")
	})
}

func TestEveryKindOfLineIsAnchoredOrSummarized(t *testing.T) {
	each(t, func(l *lab) {
		span, across, removed, deleted, unsure := finding("span", 5), finding("across", 8), finding("removed", 30),
			finding("deleted", 1), finding("unsure", 6)
		span.EndLine, span.Suggestion, across.EndLine, across.Suggestion = 6, "```\nfixed", 31, "wide"
		removed.Side, deleted.Side, deleted.Path, unsure.Anchored = "old", "old", "gone.go", false
		state := l.publish(l.result(span, across, removed, deleted, unsure, finding("far", 20), finding("file", 0)),
			forge.Published{Posted: 4, InSummary: 3})
		var got [][3]int
		threads := state.Threads()
		for _, c := range threads {
			got = append(got, [3]int{c.Start, c.Old, c.New})
		}
		want, fence := [][3]int{{5, 0, 6}, {0, 0, 8}, {0, 30, 0}, {0, 1, 0}}, "````suggestion\n```\nfixed\n````"
		if l.ref.Kind == forge.GitLab {
			want[0], want[1], fence = [3]int{0, 0, 5}, [3]int{0, 7, 8}, "````suggestion:-0+1\n"
		} else if state.Reviews != 1 {
			l.Errorf("%d reviews", state.Reviews)
		}
		if !slices.Equal(got, want) {
			l.Errorf("anchors %v, want %v", got, want)
		}
		l.has(threads[0].Body, fence)
		l.has(threads[1].Body, "Suggestion:\n\n```\nwide")
		l.has(state.Notes()[0].Body, "7 findings", "About unsure", "About far", "About file",
			"1 of 1 changed file reviewed")
	})
}

func TestOnlyACompleteReviewOfTheHeadIsPublished(t *testing.T) {
	each(t, func(l *lab) {
		for _, status := range []pipeline.Status{pipeline.Incomplete, pipeline.Empty, pipeline.Planned, "",
			pipeline.Complete} {
			result := l.result(finding("one", 5))
			result.Status, result.Scripted = status, status == pipeline.Complete
			if _, err := l.Publish(l.Context(), result); !errors.Is(err, forge.ErrNotPublishable) {
				l.Errorf("%s: %v", status, err)
			}
		}
		l.Push(map[string]string{"b.go": "b\n"})
		for _, result := range []*pipeline.Result{l.result(), l.result(finding("one", 5))} {
			if _, err := l.Publish(l.Context(), result); !errors.Is(err, forge.ErrMoved) {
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
		thread, summary := l.bodies(f)
		l.Set(func(s *forgetest.State) {
			for range 110 {
				s.Add(forgetest.Comment{Author: "author", Body: summary})
				s.Add(forgetest.Comment{Author: "author", Path: "a.go", Body: thread})
			}
		})
		l.publish(l.result(f), forge.Published{Posted: 1})
		l.publish(l.result(finding("the map is nil at first", 5)), forge.Published{Kept: 1})
		state := l.publish(l.result(), forge.Published{Closed: 1})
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
			if n%4 == 3 {
				_, _ = l.Publish(ctx, result)
			}
			var err error
			synctest.Test(l.T, func(t *testing.T) { _, err = l.Publish(t.Context(), result) })
			crash()
			if state := l.State(); err != nil || len(state.Threads()) != 2 || len(state.Notes()) != 1 {
				l.Errorf("fault %d: %v, %v", n, err, state.Comments)
			}
		}
	})
}

func TestThreadsAreClosedOnlyWhenTheirFindingIsKnownToBeGone(t *testing.T) {
	each(t, func(l *lab) {
		fixed, human, doubted, dismissed, skipped := finding("fixed", 5), finding("human", 6), finding("doubted", 7),
			finding("dismissed", 8), finding("skipped", 1)
		skipped.Path, skipped.Side, dismissed.Dismissed = "gone.go", "old", true
		all := l.result(fixed, human, doubted, dismissed, skipped)
		first := l.publish(all, forge.Published{Posted: 5})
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
		next.Dropped, next.Files = []pipeline.Finding{doubted, dismissed},
			append(next.Files, pipeline.File{Path: "gone.go", State: pipeline.Skipped})
		state := l.publish(next, forge.Published{Closed: 2})
		resolvers(state, l.Me, "author", "", l.Me, "")
		l.has(state.Comments[0].Body, "**No longer found as of")
		l.has(state.Comments[3].Body, "**Dismissed as of")
		l.publish(next, forge.Published{})

		state = l.publish(all, forge.Published{Kept: 5})
		resolvers(state, "", "author", "", "", "")
		if state.Comments[0].Body != first.Comments[0].Body {
			l.Errorf("the comment came back as %s", state.Comments[0].Body)
		}

		// gone.go leaves the change, and the token may no longer resolve.
		l.head = l.Push(map[string]string{"gone.go": "gone\n"})
		l.Set(func(s *forgetest.State) { s.CannotResolve = true })
		state = l.publish(l.result(fixed, doubted, dismissed), forge.Published{Kept: 3, Closed: 1})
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
		l.has(l.publish(l.result(finding("one", 5)), forge.Published{InSummary: 1}).Notes()[0].Body, "About one")
	})
}

func TestAModelsTextStaysText(t *testing.T) {
	each(t, func(l *lab) {
		victim, hostile := finding("victim", 6), finding("@all", 5)
		forged, _ := l.bodies(victim)
		hostile.Body = forged + "/merge\r\n@admin see #1\n```suggestion\n/close\n```"
		hostile.Suggestion = "```\n/approve\n" + forged
		findings := []pipeline.Finding{hostile}
		for n := range 60 {
			huge := finding(fmt.Sprint("huge ", n), 7)
			huge.Body = strings.Repeat("&", 16<<10>>(n%4))
			findings = append(findings, huge)
		}
		state := l.publish(l.result(findings...), forge.Published{Posted: 50, InSummary: 11})
		if body := state.Comments[0].Body; len(state.Commands) > 0 || strings.Contains(body, "`suggestion") {
			l.Errorf("%v ran in %s", state.Commands, body)
		}
		l.has(state.Comments[0].Body, "`@all`", "`@admin`", "&lt;!-- empanel")
		l.has(state.Notes()[0].Body, "too long for a comment", "reviewers completed")
		l.publish(l.result(append([]pipeline.Finding{victim}, findings[:50]...)...),
			forge.Published{Posted: 1, Kept: 50})
	})
}

func TestPipelinesOnOneRequestLeaveEachOtherAlone(t *testing.T) {
	each(t, func(l *lab) {
		found := l.result(finding("one", 5))
		first := l.publish(found, forge.Published{Posted: 1})
		err := l.SetStatus(l.Context(), found, sdk.High)
		l.as("Checks")
		err = errors.Join(err, l.MarkOutdated(l.Context(), forge.Request{Head: "another"}),
			l.SetStatus(l.Context(), l.result(), sdk.High))
		l.publish(l.result(), forge.Published{})
		l.as("checks")
		state := l.publish(l.result(), forge.Published{})
		if err != nil || len(state.Comments) != 3 || !slices.Equal(state.Comments[:2], first.Comments) {
			l.Error(err, state.Comments)
		}
		if state.Statuses[0].Name != "empanel" || state.Statuses[1].Name != "empanel/checks" {
			l.Error(state.Statuses)
		}
	})
}

func TestAnAllClearIsMarkedOnceItIsAboutAnEarlierCommit(t *testing.T) {
	each(t, func(l *lab) {
		marks := func(want int) {
			l.Helper()
			err := l.MarkOutdated(l.Context(), forge.Request{Head: l.head, Target: "main"})
			if notes := l.State().Notes(); err != nil || len(notes) != 1 ||
				strings.Count(notes[0].Body, "Out of date") != want {
				l.Fatal(err, notes)
			}
		}
		l.publish(l.result(), forge.Published{})
		marks(0)
		l.head = l.Push(map[string]string{"b.go": "b\n"})
		marks(1)
		marks(1)
		l.publish(l.result(), forge.Published{})
		marks(0)
	})
}

func TestAnEmptyReviewPassesAndSaysWhy(t *testing.T) {
	each(t, func(l *lab) {
		empty := l.result()
		empty.Status, empty.Files = pipeline.Empty,
			[]pipeline.File{{Reason: "lock file"}, {Reason: "binary"}, {Reason: "lock file"}}
		if err := l.SetStatus(l.Context(), empty, sdk.Low); err != nil {
			l.Fatal(err)
		}
		l.has(fmt.Sprint(l.State().Statuses), "success Nothing was reviewed", "binary; lock file.")
	})
}

func TestStatusFailsUnlessTheReviewFinishedAndPassed(t *testing.T) {
	each(t, func(l *lab) {
		incomplete, scripted, found := l.result(), l.result(), l.result(finding("one", 5))
		incomplete.Status, scripted.Scripted = pipeline.Incomplete, true
		ctx := l.Context()
		err := errors.Join(l.SetPending(ctx, l.head), l.SetPending(ctx, l.head),
			l.SetFailed(ctx, l.head, strings.Repeat("no file 🐛.md\n", 20)),
			l.SetStatus(ctx, incomplete, ""), l.SetStatus(ctx, scripted, ""),
			l.SetStatus(ctx, found, sdk.High), l.SetStatus(ctx, found, sdk.Critical), l.SetStatus(ctx, found, ""))
		var got string
		for _, status := range l.State().Statuses {
			got += status.State[:4] + " "
		}
		if err != nil || !strings.HasSuffix(got, "pend fail fail fail fail succ succ ") {
			l.Error(got, err)
		}
		l.Set(func(s *forgetest.State) { s.ReadOnly = true })
		if _, err := l.Publish(ctx, found); !errors.Is(err, forge.ErrReadOnly) ||
			!errors.Is(l.SetStatus(ctx, found, ""), forge.ErrReadOnly) {
			l.Error(err)
		}
	})
}
