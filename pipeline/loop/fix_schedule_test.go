package loop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

// The test ends one fixer at a time, and looks at the window whenever all else has come to rest.
func TestFixScheduling(t *testing.T) {
	const width = 5
	var filled, skips int
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			findings := make([]Finding, 1+random.IntN(25))
			for i := range findings {
				f := &findings[i]
				f.ID, f.Path = fmt.Sprint(i), fmt.Sprint("file", random.IntN(40))
				for random.IntN(5) == 0 {
					f.RelatedFiles = append(f.RelatedFiles, fmt.Sprint("file", random.IntN(40)))
				}
				for random.IntN(3) == 0 {
					f.DependsOn = append(f.DependsOn, fmt.Sprint(random.IntN(len(findings))))
				}
			}
			groups := group(findings)
			var mu sync.Mutex
			running, ended := map[string]chan bool{}, map[string]bool{}
			done := make(chan []Group, 1)
			go func() {
				done <- runGroups(groups, width, func(g Group) bool {
					end := make(chan bool)
					mu.Lock()
					if _, again := ended[g.ID]; again || running[g.ID] != nil {
						t.Errorf("seed %d: %s ran twice", seed, g.ID)
					}
					running[g.ID] = end
					mu.Unlock()
					return <-end
				})
			}()
			for synctest.Wait(); ; synctest.Wait() {
				var busy, files []string
				var passedOver string
				for _, g := range groups {
					_, over := ended[g.ID]
					ready := !slices.ContainsFunc(g.After, func(id string) bool { return !ended[id] })
					if running[g.ID] != nil {
						inUse := func(file string) bool { return slices.Contains(files, file) }
						if !ready || slices.ContainsFunc(g.Files, inUse) {
							t.Errorf("seed %d: %s runs before its turn, or on another's file", seed, g.ID)
						}
						busy, files = append(busy, g.ID), append(files, g.Files...)
					} else if ready && !over {
						passedOver = g.ID
					}
				}
				if len(busy) > width || len(busy) < width && passedOver != "" {
					t.Errorf("seed %d: %q run while %q is ready", seed, busy, passedOver)
				}
				if len(busy) == width {
					filled++
				} else if len(busy) == 0 {
					break
				}
				id := busy[random.IntN(len(busy))]
				end, ok := running[id], random.IntN(6) > 0
				delete(running, id)
				ended[id] = ok
				end <- ok
			}
			skipped := <-done
			if skips += len(skipped); len(skipped)+len(ended) != len(groups) {
				t.Errorf("seed %d: of %d groups, %d ran and %d were skipped",
					seed, len(groups), len(ended), len(skipped))
			}
		})
	}
	if filled == 0 || skips == 0 {
		t.Errorf("the cases filled the window %d times and skipped %d groups, so they show too little", filled, skips)
	}
}

func TestFixSchedulingKeepsOrder(t *testing.T) {
	var order []string
	runGroups([]Group{{ID: "a"}, {ID: "b", After: []string{"a"}}, {ID: "c"}, {ID: "d"}}, 1, func(g Group) bool {
		order = append(order, g.ID)
		return true
	})
	if !slices.Equal(order, []string{"a", "b", "c", "d"}) {
		t.Errorf("order: %q", order)
	}
}
