package forgetest_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/sdk"
)

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

// begin binds the client to the request as it stands.
func (l *lab) begin() forge.Request {
	l.Helper()
	request, err := l.Read(l.Context())
	l.must(err)
	l.Client = l.For(request)
	l.must(l.MarkOutdated(l.Context(), request))
	return request
}

// shows checks the newest status. GitLab's "failed" counts as "failure".
func (l *lab) shows(state string, words ...string) forgetest.Status {
	l.Helper()
	all := l.State().Statuses
	newest := all[len(all)-1]
	if newest.State[:4] != state[:4] {
		l.Fatalf("the status is %+v, want %s", newest, state)
	}
	l.has(newest.Description, words...)
	return newest
}

// sibling opens request 8 with the same head, and returns its client.
func (l *lab) sibling(target string) (*forge.Client, forge.Request) {
	l.Set(func(s *forgetest.State) { s.Others = []forgetest.Other{{Number: 8, Head: l.head, Target: target}} })
	l.intercept(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if r.URL.Path == "/api/v4/projects/acme/shop/merge_requests/8" {
			fmt.Fprint(w, "{}")
		} else {
			serve.ServeHTTP(w, r)
		}
	})
	ref, request := l.ref, forge.Request{Number: 8, Head: l.head, Target: target}
	ref.Number = 8
	c, err := forge.New(ref, forge.Options{Token: forgetest.Token})
	l.must(err)
	return c.For(request), request
}

func TestACommitIsRedWhileAnyOpenRequestWithItIs(t *testing.T) {
	each(t, func(l *lab) {
		ctx := l.Context()
		l.begin()
		l.must(l.SetStatus(ctx, l.result(finding("one", 5)), sdk.High))
		harmless, request := l.sibling("stack")
		l.must(errors.Join(harmless.SetPending(ctx, l.head), harmless.SetStatus(ctx, l.result(), sdk.High)))
		l.shows("failure", "Held by #7", "[#8 into stack]")

		l.must(l.SetStatus(ctx, l.result(), sdk.High))
		l.shows("success", "[#7 into main]")
		l.must(l.SetFailed(ctx, l.head, "the model is down"))
		l.shows("failure", "the model is down")
		before := len(l.State().Statuses)
		if verdict, err := harmless.Settle(ctx, request); err != nil || verdict != forge.Reached ||
			len(l.State().Statuses) != before {
			l.Error("a status that is right was written again:", verdict, err)
		}

		l.Set(func(s *forgetest.State) { s.Ended = "closed" })
		l.must(l.Release(ctx, l.head))
		l.shows("success", "[#8 into stack]")
		// The closed one's last word is not the other's.
		l.must(l.SetFailed(ctx, l.head, "it was closed"))
		l.shows("success", "[#8 into stack]")
	})
}

func TestAPassWaitsOnlyForAnotherChangeThatCanBeMerged(t *testing.T) {
	each(t, func(l *lab) {
		l.begin()
		for other, held := range map[forgetest.Other]bool{
			{Target: "release"}: true, {Target: "main"}: false, {Target: "release", Draft: true}: false,
		} {
			other.Number, other.Head = 8, l.head
			l.Set(func(s *forgetest.State) { s.Others, s.Statuses = []forgetest.Other{other}, nil })
			l.must(l.SetStatus(l.Context(), l.result(), sdk.High))
			if got := l.State().Statuses[0]; (got.State != "success") != held {
				l.Errorf("beside %+v the status is %+v", other, got)
			}
		}
	})
}

func TestNoPassIsGivenIfTheOtherRequestsCannotBeListed(t *testing.T) {
	each(t, func(l *lab) {
		l.begin()
		l.intercept(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if r.FormValue("state") != "" {
				w.WriteHeader(http.StatusForbidden)
			} else {
				serve.ServeHTTP(w, r)
			}
		})
		if err := l.SetStatus(l.Context(), l.result(), sdk.High); err == nil || len(l.State().Statuses) > 0 {
			l.Error(err, l.State().Statuses)
		}
		l.must(l.SetFailed(l.Context(), l.head, "why"))
	})
}

