//go:build linux

package soak

import (
	"math/rand/v2"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// A quirk is what an ordinary server does on a good day. It may cost time, and never an attempt.
var quirks = []string{"raw tab", "reasoning first", "odd finish", "parts", "short wait", "outage in a later turn"}

// sound is a reply without a fault. It may use a tool before it answers, and may have a quirk.
func (w *world) sound(r mockmodel.Request, random *rand.Rand) mockmodel.Reply {
	reply, later := w.answer(r, "GOOD"), len(r.ToolResults()) > 0
	if !later && r.Task.Kind != "fix" && random.IntN(3) == 0 {
		reply = mockmodel.Reply{Tools: []mockmodel.ToolCall{{Name: "read", Args: object{"path": "pay.py"}}}}
	}
	if w.atOnce > 0 {
		reply.Delay = 30 * time.Millisecond // Or calls would seldom meet.
	}
	final, chat := len(reply.Tools) == 0, w.protocol == "chat"
	quirk := quirks[random.IntN(len(quirks))]
	switch {
	case quirk == "raw tab" && strings.Contains(reply.Text, `\t`):
		reply.Text = strings.ReplaceAll(reply.Text, `\t`, "\t")
	case quirk == "reasoning first" && final:
		reply.Text = w.answer(r, partial).Text + "\n</think>\n\n" + reply.Text
	case quirk == "odd finish" && final && chat:
		reply.Finish = []string{"eos", "end", "end_turn"}[random.IntN(3)]
	case quirk == "parts" && chat:
		reply = rewritten(reply, "parts")
	case quirk == "short wait" && w.retries > 0 && w.once("refused", r):
		reply = mockmodel.Reply{Status: 429, Text: "Slow down.", Header: shortWait}
	case quirk == "outage in a later turn" && later && w.retries > 0 && w.once("refused", r):
		reply = mockmodel.Reply{Status: []int{503, 529}[random.IntN(2)], Text: "Overloaded.", Header: shortWait}
	default:
		return reply
	}
	w.tally.add("quirk: " + quirk)
	return reply
}

// once notes that something happens to the request's call, and says whether it is the first time in this run.
func (w *world) once(what string, r mockmodel.Request) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := happening{what, r.Task.Kind, r.Task.Label}
	first := !w.happened[key]
	w.happened[key] = true
	return first
}

type happening struct{ what, kind, label string }
