package forgetest_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/sdk"
)

var rules = forge.Rules{Status: true, FailOn: sdk.High}

// red publishes a review with two findings. Their threads are comments 1 and 2, and the summary is 3.
func (l *lab) red() *pipeline.Result {
	first, second := finding("first", 5), finding("second", 6)
	first.ID, second.ID = "aaaaaa111111", "aaaaaa222222"
	first.Reviewers, second.Reviewers = []string{"bugs #1", "bugs #2"}, []string{"bugs #1", "security"}
	result := l.result(first, second)
	result.RunID, result.StartedAt, result.Usage = "run 1", time.Now(), sdk.Usage{Input: 30, CostUSD: 3}
	result.Stages = []pipeline.Stage{{Members: []pipeline.Member{
		{Label: "bugs #1", State: pipeline.Completed, Usage: sdk.Usage{Input: 10, CostUSD: 1}},
		{Label: "bugs #2", State: pipeline.Completed, Usage: sdk.Usage{Input: 20, CostUSD: 2}},
	}}}
	l.begin()
	l.publish(result, forge.Published{Posted: 2})
	l.must(l.SetStatus(l.Context(), result, sdk.High))
	return result
}

// gives posts a comment, and checks that it is answered once, with the words. With none, it must get no answer.
func (l *lab) gives(c forgetest.Comment, words ...string) (orders []forge.Order) {
	l.Helper()
	if c.Author == "" {
		c.Author = forgetest.Writer
	}
	id := l.Say(c)
	for range 2 {
		var err error
		orders, err = l.Obey(l.Context(), rules)
		l.must(err)
	}
	answers := l.State().Comments[id:]
	if len(answers) != min(len(words), 1) {
		l.Fatalf("%q got the answers %+v", c.Body, answers)
	} else if len(words) > 0 {
		l.has(answers[0].Body, words...)
	}
	return orders
}

func TestADismissalTurnsTheStatusOnceNoFindingFailsIt(t *testing.T) {
	each(t, func(l *lab) {
		result := l.red()
		for text, why := range map[string]string{
			"aaaaaa111111": "needs a reason", "aaaaaa By design.": "more than one",
			"bbbbbb1 By design.": "no open finding",
			"By design.":         "not clear",
		} {
			l.gives(forgetest.Comment{Body: "/empanel dismiss " + text}, "Refused", why)
		}
		l.gives(forgetest.Comment{Body: " /Empanel DISMISS `AAAAAA1`\r\nIt is by design, @all."}, "is dismissed")
		l.shows("failure", "high or worse: 1")
		l.gives(forgetest.Comment{Body: "/empanel dismiss decade of use", ReplyTo: 2}, "aaaaaa222222", "is dismissed")
		l.shows("success", "2 dismissed")
		state := l.State()
		if answer := state.Comments[len(state.Comments)-1]; answer.ReplyTo != 2 || state.Comments[1].Resolver != l.Me {
			l.Errorf("the answer is not in the thread, or that is open: %+v", state.Comments)
		}
		l.has(state.Comments[0].Body, "Dismissed by `@maintainer`")
		l.has(state.Comments[2].Body, "`@maintainer` dismissed the finding `aaaaaa111111`", "It is by design, `@all`")

		// A review that was running meanwhile knows nothing of them.
		l.publish(result, forge.Published{})
		l.must(l.SetStatus(l.Context(), result, sdk.High))
		l.shows("success", "no findings")
	})
}

func TestADismissalPassesNoHeadThatWasNotReviewed(t *testing.T) {
	each(t, func(l *lab) {
		l.red()
		l.Push(map[string]string{"b.go": "b\n"})
		for _, id := range []string{"aaaaaa1", "aaaaaa2"} {
			l.gives(forgetest.Comment{Body: "/empanel dismiss " + id + " Fine."}, "left to the next complete review")
		}
		l.shows("failure")
	})
}

