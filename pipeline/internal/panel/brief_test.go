package panel

import (
	"slices"
	"testing"
)

func TestInstancesShareThePartsOfABrief(t *testing.T) {
	const parted = "All.\n## Instance 1\n\nA\n## instance 2\r\nB\n"
	for _, c := range []struct {
		prompt string
		want   []string
	}{
		{"", []string{"", ""}},
		{"Check each ## Instance 1\n", []string{"Check each ## Instance 1\n", "Check each ## Instance 1\n"}},
		{parted, []string{"All.\nA\nB\n"}},
		{parted, []string{"All.\nA\n", "All.\nB\n"}},
		{parted, []string{"All.\nA\n", "All.\nB\n", "All.\nA\n"}},
		{parted + "## Instance 3\nC", []string{"All.\nA\nC", "All.\nB\n"}},
	} {
		var got []string
		for n := range c.want {
			got = append(got, briefOf(c.prompt, n, len(c.want)))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q gives %q, want %q", c.prompt, got, c.want)
		}
	}
}
