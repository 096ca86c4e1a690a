package caller

import (
	"fmt"
	"math/bits"
	"unicode"

	"github.com/empanel-dev/empanel/sdk"
)

// minCount is less than any server keeps of a prompt. A smaller count comes from one that counts
// wrongly, such as a gateway that leaves out cached tokens.
const minCount = 200

// cutCheck tells from a provider's token counts whether the model saw the whole prompt. Some servers
// cut what does not fit their window, and answer as if nothing had happened.
type cutCheck struct {
	prompt string
	// off is for an agent whose counts mean nothing.
	off bool
	// mayCompact says that later requests need not hold the prompt.
	mayCompact bool
	// first is the count for the first request. Where the executor gives none, largest is the most
	// that its total rose by, which is at least one whole request.
	first, total, largest int
	// most is the highest count so far, and written all that the model has written.
	most, written int
	// failure is set once a cut has shown.
	failure *sdk.Failure
}

func newCutCheck(prompt string, a Agent) *cutCheck {
	off := a.IgnoreTokenCounts || a.Program.Capabilities.Scripted
	return &cutCheck{prompt: prompt, off: off, mayCompact: a.Write}
}

// leastTokens is a floor for any tokenizer, however dense the text: none joins two words, a word and
// a number, or a word and the line's end. Scripts without spaces get a token for four letters.
func leastTokens(text string) int {
	const other, letter, digit, lineEnd = 0, 1, 2, 3
	runs, wide, last := 0, 0, lineEnd
	for _, r := range text {
		class := other
		switch {
		case r >= 0x2E80 && unicode.IsLetter(r):
			wide++
		case unicode.IsLetter(r) || unicode.IsMark(r):
			class = letter
		case unicode.IsDigit(r):
			class = digit
		case r == '\n':
			class = lineEnd
		case last == lineEnd: // Blank lines and indentation may all be one token.
			continue
		}
		if class != other && class != last {
			runs++
		}
		last = class
	}
	return runs + wide/4
}

func (c *cutCheck) progress(p sdk.Progress) {
	if total := p.Usage.Tokens() - p.Usage.Output; total > c.total {
		c.total, c.largest = total, max(c.largest, total-c.total)
	}
	c.written = max(c.written, p.Usage.Output)
	// A later request holds the earlier ones, but for reasoning that a server may drop, and what tools added.
	least := max(c.first*9/10+p.ToolWords/2, (c.most-c.written)*9/10)
	switch {
	case p.Input < minCount:
	case c.first == 0:
		c.first = p.Input
		c.judge(p.Input)
	case p.Input < least && !c.mayCompact:
		c.fail("a later turn holds over %d tokens, and the server counted %d", least, p.Input)
	}
	c.most = max(c.most, p.Input)
}

// end takes the usage of a call that has succeeded.
func (c *cutCheck) end(usage sdk.Usage) {
	if c.progress(sdk.Progress{Usage: usage}); c.first == 0 && c.largest >= minCount {
		c.judge(c.largest)
	}
}

func (c *cutCheck) judge(count int) {
	// Code has three or four bytes a token. A count that is only somewhat low is held against a server
	// if it is also a window or half of one, as Ollama's is, and those are powers of two.
	bytesPerToken := 9
	if power := 1 << (bits.Len(uint(count+32)) - 1); count <= power+32 {
		bytesPerToken = 5
	}
	size := len(c.prompt)
	if count >= size/bytesPerToken {
		return // So an honest count costs no pass over the prompt.
	}
	if least := leastTokens(c.prompt) * 9 / 10; count < least {
		c.fail("%d KB were sent, which is over %d tokens, and the server counted %d", size/1000, least, count)
	}
}

func (c *cutCheck) fail(format string, args ...any) {
	if c.off {
		return
	}
	c.failure = &sdk.Failure{Reason: sdk.StopLength, Message: "the prompt was cut: " + fmt.Sprintf(format, args...) +
		". Raise the server's window (OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp), " +
		"or set context_window to the real one, so that the change is split to fit"}
}