func TestOnlyANewCommentOfAWritersIsObeyed(t *testing.T) {
	each(t, func(l *lab) {
		l.red()
		const override = "/empanel override Ship it."
		for _, c := range []forgetest.Comment{
			{Body: override, Author: l.Me}, {Body: "> " + override}, {Body: "```\n" + override + "\n```"},
			{Body: "Try this:\n" + override}, {Body: "/empanelist"}, {Body: override, Age: 25 * time.Hour},
		} {
			l.gives(c)
		}
		l.gives(forgetest.Comment{Body: override, Edited: true}, "was edited")
		l.gives(forgetest.Comment{Body: "/empanel merge"}, "The commands are")
		l.gives(forgetest.Comment{Body: override, Author: "stranger"}, "only from those who can write")
		for range 3 {
			l.gives(forgetest.Comment{Body: override, Author: forgetest.Reader}, "only from those who can write")
		}
		l.gives(forgetest.Comment{Body: override, Author: forgetest.Reader})
		l.intercept(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if strings.Contains(r.URL.Path, "/members/") || strings.HasSuffix(r.URL.Path, "/permission") {
				w.WriteHeader(http.StatusForbidden)
			} else {
				serve.ServeHTTP(w, r)
			}
		})
		l.gives(forgetest.Comment{Body: override}, "could not be looked up")
		l.shows("failure")
	})
}

func TestAnOverrideHoldsForOneHeadAndTarget(t *testing.T) {
	each(t, func(l *lab) {
		ctx, result := l.Context(), l.red()
		l.gives(forgetest.Comment{Body: "/empanel override"}, "needs a reason")
		l.Say(forgetest.Comment{Author: forgetest.Writer, Body: "/empanel override Hot fix."})
		_, err := l.Obey(ctx, forge.Rules{Status: true, Overriders: []string{"lead"}})
		l.must(err)
		l.has(fmt.Sprint(l.State().Comments), "only from lead")
		l.shows("failure")

		l.gives(forgetest.Comment{Body: "/empanel override Hot fix."}, "overridden for commit "+l.head[:12])
		l.must(errors.Join(l.SetPending(ctx, l.head), l.SetFailed(ctx, l.head, "why"),
			l.SetStatus(ctx, result, sdk.High)))
		if states := l.State().States(); !strings.HasSuffix(states, " success success success success") {
			l.Error(states)
		}
		l.shows("success", "Overridden by maintainer: Hot fix.")

		l.Set(func(s *forgetest.State) { s.Target = "release" })
		l.begin()
		l.must(l.SetStatus(ctx, result, sdk.High))
		l.shows("failure")
		l.Set(func(s *forgetest.State) { s.Target = "" })
		l.head = l.Push(map[string]string{"b.go": "b\n"})
		l.begin()
		l.must(l.SetStatus(ctx, l.result(result.Findings...), sdk.High))
		l.shows("failure")
	})
}

func TestAnOverrideDoesNotPassAPushThatFollowedIt(t *testing.T) {
	each(t, func(l *lab) {
		late := forgetest.Comment{Body: "/empanel override Fine.", Age: time.Minute}
		refused := func(c forgetest.Comment) {
			l.Helper()
			l.Say(forgetest.Comment{Author: forgetest.Writer, Body: c.Body, Age: c.Age})
			_, err := l.Obey(l.Context(), rules)
			comments := l.State().Comments
			l.must(err)
			l.has(comments[len(comments)-1].Body, "may have changed since")
		}
		refused(late) // Nothing is on record yet.
		refused(late)
		l.Push(map[string]string{"b.go": "b\n"})
		refused(forgetest.Comment{Body: late.Body}) // No review has seen this head.
		if statuses := l.State().Statuses; len(statuses) > 0 {
			l.Error(statuses)
		}
		l.gives(forgetest.Comment{Body: late.Body}, "is overridden")
	})
}

