package finding

import (
	"slices"
	"strings"
	"unicode"

	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

// Same reports whether two findings, perhaps of different runs, are one. A validator's word that they
// are is kept in Merged. Without it, those on one line of code are one if they share most of their words.
func (f Finding) Same(other Finding) bool {
	if f.ID == other.ID || slices.Contains(f.Merged, other.ID) || slices.Contains(other.Merged, f.ID) {
		return true
	}
	// Equal titles with different ids are twins on two lines that read alike.
	ours, theirs := titleKey(f.Title), titleKey(other.Title)
	if f.Place != other.Place || ours == theirs {
		return false
	}
	a, b := union(strings.Fields(ours)), union(strings.Fields(theirs))
	return 2*(len(a)+len(b)-len(union(a, b))) > max(len(a), len(b))
}

// Identify gives each finding that repeats an earlier one that one's id, and each id to one finding at
// most. The surest signs are used first, so that a finding cannot take the id of one that reads like it.
func Identify(findings, earlier []Finding) []Finding {
	findings = slices.Clone(findings)
	named, taken := map[int]bool{}, map[string]bool{}
	for _, same := range []func(f, e Finding) bool{
		func(f, e Finding) bool { return f.ID == e.ID },
		func(f, e Finding) bool { return slices.Contains(f.Merged, e.ID) },
		Finding.Same,
		// An edit to its line changes a finding's id. If an open one's line is still there, this is its twin.
		func(f, e Finding) bool {
			return f.Path == e.Path && titleKey(f.Title) == titleKey(e.Title) &&
				(e.State != Open || !e.Anchored || f.Line == e.Line)
		},
	} {
		for i := range findings {
			for _, e := range earlier {
				if !named[i] && !taken[e.ID] && same(findings[i], e) {
					findings[i].Rename(e.ID)
					named[i], taken[e.ID] = true, true
				}
			}
		}
	}
	return findings
}

// Rename keeps the finding's own id among those that it answers to.
func (f *Finding) Rename(id string) {
	if f.ID != id {
		f.Merged = slices.DeleteFunc(union(f.Merged, []string{f.ID}), func(other string) bool { return other == id })
		f.ID = id
	}
}

// Holds reports whether the earlier finding is this one, or was merged into it.
func (f Finding) Holds(earlier Finding) bool {
	return f.ID == earlier.ID || slices.Contains(f.Merged, earlier.ID)
}

func placeOf(path, code string) string { return store.Digest(path, squeeze(code))[:12] }

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// titleKey is the same for titles that differ only in case, spacing, quotes or a full stop.
func titleKey(title string) string {
	return strings.TrimRight(squeeze(strings.Map(func(r rune) rune {
		if strings.ContainsRune("`'\"", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, title)), ".")
}
