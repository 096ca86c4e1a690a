package proc

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"os/exec"
	"strings"
	"sync"
)

// MaxLine is the longest line that [Lines] reads.
const MaxLine = 64 << 20

// ErrLongLine is the error for a line longer than [MaxLine].
var ErrLongLine = errors.New("the agent wrote a line of more than 64 MiB")

// Lines yields each line of r without its line end. A line is valid until the next is read. Only
// LF ends a line, since agents write U+2028 raw inside JSON. An error comes last, with no line.
func Lines(r io.Reader) iter.Seq2[[]byte, error] {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 64<<10), MaxLine+1)
	return func(yield func([]byte, error) bool) {
		for scanner.Scan() {
			if !yield(scanner.Bytes(), nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(nil, ErrLongLine)
		} else if err != nil {
			yield(nil, err)
		}
	}
}

// Killed reports whether an error from [Process.Wait] tells of death by a signal. That includes
// the exit codes above 128 with which shells and Node pass a signal on.
func Killed(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && (exit.ExitCode() < 0 || exit.ExitCode() > 128 && exit.ExitCode() < 160)
}

const tailSize = 8 << 10

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = t.text[max(0, len(t.text)-tailSize):]
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(t.text), ""))
}
