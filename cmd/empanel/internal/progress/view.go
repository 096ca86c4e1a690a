// Package progress shows a run as it goes, from its events alone.
package progress

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
)

// Show returns a consumer of events for one run after another. On a terminal it keeps a live
// view, unless plain is set; elsewhere it writes lines, and a heartbeat while nothing happens.
func Show(file *os.File, plain bool) func(pipeline.Event) {
	v := &view{out: file}
	if fd := int(file.Fd()); !plain && term.IsTerminal(fd) && os.Getenv("TERM") != "dumb" {
		v.screen = func() screen {
			width, height, err := term.GetSize(fd)
			if err != nil || width == 0 {
				width, height = 80, 24
			}
			return screen{width, height, os.Getenv("NO_COLOR") == ""}
		}
	}
	return v.event
}

// Plain is [Show] for a reader that is no terminal. Each write is one line.
func Plain(out io.Writer) func(pipeline.Event) { return (&view{out: out}).event }

const (
	frame = 100 * time.Millisecond
	// heartbeat keeps a CI runner from ending a job that has gone quiet.
	heartbeat = 30 * time.Second
)

type view struct {
	out io.Writer
	// screen is nil for plain lines.
	screen func() screen

	mu sync.Mutex
	// board and timer are set during a run.
	board *board
	timer *time.Timer
	drawn int
	// noted holds the notes of earlier runs, since each review of a loop has the same.
	noted []string
}

func (v *view) event(e pipeline.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.screen == nil || v.board == nil {
		for _, line := range append(v.newNotes(e), lines(e)...) {
			fmt.Fprintln(v.out, report.Line(line))
			if v.board != nil {
				v.timer.Reset(heartbeat)
			}
		}
	}
	if e.Event == pipeline.RunStart && e.Plan.Status != pipeline.Empty {
		v.board, v.drawn = newBoard(e), 0
		v.timer = time.AfterFunc(v.interval(), v.tick)
	}
	if v.board == nil {
		return
	}
	if v.board.apply(e); v.board.over {
		if v.timer.Stop(); v.screen != nil {
			v.redraw()
			fmt.Fprintln(v.out)
		}
		v.board = nil
	}
}

func (v *view) newNotes(e pipeline.Event) (notes []string) {
	if e.Event != pipeline.RunStart || e.Plan.Status == pipeline.Empty {
		return nil
	}
	for _, note := range e.Plan.Notes {
		if !slices.Contains(v.noted, note) {
			notes = append(notes, note)
		}
	}
	v.noted = append(v.noted, notes...)
	return notes
}

func (v *view) interval() time.Duration {
	if v.screen == nil {
		return heartbeat
	}
	return frame
}

func (v *view) tick() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.board == nil {
		return
	}
	defer v.timer.Reset(v.interval())
	if v.screen != nil {
		v.redraw()
		return
	}
	var busy []string
	for _, s := range v.board.stages {
		for _, r := range s.rows {
			if r.state == running {
				busy = append(busy, r.label+" ("+r.action+")")
			}
		}
	}
	fmt.Fprintf(v.out, "  after %s, waiting for %s\n",
		time.Since(v.board.began).Round(time.Second), report.Line(strings.Join(busy, ", ")))
}

// redraw writes over the last frame. It never hides the cursor or takes the keyboard, so a kill
// leaves the terminal as it was.
func (v *view) redraw() {
	text := "\r"
	if v.drawn > 0 {
		text += fmt.Sprintf("\x1b[%dA", v.drawn)
	}
	lines := v.board.draw(v.screen(), time.Now())
	v.drawn = len(lines)
	_, _ = io.WriteString(v.out, text+strings.Join(lines, "\x1b[K\n")+"\x1b[K\n\x1b[J")
}