func TestAVerdictHoldsForOneTarget(t *testing.T) {
	each(t, func(l *lab) {
		ctx := l.Context()
		settles := func(want forge.Verdict) {
			l.Helper()
			request, _ := l.Read(ctx)
			if got, err := l.Settle(ctx, request); got != want || err != nil {
				l.Fatalf("the verdict is %v, %v; want %v", got, err, want)
			}
		}
		retarget := func(name string) { l.Set(func(s *forgetest.State) { s.Target = name }) }
		settles(forge.Unreviewed)
		l.begin()
		l.must(l.SetPending(ctx, l.head))
		settles(forge.Begun)
		l.Set(func(s *forgetest.State) { s.Updated = s.Updated.Add(-time.Hour) })
		settles(forge.Stalled)
		l.must(l.SetStatus(ctx, l.result(finding("one", 5)), sdk.High))
		settles(forge.Reached)

		long := strings.Repeat("release/", 10)
		retarget(long + "1")
		settles(forge.Outdated)
		_, err := l.Publish(ctx, l.result())
		if !errors.Is(err, forge.ErrMoved) || !errors.Is(l.SetStatus(ctx, l.result(), sdk.High), forge.ErrMoved) ||
			len(l.State().Comments) > 0 {
			l.Error("a review against the old target was published:", err)
		}
		l.has(err.Error(), "base branch main", long)
		l.begin()
		l.must(l.SetStatus(ctx, l.result(), sdk.High))
		l.shows("success")
		retarget(long + "2")
		settles(forge.Outdated)

		retarget("main")
		settles(forge.Reached)
		l.shows("failure", "1 finding", "[#7 into main]")
	})
}

func TestAStatusOfTheFirstReleaseStandsForItsSummarysTarget(t *testing.T) {
	each(t, func(l *lab) {
		request := l.begin()
		l.publish(l.result(), forge.Published{})
		l.Set(func(s *forgetest.State) {
			s.Statuses = []forgetest.Status{{Commit: l.head, Name: "empanel", State: "success", Description: "Fine."}}
		})
		for target, want := range map[string]forge.Verdict{"main": forge.Reached, "next": forge.Outdated} {
			request.Target = target
			if got, err := l.Settle(l.Context(), request); got != want || err != nil {
				l.Error(target, got, err)
			}
		}
	})
}

func TestTheBaseIsTheTipOfTheTarget(t *testing.T) {
	each(t, func(l *lab) {
		if tip := l.Advance(map[string]string{"rule.md": "A rule.\n"}); l.begin().Base != tip {
			l.Error("the base is not", tip)
		}
	})
}

func TestAStatusCountsWhatWasSkipped(t *testing.T) {
	each(t, func(l *lab) {
		result := l.result()
		result.Files = append(result.Files, pipeline.File{State: pipeline.Skipped, Reason: "vendored"})
		l.must(l.SetStatus(l.Context(), result, sdk.High))
		l.shows("success", "1 file reviewed. 1 skipped: vendored.")
	})
}

func TestAQueuedCommitPassesOnlyIfItsRequestHas(t *testing.T) {
	each(t, func(l *lab) {
		queued := strings.Repeat("1", 40)
		l.must(l.Vouch(l.Context(), queued))
		l.shows("failure")
		l.must(errors.Join(l.SetStatus(l.Context(), l.result(), sdk.High), l.Vouch(l.Context(), queued)))
		if l.shows("success", "not reviewed again").Commit != queued {
			l.Error(l.State().Statuses)
		}
	})
}

func TestAFailedReviewsStatusLinksToItsCause(t *testing.T) {
	each(t, func(l *lab) {
		l.begin()
		failed := pipeline.Execution{Stage: "review", Label: "bug-review #1", StopReason: pipeline.StopBudget,
			Error: "@all at http://10.0.0.7:8080/v1 and /srv/empanel/state\n/merge"}
		l.must(l.Explain(l.Context(), forge.Setback{Failures: []pipeline.Execution{failed}}))
		l.must(l.SetFailed(l.Context(), l.head, "why"))
		state := l.State()
		body := state.Notes()[0].Body
		l.has(body, "did not finish", "bug-review", "`@all`", "Split the change", "/empanel override")
		if link := l.shows("failure").Link; !strings.HasPrefix(link, l.URL+"/acme/shop/") ||
			!strings.HasSuffix(link, "1") ||
			strings.Contains(body, "10.0.0.7") || strings.Contains(body, "/srv") || len(state.Commands) > 0 {
			l.Error(link, body)
		}
		if state = l.publish(l.result(), forge.Published{}); len(state.Comments) != 1 ||
			strings.Contains(state.Comments[0].Body, "did not finish") {
			l.Error(state.Comments)
		}
	})
}

