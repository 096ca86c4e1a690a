//go:build linux

package soak

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

const (
	broken = "total = BUG\n"
	mended = "total = mended\n"
	// Only a faulty reply holds these. Each such reply is otherwise a perfect answer, the worst case.
	partial, wrongModel = "PARTIAL", "WRONG-MODEL"
	// tabbed is the body of each finding.
	tabbed = "The line is:\n\ttotal = BUG"
)

var faults = []string{"cut", "no finish", "length", "http 500",
	"garbage", "half the files", "wrong model", "crash", "hang", "empty",
	"only reasoning", "empty account"}

// cuttable is a prompt's size in bytes that is far beyond the window of the server that cuts.
const cuttable = 30000

// reply is the scripted model. Whether a request meets a fault depends on the seed, the
// trouble and the request alone, never on timing.
func (w *world) reply(r mockmodel.Request) mockmodel.Reply {
	w.mu.Lock()
	rate, interrupt, trouble := w.faultRate, w.interrupt, w.trouble
	inVain := w.happened[happening{"empty account", r.Task.Kind, r.Task.Label}]
	w.mu.Unlock()
	interrupt()
	if inVain && trouble != "two at once" {
		w.Errorf("%s was sent again to an empty account", r.Task.Label)
	}
	if r.Task.Kind != "fix" && r.Task.Purpose == "run" && strings.Contains(r.Text(), partial) {
		w.Errorf("promise 1: partial text reached the prompt of %s", r.Task.Label)
	}
	name := fnv.New64a()
	fmt.Fprint(name, r.Task.Kind, r.Task.Label, r.Nth)
	random := rand.New(rand.NewPCG(uint64(w.seed), name.Sum64()))
	var fault string
	switch {
	case trouble == "small window" && len(r.Text()) >= cuttable:
		fault = "cut prompt"
	case random.Float64() < rate:
		fault = faults[random.IntN(len(faults))]
	default:
		return w.sound(r, random)
	}
	reply := w.answer(r, partial)
	w.tally.add("fault: " + fault)
	switch fault {
	case "cut prompt":
		reply = rewritten(reply, fault)
	case "only reasoning":
		reply.Text, reply.Tools = reply.Text+"\n</think>", nil
	case "empty account":
		w.once(fault, r)
		reply = rewritten(mockmodel.Reply{Status: 429, Text: "Refused."},
			map[bool]string{true: "spend limit", false: "no quota"}[w.protocol == "messages"])
	case "cut":
		reply.End = mockmodel.Cut
	case "no finish":
		reply.End = mockmodel.EOF
	case "hang":
		reply.End = mockmodel.Hang
	case "length":
		reply.Finish, reply.Tools = "length", nil
	case "http 500":
		reply.Status, reply.Header = 500, shortWait
	case "crash":
		reply = mockmodel.Reply{Text: crash}
	case "empty":
		reply = mockmodel.Reply{}
	case "wrong model":
		reply = w.answer(r, wrongModel)
		reply.Model = "model-mini"
	case "garbage", "half the files":
		switch {
		case r.Task.Kind == "summary" || r.Task.Kind == "fix": // Any text is an answer.
			reply.Status, reply.Header = 503, shortWait
		case fault == "garbage" || r.Task.Kind != "review":
			reply.Text = reply.Text[:random.IntN(len(reply.Text)-1)+1]
		default:
			r.Task.Files = r.Task.Files[1:]
			reply = mockmodel.Review(r)
		}
	}
	return reply
}

// answer is that of a model that sees the defect whenever it is there, with a mark in its text.
func (w *world) answer(r mockmodel.Request, mark string) mockmodel.Reply {
	present := strings.Contains(r.Text(), "1+ "+broken)
	switch r.Task.Kind {
	case "summary":
		return mockmodel.Reply{Text: mark}
	case "fix":
		if len(r.ToolResults()) > 0 {
			return mockmodel.Reply{Text: mark}
		}
		content := map[bool]string{true: mended, false: mark}[mark == "GOOD"]
		return mockmodel.Reply{Tools: []mockmodel.ToolCall{
			{Name: "write", Args: object{"path": "pay.py", "content": content}},
			{Name: "write", Args: object{"path": "notes.md", "content": "out of scope"}},
		}}
	case "prove":
		return w.proofs(r, mark)
	case "review":
		if present && !w.blind.Load() && slices.Contains(r.Task.Files, "pay.py") {
			return mockmodel.Review(r, sdk.Finding{Path: "pay.py", Line: 1,
				Severity: sdk.High, Title: mark + " " + r.Task.Label, Body: tabbed, Confidence: 90})
		}
		return mockmodel.Review(r)
	}
	// A faulty verdict, if it were believed, would clear the change.
	return mockmodel.Verdicts(r, func(mockmodel.Candidate) object {
		return object{"confidence": map[bool]int{true: 90}[mark == "GOOD"],
			"fixed": !present || mark != "GOOD", "reason": mark}
	})
}
