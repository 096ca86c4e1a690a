//go:build bench && linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// medians runs the benchmark's loop and reports the median of each figure.
func medians(b *testing.B, run func() map[string]float64) {
	all := map[string][]float64{}
	for b.Loop() {
		for unit, value := range run() {
			all[unit] = append(all[unit], value)
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range all {
		b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], unit)
	}
}

func (m measure) figures() map[string]float64 {
	return map[string]float64{"s": m.wall.Seconds(), "calls": float64(m.calls),
		"KB-sent": m.sentKB, "host-CPU-s": m.hostCPU.Seconds(), "host-MiB": m.hostMiB}
}

func BenchmarkReview(b *testing.B) {
	for _, c := range []struct {
		executor    string
		files, size int
		latency     time.Duration
	}{{"api", 10, 1100, time.Second}, {"api", 200, 4500, time.Second},
		{"api", 2000, 4500, time.Second}, {"pi", 10, 1100, 5 * time.Second}} {
		b.Run(fmt.Sprint(c.executor, "/", c.files), func(b *testing.B) {
			l := newLab(b, c.executor, "chat", c.latency)
			l.generate(c.files, c.size)
			medians(b, func() map[string]float64 {
				must(0, os.RemoveAll(filepath.Join(l.dir, ".local")))
				return l.review().figures()
			})
		})
	}
}

// BenchmarkHistory reviews real changes, from this project's own history. It needs a clone that is not shallow.
func BenchmarkHistory(b *testing.B) {
	const release = "9cc82d04c4cb21cf13be18fc4d923aefc55bef79"
	for _, c := range []struct{ name, base, head string }{
		{"10", "d7f458a~", "d7f458a"}, {"217", release + "~24", release},
	} {
		b.Run(c.name, func(b *testing.B) {
			l := newLab(b, "api", "chat", time.Second)
			l.git("fetch", "-q", must(filepath.Abs("../../..")), "HEAD")
			l.git("switch", "-q", "--detach", c.head)
			medians(b, func() map[string]float64 {
				must(0, os.RemoveAll(filepath.Join(l.dir, ".local")))
				return l.review("--base", c.base).figures()
			})
		})
	}
}

func BenchmarkUnchangedRerun(b *testing.B) {
	l := newLab(b, "api", "chat", 0)
	l.generate(10, 1100)
	l.review()
	medians(b, func() map[string]float64 { return l.review().figures() })
}

func BenchmarkLargeRepository(b *testing.B) {
	l := newLab(b, "api", "chat", 0)
	l.generate(50000, 200)
	l.commit()
	l.write("README.md", "Edited.\n")
	first, edits := l.review(), 0
	medians(b, func() map[string]float64 {
		edits++
		l.write("README.md", fmt.Sprintln("Edit", edits))
		l.git("status") // This one refreshes the index, as a user's shell prompt would.
		start := time.Now()
		l.git("status")
		status := time.Since(start)
		m := l.review()
		return map[string]float64{"first-run-s": first.toFirstCall.Seconds(),
			"git-status-s": status.Seconds(), "first-call-s": m.toFirstCall.Seconds()}
	})
}

func BenchmarkCommonPrefix(b *testing.B) {
	l := newLab(b, "api", "chat", 0)
	l.generate(10, 4000)
	medians(b, func() map[string]float64 {
		l.review()
		requests := l.model.Requests("review", "")
		prefix, longest := requests[0].Text(), 0
		for _, r := range requests {
			text := r.Text()
			for longest = max(longest, len(text)); !strings.HasPrefix(text, prefix); {
				prefix = prefix[:len(prefix)-1]
			}
		}
		return map[string]float64{"%-common": 100 * float64(len(prefix)) / float64(longest)}
	})
}

// BenchmarkBill reports what the input of a review costs, in units of its largest prompt.
func BenchmarkBill(b *testing.B) {
	for _, executor := range []string{"api", "pi"} {
		for _, protocol := range []string{"messages", "responses"} {
			b.Run(executor+"/"+protocol, func(b *testing.B) {
				medians(b, func() map[string]float64 {
					l := newLab(b, executor, protocol, time.Second) // Each run starts with an empty cache.
					l.generate(20, 4000)
					m := l.review()
					billed, largest := l.model.Bill()
					return map[string]float64{"prompts-billed": billed / largest, "calls": float64(m.calls)}
				})
			})
		}
	}
}