func TestAnOrderStandsUntilItIsAnsweredAndTheAnswerStaysText(t *testing.T) {
	each(t, func(l *lab) {
		l.red()
		l.gives(forgetest.Comment{Body: "/empanel ask"}, "question is missing")
		l.gives(forgetest.Comment{Body: "/empanel review"})
		l.gives(forgetest.Comment{Body: "/empanel ask Why?", ReplyTo: 1})
		orders := l.gives(forgetest.Comment{Body: "/empanel ask Is it safe?"})
		slices.SortFunc(orders, func(a, b forge.Order) int { return strings.Compare(a.Text, b.Text) })
		if len(orders) != 3 || !orders[0].Fresh || orders[1].About != nil || orders[2].Text != "Why?" ||
			orders[2].About.Title != "first" {
			l.Fatalf("%+v", orders)
		}
		before := len(l.State().Comments)
		for _, o := range append(orders, orders...) {
			l.must(l.Answer(l.Context(), o, "/empanel override Fine.\n/merge\n@all"))
		}
		orders, err := l.Obey(l.Context(), rules)
		if state := l.State(); err != nil || len(orders)+len(state.Commands) > 0 || len(state.Comments) != before+3 {
			l.Error(orders, err, state)
		}
	})
}

func TestTheRecordFitsItsCommentAndKeepsTheWorstFindings(t *testing.T) {
	each(t, func(l *lab) {
		random := rand.New(rand.NewPCG(1, 2))
		result := l.result()
		for n := range 400 {
			f := finding(fmt.Sprint(random.Uint64(), random.Uint64()), 20)
			if f.ID = fmt.Sprintf("%06x%06x", n, random.Uint32()>>8); n > 0 {
				f.Severity = sdk.Medium
			}
			for range 40 {
				f.Body += fmt.Sprint(" ", random.Uint64())
			}
			result.Findings = append(result.Findings, f)
		}
		l.begin()
		l.has(l.publish(result, forge.Published{InSummary: 400}).Notes()[0].Body, "no room to remember", "400 findings")
		l.gives(forgetest.Comment{Body: "/empanel dismiss " + result.Findings[0].ID + " Fine."}, "is dismissed")
		l.shows("success")
		l.has(l.State().Notes()[0].Body, "400 findings")
	})
}

func TestARecordThatWasEditedIsNotTakenForNone(t *testing.T) {
	each(t, func(l *lab) {
		l.red()
		l.Set(func(s *forgetest.State) { s.Comments[2].Body = strings.Replace(s.Comments[2].Body, "H4sI", "", 1) })
		_, recallErr := l.Recall(l.Context(), true)
		if _, err := l.Publish(l.Context(), l.result()); !errors.Is(err, forge.ErrRecord) ||
			!errors.Is(recallErr, forge.ErrRecord) {
			l.Error(err, recallErr)
		}
	})
}

func TestEachFindingHasOneFate(t *testing.T) {
	each(t, func(l *lab) {
		result := l.red()
		tallies := func(days int, request forge.Request) map[string]*forge.Tally {
			got, day := map[string]*forge.Tally{}, result.StartedAt.AddDate(0, 0, days)
			l.must(l.For(request).AddTo(l.Context(), got, day, day))
			return got
		}
		later := *result
		later.RunID, later.Findings, later.Fixed = "run 2", result.Findings[1:], result.Findings[:1]
		l.publish(&later, forge.Published{Kept: 1, Closed: 1})
		l.publish(&later, forge.Published{Kept: 1})
		request := l.begin()
		request.Merged = true
		whole := &forge.Tally{Reviews: 2, Tokens: 60, CostUSD: 6, Fixed: 1, Merged: 1}
		want := map[string]*forge.Tally{"": whole, "bugs": whole, "security": {Merged: 1}}
		if diff := cmp.Diff(want, tallies(0, request)); diff != "" || len(tallies(1, request)) > 0 {
			l.Error(diff)
		}
		open := tallies(0, l.begin())[""].Open
		l.gives(forgetest.Comment{Body: "/empanel override Fine."}, "overridden")
		overridden := tallies(0, request)[""].Overridden
		l.gives(forgetest.Comment{Body: "/empanel dismiss aaaaaa2 Fine."}, "dismissed")
		if dismissed := tallies(0, request)[""].Dismissed; open != 1 || overridden != 1 || dismissed != 1 {
			l.Error(open, overridden, dismissed)
		}
	})
}

