package loop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// The groups must be exactly the sets of findings that reach each other, worked out here the slow way.
func TestGroupsAreAsSmallAsFilesAndCyclesAllow(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		open := make([]Finding, 1+random.IntN(12))
		for i := range open {
			f := &open[i]
			f.ID, f.Path = fmt.Sprint(i), fmt.Sprint("file", random.IntN(20))
			for range random.IntN(3) / 2 {
				f.RelatedFiles = append(f.RelatedFiles, fmt.Sprint("file", random.IntN(20)))
			}
			for range random.IntN(3) {
				f.DependsOn = append(f.DependsOn, fmt.Sprint(random.IntN(15)))
			}
		}
		var reach [12][12]bool
		for i, a := range open {
			for j, b := range open {
				reach[i][j] = slices.Contains(a.DependsOn, b.ID) ||
					slices.ContainsFunc(a.files(), func(file string) bool { return slices.Contains(b.files(), file) })
			}
		}
		for k := range open {
			for i := range open {
				for j := range open {
					reach[i][j] = reach[i][j] || reach[i][k] && reach[k][j]
				}
			}
		}
		groups := group(open)
		of := func(f Finding) int {
			return slices.IndexFunc(groups, func(g Group) bool { return slices.Contains(g.FindingIDs, f.ID) })
		}
		for i, a := range open {
			own := groups[of(a)]
			for _, file := range a.files() {
				if !slices.Contains(own.Files, file) {
					t.Fatalf("seed %d: %s lacks %s", seed, own.ID, file)
				}
			}
			for j, b := range open {
				if (of(a) == of(b)) != (reach[i][j] && reach[j][i]) {
					t.Fatalf("seed %d: findings %d and %d are grouped wrongly: %+v", seed, i, j, groups)
				}
				waits := slices.Contains(own.After, groups[of(b)].ID)
				if waits && (of(b) >= of(a) || !reach[i][j]) ||
					!waits && of(a) != of(b) && slices.Contains(a.DependsOn, b.ID) {
					t.Fatalf("seed %d: findings %d and %d are ordered wrongly: %+v", seed, i, j, groups)
				}
			}
		}
	}
}
