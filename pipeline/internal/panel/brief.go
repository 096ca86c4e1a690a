package panel

import "github.com/empanel-dev/empanel/pipeline/internal/lazy"

var instanceHeading = lazy.Regexp(`(?mi)^## Instance \d+[ \t]*(?:\r?\n)+`)

// briefOf gives instance n of count the start of a reviewer's prompt and its share of the parts that
// are headed "## Instance N". They are dealt out in turn, so that each part is read and each instance has one.
func briefOf(prompt string, n, count int) string {
	parts := instanceHeading().Split(prompt, -1)
	brief, parts := parts[0], parts[1:]
	for i, part := range parts {
		if i%count == n%len(parts) {
			brief += part
		}
	}
	return brief
}