func TestGitLabsStatusJoinsTheRequestsPipelineAndFollowsARename(t *testing.T) {
	each(t, func(l *lab) {
		if l.ref.Kind != forge.GitLab {
			return
		}
		l.intercept(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if rest, byNumber := strings.CutPrefix(r.URL.Path, "/api/v4/projects/1/"); byNumber {
				r.URL, _ = r.URL.Parse("/api/v4/projects/acme%2Fshop/" + rest)
			} else if writes(r) {
				http.Error(w, "Non GET methods are not allowed for moved projects", http.StatusMethodNotAllowed)
				return
			}
			serve.ServeHTTP(w, r)
		})
		l.publish(l.result(finding("one", 5)), forge.Published{Posted: 1})
		for _, c := range []struct {
			fork     bool
			pipeline int
			want     string
		}{{false, 0, forgetest.Branch}, {true, 0, "refs/merge-requests/7/head"}, {true, 31, "31"}} {
			l.Set(func(s *forgetest.State) { s.Fork, s.Pipeline = c.fork, c.pipeline })
			if l.must(l.SetStatus(l.Context(), l.result(), "")); l.shows("success").Pipeline != c.want {
				l.Error(c, l.State().Statuses)
			}
		}
	})
}

func TestARequestThatGetsNoReviewKeepsNoPassThatIsNotItsOwn(t *testing.T) {
	each(t, func(l *lab) {
		l.Set(func(s *forgetest.State) { s.Fork, s.Target = true, "scratch" })
		l.must(errors.Join(l.SetStatus(l.Context(), l.result(), sdk.High), l.Release(l.Context(), l.head)))
		l.shows("success")
		l.Set(func(s *forgetest.State) { s.Target = "" })
		l.must(errors.Join(l.Release(l.Context(), l.head), l.Release(l.Context(), l.head)))
		if l.shows("failure", "Not reviewed", "into main"); len(l.State().Statuses) != 2 {
			l.Error(l.State().Statuses)
		}
	})
}

func TestAPushReleasesTheRequestThatWasHeldAndAHoldIsWrittenOnce(t *testing.T) {
	each(t, func(l *lab) {
		ctx, shared := l.Context(), l.head
		l.begin()
		l.publish(l.result(), forge.Published{})
		other, request := l.sibling("stack")
		l.must(other.SetStatus(ctx, l.result(), sdk.High))
		if _, err := other.Settle(ctx, request); err != nil || len(l.State().Statuses) != 1 {
			l.Error(err, l.State().Statuses)
		}
		l.must(l.SetPending(ctx, l.Push(map[string]string{"b.go": "b\n"})))
		if l.shows("success", "[#8 into stack]").Commit != shared {
			l.Error(l.State().Statuses)
		}
	})
}

func TestANewPipelineOnGitLabGetsTheStatusToo(t *testing.T) {
	each(t, func(l *lab) {
		if l.ref.Kind != forge.GitLab {
			return
		}
		request := l.begin()
		for n, set := range []func() error{
			func() error { return l.SetPending(l.Context(), l.head) },
			func() error { return l.SetFailed(l.Context(), l.head, "why") },
		} {
			l.must(set())
			l.Set(func(s *forgetest.State) { s.Pipeline = 31 + n })
			for range 2 {
				_, err := l.Settle(l.Context(), request)
				l.must(err)
			}
		}
		if got := l.State().States(); got != "pending pending failed failed" || l.shows("failure").Pipeline != "32" {
			l.Error(l.State().Statuses)
		}
	})
}

func TestAStatusNamesNoAddressOfTheOperators(t *testing.T) {
	each(t, func(l *lab) {
		l.must(l.SetFailed(l.Context(), l.head,
			"http://git.corp/a: dial tcp: lookup llm.corp on [fd00::53]:53: no such host; "+
				"dial tcp [fd00::1]:80: refused"))
		if text := l.shows("failure", "no such host", "refused").Description; strings.Contains(text, "corp") ||
			strings.Contains(text, "fd00") {
			l.Error(text)
		}
	})
}

func TestAClosedRequestsSummaryPromisesNothing(t *testing.T) {
	each(t, func(l *lab) {
		l.begin()
		l.must(l.Explain(l.Context(), forge.Setback{Cause: "It is down.", Next: time.Now()}))
		for _, ended := range []string{"closed", "merged"} {
			l.Set(func(s *forgetest.State) { s.Ended = ended })
			l.must(l.Release(l.Context(), l.head))
			body := l.State().Notes()[0].Body
			if strings.Contains(body, "waiting") ||
				strings.Contains(body, "without a complete review") != (ended == "merged") {
				l.Error(ended, body)
			}
		}
	})
}

func TestARequestThatHeldAClosedOneGetsItsOwnStatusBack(t *testing.T) {
	each(t, func(l *lab) {
		ctx := l.Context()
		l.begin()
		red, _ := l.sibling("stack")
		l.must(errors.Join(red.SetFailed(ctx, l.head, "its own cause"), l.SetStatus(ctx, l.result(), sdk.High)))
		l.shows("failure", "Held by #8")
		l.Set(func(s *forgetest.State) { s.Ended = "closed" })
		l.must(l.Release(ctx, l.head))
		l.shows("failure", "its own cause")
	})
}
