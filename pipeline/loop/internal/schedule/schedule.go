// Package schedule runs tasks that wait for each other in a sliding window.
package schedule

import "slices"

type progress int

const (
	waiting progress = iota
	running
	succeeded
	failed
)

// Run runs task i once all tasks in after[i] have succeeded, at most width at once and the lowest
// number first. It returns those that never ran, since one that they wait for did not succeed.
func Run(after [][]int, width int, run func(task int) (ok bool)) (skipped []int) {
	type end struct {
		task int
		ok   bool
	}
	tasks, ends := make([]progress, len(after)), make(chan end)
	unmet := func(task int) bool { return tasks[task] != succeeded }
	for busy := 0; ; busy-- {
		for i := range tasks {
			if busy < width && tasks[i] == waiting && !slices.ContainsFunc(after[i], unmet) {
				tasks[i] = running
				busy++
				go func() { ends <- end{i, run(i)} }()
			}
		}
		if busy == 0 {
			break
		}
		e := <-ends
		if tasks[e.task] = failed; e.ok {
			tasks[e.task] = succeeded
		}
	}
	for i, task := range tasks {
		if task == waiting {
			skipped = append(skipped, i)
		}
	}
	return skipped
}
