package sandbox

import (
	"fmt"
	"strings"
)

// kept is how much of the start of a run's output is kept, and how much of its end.
const kept = 512 << 10

// output keeps the start and the end of what is written, and calls full once there is more than limit.
type output struct {
	limit int64
	full  func()

	start, end []byte
	total      int64
}

func (o *output) Write(data []byte) (int, error) {
	n := min(len(data), kept-len(o.start))
	o.start = append(o.start, data[:n]...)
	if o.end = append(o.end, data[n:]...); len(o.end) > 2*kept {
		o.end = o.end[:copy(o.end, o.end[len(o.end)-kept:])]
	}
	if o.total += int64(len(data)); o.total > o.limit {
		o.full()
	}
	return len(data), nil
}

func (o *output) String() string {
	end, gap := o.end[max(0, len(o.end)-kept):], ""
	if left := o.total - int64(len(o.start)+len(end)); left > 0 {
		gap = fmt.Sprintf("\n[%d bytes left out]\n", left)
	}
	return strings.ToValidUTF8(string(o.start)+gap+string(end), "\uFFFD")
}

// A stop is the cause with which a limit ends a run's context.
type stop string

func (s stop) Error() string { return string(s) }
