//go:build cluster && unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/review"
	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// shops is a lab with a stand-in for a GitHub of many repositories, which all have the same commits.
type shops struct {
	*lab
	github *forgetest.Server
	model  *mockmodel.Server
	base   string

	mu sync.Mutex
	// heads is by the pull request's number, and statuses has the latest for each head.
	heads    map[string]string
	statuses map[string]struct{ State, Description string }
}

func newShops(t *testing.T, daily, config string, script mockmodel.Script) *shops {
	t.Parallel()
	s := &shops{github: forgetest.Start(t, "github", map[string]string{"README": "A shop.\n"}),
		model: mockmodel.Start(t, script), heads: map[string]string{},
		statuses: map[string]struct{ State, Description string }{}}
	s.base = s.github.Clone(t).Git("rev-parse", "HEAD")
	mux := http.NewServeMux()
	mux.HandleFunc("/api/", s.api)
	mux.HandleFunc("/acme/{repo}/{rest...}", func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = "/" + forgetest.Project + ".git/" + r.PathValue("rest")
		httputil.NewSingleHostReverseProxy(must(url.Parse(s.github.URL))).ServeHTTP(w, r)
	})
	front := httptest.NewServer(mux)
	t.Cleanup(front.Close)
	s.lab = newLab(t, fmt.Sprintf("{kind: github, api: %s/api/v3, repos: [acme/*]}\ndaily: %s", front.URL, daily),
		forgetest.Token, s.model.URL, config)
	return s
}

func (s *shops) api(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch kind, id := path.Base(path.Dir(r.URL.Path)), path.Base(r.URL.Path); {
	case id == "user":
		fmt.Fprint(w, `{"login":"bot"}`)
	case r.Method != http.MethodGet:
		if status := s.statuses[id]; kind == "statuses" && json.NewDecoder(r.Body).Decode(&status) == nil {
			s.statuses[id] = status
		}
		fmt.Fprint(w, "{}")
	case kind == "pulls":
		fmt.Fprintf(w, `{"state":"open","base":{"sha":%q},"head":{"sha":%q}}`, s.base, s.heads[id])
	default:
		fmt.Fprint(w, "[]")
	}
}

// push gives a pull request a new head, whose prompts hold the mark.
func (s *shops) push(repo string, number int, mark string) {
	head := s.github.Push(map[string]string{"shop.py": fmt.Sprintf("total = %d # %s\n", number, mark)})
	s.mu.Lock()
	s.heads[fmt.Sprint(number)] = head
	s.mu.Unlock()
	s.deliver("synchronize", "acme/"+repo, number, head)
}

func (s *shops) status(number int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprint(s.statuses[s.heads[fmt.Sprint(number)]])
}

// count is how many of the pull requests from 1 to last have the text in their status.
func (s *shops) count(last int, text string) (n int) {
	for i := range last {
		if strings.Contains(s.status(i+1), text) {
			n++
		}
	}
	return n
}

// costing is a scripted answer with no finding, which the mock bills at about that many tokens over its prompt.
func costing(r mockmodel.Request, tokens int) mockmodel.Reply {
	reply := mockmodel.Agree(r)
	reply.Text += strings.Repeat("    ", tokens)
	return reply
}

func reads(tokens int) mockmodel.Reply {
	return mockmodel.Reply{Text: strings.Repeat("    ", tokens), Delay: 500 * time.Millisecond,
		Tools: []mockmodel.ToolCall{{Name: "read", Args: map[string]any{"path": "shop.py"}}}}
}

func TestUnitsDrawOnOneBudget(t *testing.T) {
	const budget = 100_000
	var stuck atomic.Bool
	s := newShops(t, "{}", fmt.Sprintf("stages: [{kind: review}]\nbudget: {max_tokens: %d}", budget),
		func(r mockmodel.Request) mockmodel.Reply {
			switch text, hungry := r.Text(), r.Task.Label == "security-review"; {
			case strings.Contains(text, "# hungry") && hungry:
				return costing(r, 70_000)
			case strings.Contains(text, "# endless"):
				return reads(5000)
			case strings.Contains(text, "# lost") && hungry && !stuck.Load():
				if !strings.Contains(string(r.Body), `"tool_call_id"`) {
					return reads(20_000)
				}
				stuck.Store(true)
				return mockmodel.Reply{End: mockmodel.Hang}
			}
			return mockmodel.Agree(r)
		})
	workers := map[string]*node{"a": s.worker("a", 2), "b": s.worker("b", 2)}

	s.push("shop", 1, "hungry")
	result := s.result("acme/shop", 1)
	equal(t, []any{result.Status, len(s.model.Requests("", "")), result.Usage.Tokens() > budget*7/10},
		[]any{pipeline.Complete, 5, true})

	s.push("shop", 2, "endless")
	result = s.result("acme/shop", 2)
	turn := 0
	for _, r := range s.model.Requests("", "") {
		turn = max(turn, len(r.Body)/4+5000)
	}
	t.Logf("four endless reviewers used %d of %d tokens, in turns of up to %d", result.Usage.Tokens(), budget, turn)
	over := result.Usage.Tokens() - budget
	equal(t, []any{result.Failures[0].StopReason, over > 0, over < 4*turn},
		[]any{pipeline.StopBudget, true, true})

	s.push("shop", 3, "lost")
	s.await("a second turn", stuck.Load)
	s.await("the pool to hear of the first", func() bool {
		text, _ := payloads(t, s.history(review.Pull{Forge: "lab", Repo: "acme/shop", Number: 3}.String(), ""))
		return strings.Contains(text, `"output":20000`)
	})
	calls := s.model.Requests("review", "security-review")
	key := calls[len(calls)-1].Header.Get("Authorization")
	must(0, workers[strings.TrimPrefix(key, "Bearer dummy-key-")].Process.Kill())
	result = s.result("acme/shop", 3)
	equal(t, []any{result.Status, result.Usage.Output / 20_000}, []any{pipeline.Complete, 1})
}

