// Package lazy puts off work that every plugin process would otherwise pay for at its start.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles the pattern when it is first used.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
