package codex

import (
	"regexp"
	"strings"
	"sync"
)

// logFilter has Codex log its use of the context after each reply. No event tells of a compaction.
const logFilter = "RUST_LOG=error,codex_core::session::turn=trace"

var (
	logged  = regexp.MustCompile(`^\S+Z +(TRACE|DEBUG|INFO|WARN) `)
	overrun = regexp.MustCompile(`\btoken_limit_reached=true .*\bneeds_follow_up=true`)
)

// log takes in standard error, and keeps the end of what is not there by logFilter's doing.
type log struct {
	mu         sync.Mutex
	kept, line string
	compacted  bool
}

func (l *log) Write(b []byte) (int, error) {
	const limit = 8 << 10
	l.mu.Lock()
	defer l.mu.Unlock()
	for piece := range strings.Lines(string(b)) {
		l.line += piece[:min(len(piece), limit-len(l.line))]
		if !strings.HasSuffix(piece, "\n") {
			break
		}
		if logged.MatchString(l.line) {
			l.compacted = l.compacted || overrun.MatchString(l.line)
		} else {
			l.kept += l.line
			l.kept = l.kept[max(0, len(l.kept)-limit):]
		}
		l.line = ""
	}
	return len(b), nil
}

func (l *log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(l.kept+l.line, ""))
}