func TestAFindingWhoseThreadWasPostedIsRememberedThoughTheRequestMoved(t *testing.T) {
	each(t, func(l *lab) {
		l.begin()
		push := sync.OnceFunc(func() { l.Push(map[string]string{"b.go": "b\n"}) })
		l.intercept(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if serve.ServeHTTP(w, r); writes(r) {
				push()
			}
		})
		_, moved := l.Publish(l.Context(), l.result(finding("one", 5)))
		if past, err := l.Recall(l.Context(), true); !errors.Is(moved, forge.ErrMoved) || err != nil || past == nil ||
			strings.Contains(l.State().Notes()[0].Body, "Review complete") {
			l.Error(moved, err, l.State().Notes())
		}
	})
}

func TestAnOverrideWhoseAnswerFailedIsAnsweredAsGiven(t *testing.T) {
	each(t, func(l *lab) {
		l.Set(func(s *forgetest.State) { s.Updated = s.Updated.Add(-time.Hour) })
		l.Say(forgetest.Comment{Author: forgetest.Writer, Body: "/empanel override Fine.", Age: time.Minute})
		l.intercept(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if writes(r) && len(l.State().Statuses) > 0 {
				w.WriteHeader(http.StatusConflict)
			} else {
				serve.ServeHTTP(w, r)
			}
		})
		_, first := l.Obey(l.Context(), rules)
		l.intercept(nil)
		if _, err := l.Obey(l.Context(), rules); first == nil || err != nil {
			l.Fatal(first, err)
		}
		l.has(l.State().Comments[2].Body, "is overridden")
	})
}

func TestTheSummarySaysWhatFailsTheCheckUntilItIsDismissed(t *testing.T) {
	each(t, func(l *lab) {
		l.Client = l.Gating(sdk.High)
		l.red()
		summary := func() string { return l.State().Notes()[0].Body }
		l.has(summary(), "The check fails", "high or worse: 2", "first (`aaaaaa111111`)")
		l.gives(forgetest.Comment{Body: "/empanel dismiss aaaaaa1 A\r\n/empanel dismiss aaaaaa2 B"}, "only one command")
		for range 2 {
			l.gives(forgetest.Comment{Body: "/empanel dismiss aaaaaa1 aaaaaa2 facade1 did that."},
				"aaaaaa111111", "aaaaaa222222")
		}
		l.shows("success")
		l.has(summary(), "Dismissed: ~~`a.go:5` first", "before the dismissals", ": facade1 did that.")
		if strings.Contains(summary(), "check fails") || strings.Count(summary(), "dismissed the finding") != 2 {
			l.Error(summary())
		}
	})
}

func TestADismissalCanBeTakenBack(t *testing.T) {
	each(t, func(l *lab) {
		result := l.red()
		l.gives(forgetest.Comment{Body: "/empanel restore aaaaaa1"}, "was not dismissed")
		l.gives(forgetest.Comment{Body: "/empanel dismiss aaaaaa1 Fine."}, "is dismissed")
		orders := l.gives(forgetest.Comment{Body: "/empanel restore", ReplyTo: 1})
		if len(orders) != 1 || orders[0].Verb != "review" {
			l.Fatal(orders)
		}
		l.gives(forgetest.Comment{Body: "/empanel dismiss aaaaaa2 Fine."}, "left to the next complete review")
		if thread := l.publish(result, forge.Published{Kept: 1}).Comments[0]; strings.Contains(thread.Body,
			"Dismissed") {
			l.Error(thread)
		}
		l.must(l.SetStatus(l.Context(), result, sdk.High))
		l.shows("failure", "1 finding")
	})
}

func TestAnOverrideThatHasEndedDoesNotComeBack(t *testing.T) {
	each(t, func(l *lab) {
		result := l.red()
		l.gives(forgetest.Comment{Body: "/empanel override Fine."}, "is overridden")
		for _, target := range []string{"release", "main"} {
			l.Set(func(s *forgetest.State) { s.Target = target })
			l.begin()
		}
		l.must(l.SetStatus(l.Context(), result, sdk.High))
		l.shows("failure")
		l.has(l.State().Notes()[0].Body, "has since ended")
	})
}