func TestAUnitThatWaitsInTheOnlySlotGetsWhatALostWorkerHeld(t *testing.T) {
	var calls atomic.Int32
	// The price makes one call's estimate, but not two, fit the budget. The scripted answers cost far less.
	s := newShops(t, "{}", "stages: [{kind: review}]\nprice: {input: 0.001, output: 1000}\nbudget: {max_usd: 0.9}",
		func(r mockmodel.Request) mockmodel.Reply {
			if calls.Add(1) == 1 {
				return mockmodel.Reply{End: mockmodel.Hang}
			}
			return mockmodel.Agree(r)
		})
	first := s.worker("a", 1)
	s.push("shop", 1, "")
	s.await("the first call", func() bool { return calls.Load() == 1 })
	second := s.worker("b", 1)
	s.await("a unit that waits", func() bool { return second.metric("empanel_units_running") == 1 })
	must(0, first.Process.Kill())
	equal(t, []any{s.result("acme/shop", 1).Status, calls.Load()}, []any{pipeline.Complete, int32(6)})
}

const oneCall = "extends: quick\nstages: [{kind: review}]\n"

func TestTheDailyCapsHoldForABurstAndOverARestart(t *testing.T) {
	// A review spends a little over 60,000, so a repository has room for three and the server for four.
	s := newShops(t, "{max_tokens: 320000, per_repo: {max_tokens: 260000}}", oneCall+"budget: {max_tokens: 100000}",
		func(r mockmodel.Request) mockmodel.Reply {
			if strings.Contains(r.Text(), "# superseded") {
				return mockmodel.Reply{End: mockmodel.Hang}
			}
			return costing(r, 60_000)
		})
	first, second := s.worker("a", 2), s.worker("b", 2)
	s.push("shop", 1, "superseded")
	s.await("the first call", func() bool { return len(s.model.Requests("", "")) == 1 })
	for i := range 8 {
		s.push("shop", i+1, "")
	}
	s.await("the burst", func() bool { return s.count(8, "success")+s.count(8, "daily cap") == 8 })
	equal(t, []int{s.count(8, "success"), s.count(8, "This repository"), len(s.model.Requests("", ""))}, []int{3, 5, 4})

	for _, worker := range []*node{first, second} {
		must(0, worker.Process.Signal(syscall.SIGTERM))
		must(0, worker.Wait())
	}
	s.worker("c", 2)
	s.push("other", 9, "")
	s.push("other", 10, "")
	s.await("another repository", func() bool { return s.count(10, "success")+s.count(10, "daily cap") == 10 })
	equal(t, []int{s.count(10, "success"), s.count(10, "The review server")}, []int{4, 1})
	s.keep("day", "daily:"+time.Now().UTC().Format(time.DateOnly), "")
}

func TestABusyRepositoryDoesNotStarveAnother(t *testing.T) {
	const backlog = 50
	queued := make(chan struct{})
	release := sync.OnceFunc(func() { close(queued) })
	defer release()
	s := newShops(t, "{}", oneCall, func(r mockmodel.Request) mockmodel.Reply {
		<-queued
		return mockmodel.Agree(r)
	})
	s.worker("a", 1)
	s.worker("b", 1)
	waits := func(repo string, number int) {
		s.await("a review to queue", func() bool {
			id := review.Pull{Forge: "lab", Repo: "acme/" + repo, Number: number}.String()
			described, err := s.client.DescribeWorkflow(t.Context(), id, "")
			if err != nil {
				return false
			}
			pending := described.RawResponse.PendingActivities
			return len(pending) == 1 && slices.Contains([]string{"Start", "Unit"}, pending[0].ActivityType.Name)
		})
	}
	for i := range backlog {
		s.push("busy", i+1, "")
	}
	for i := range backlog {
		waits("busy", i+1)
	}
	s.push("quiet", backlog+1, "quiet")
	waits("quiet", backlog+1)
	release()
	s.await("the quiet repository's review", func() bool { return strings.Contains(s.status(backlog+1), "success") })
	place := slices.IndexFunc(s.model.Requests("", ""), func(r mockmodel.Request) bool {
		return strings.Contains(r.Text(), "# quiet")
	})
	if t.Logf("it came after %d of the other's %d", place, backlog); place > 10 {
		t.Error("that is not its turn")
	}
}
