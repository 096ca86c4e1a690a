//go:build cluster && unix

package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

var (
	benchReviews = flag.Int("reviews", 200, "the benchmark's pull requests")
	benchSlots   = flag.Int("slots", 2, "the unit slots of each of the benchmark's workers")
)

// BenchmarkWorkers reviews the same number of pull requests with one worker and with two.
func BenchmarkWorkers(b *testing.B) {
	var rate [3]float64
	for _, workers := range []int{1, 2} {
		b.Run(fmt.Sprint(workers), func(b *testing.B) { rate[workers] = throughput(b, workers) })
	}
	if ratio := rate[2] / rate[1]; rate[1] > 0 && rate[2] > 0 {
		if fmt.Printf("two workers reach %.2f times the throughput of one\n", ratio); ratio < 1.7 {
			b.Error("that is below 1.7")
		}
	}
}

// manyPulls stands in for the API of a GitHub with many pull requests, and counts what is posted.
type manyPulls struct {
	base  string
	heads []string

	mu       sync.Mutex
	notes    map[string]int
	verdicts map[string]int
	requests int
}

func (m *manyPulls) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests++
	body, _ := io.ReadAll(r.Body)
	switch path := strings.Split(strings.TrimPrefix(r.URL.Path, "/api/v3/repos/acme/shop/"), "/"); {
	case r.URL.Path == "/api/v3/user":
		fmt.Fprint(w, `{"login":"bot"}`)
	case r.Method == http.MethodPost:
		if path[0] == "issues" {
			m.notes[path[1]]++
		} else if path[0] == "statuses" && !strings.Contains(string(body), `"pending"`) {
			m.verdicts[path[1]]++
		}
		fmt.Fprint(w, "{}")
	case path[0] == "branches":
		fmt.Fprintf(w, `{"commit":{"sha":%q}}`, m.base)
	case len(path) == 2:
		fmt.Fprintf(w, `{"state":"open","base":{"sha":%q,"ref":"main"},"head":{"sha":%q}}`, m.base,
			m.heads[must(strconv.Atoi(path[1]))-1])
	default:
		fmt.Fprint(w, "[]") // No comment is listed, so a second publication would post again.
	}
}

func (m *manyPulls) ended() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.verdicts)
}

// ticks returns the machine's idle and total processor time. Both are 0 except on Linux.
func ticks() (idle, total float64) {
	stat, _ := os.ReadFile("/proc/stat")
	line, _, _ := strings.Cut(string(stat), "\n")
	for i, field := range strings.Fields(line) {
		n, _ := strconv.ParseFloat(field, 64)
		if total += n; i == 4 || i == 5 {
			idle += n
		}
	}
	return idle, total
}

func throughput(b *testing.B, workers int) float64 {
	model := mockmodel.Start(b, func(r mockmodel.Request) mockmodel.Reply {
		reply := mockmodel.Agree(r)
		if r.Task.Kind == "review" {
			reply = mockmodel.Review(r, sdk.Finding{Path: "shop.py", Line: 1, Evidence: "total",
				Title: "The total is wrong", Body: "Scripted.", Severity: sdk.Medium, Confidence: 90})
		}
		reply.Delay = time.Second
		return reply
	})
	github := forgetest.Start(b, "github", map[string]string{"README": "A shop.\n"})
	forge := &manyPulls{base: github.Clone(b).Git("rev-parse", "HEAD"), notes: map[string]int{},
		verdicts: map[string]int{}}
	for i := range *benchReviews {
		forge.heads = append(forge.heads, github.Push(map[string]string{"shop.py": fmt.Sprintln("total =", i)}))
	}
	github.Set(func(s *forgetest.State) {
		s.Intercept = func(w http.ResponseWriter, r *http.Request, _ http.Handler) { forge.ServeHTTP(w, r) }
	})
	l := newLab(b, fmt.Sprintf("{kind: github, api: %s, repos: [acme/shop]}", github.API), forgetest.Token, model.URL,
		"extends: quick")
	var nodes []*node
	for i := range workers {
		nodes = append(nodes, l.worker(fmt.Sprint(i), *benchSlots))
	}

	idle, total := ticks()
	b.ResetTimer()
	for i, head := range forge.heads {
		if answer := l.deliver("opened", forgetest.Project, i+1, head); answer != "accepted" {
			b.Fatal("a delivery was", answer)
		}
	}
	for n := range forge.heads {
		l.await("the next review", func() bool { return forge.ended() > n })
	}
	b.StopTimer()
	rate := float64(len(forge.heads)) / b.Elapsed().Seconds()
	b.ReportMetric(rate, "reviews/s")
	if idleNow, totalNow := ticks(); totalNow > total {
		b.ReportMetric(100*(idleNow-idle)/(totalNow-total), "%idle")
	}
	for _, n := range nodes {
		b.ReportMetric(n.metric("process_resident_memory_bytes")/1e6, "worker-MB")
	}
	forge.mu.Lock()
	defer forge.mu.Unlock()
	b.ReportMetric(float64(forge.requests)/float64(len(forge.heads)), "requests/review")
	for i, head := range forge.heads {
		if notes, verdicts := forge.notes[fmt.Sprint(i+1)], forge.verdicts[head]; notes != 1 || verdicts != 1 {
			b.Errorf("pull request %d got %d summaries and %d verdicts", i+1, notes, verdicts)
		}
	}
	if calls := len(model.Requests("", "")); calls != 3*len(forge.heads) {
		b.Errorf("%d calls were made, and not three for each review", calls)
	}
	return rate
}
