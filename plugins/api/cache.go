package api

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// marks is how a provider is told what to cache. Its value is the field that marks a block.
type marks string

const (
	// unmarked is for a provider that caches by itself, or not at all.
	unmarked marks = ""
	// controls are Anthropic's. Nothing is cached without one.
	controls marks = "cache_control"
	// breakpoints are OpenAI's from gpt-5.6 on. It marks the end of a request by itself.
	breakpoints marks = "prompt_cache_breakpoint"
)

// marks gives none to a chat server that is not known to take them, since it may refuse the request.
func (t target) marks() marks {
	switch {
	case t.protocol == messages, t.protocol == chat && t.isOpenRouter() && strings.Contains(t.id, "anthropic/"):
		return controls
	case gptVersion(t.id) >= 506 && (t.protocol == responses || t.isOpenRouter() || t.isOpenAI()):
		return breakpoints
	}
	return unmarked
}

func (t target) isOpenAI() bool { return t.home && t.provider.name == "openai" }

// mark has the provider cache the request up to the end of block.
func (c *call) mark(block object) object {
	switch field := c.marks(); {
	case field == breakpoints:
		block[string(field)] = object{"mode": "explicit"}
	case field == controls && c.ExtraBody[string(field)] != nil:
		// A mark may not outlive an earlier one, so all get the lifetime that config chose.
		block[string(field)] = c.ExtraBody[string(field)]
	case field == controls:
		block[string(field)] = object{"type": "ephemeral"}
	}
	return block
}

// marksEnd says whether to mark where the request ended that had this many turns. The newest end is
// marked if a later request will read it. The one before is marked as well, because a mark looks back
// only 20 blocks, and a turn with many tool calls has more. With the shared start, that makes three.
func (c *call) marksEnd(turns int) bool {
	return c.marks() == controls && (turns == len(c.turns)-1 || turns == len(c.turns) && !c.closing)
}

// opening returns the prompt as text blocks of this type, with the shared start marked.
func (c *call) opening(kind string) []object {
	start, rest := c.split()
	var blocks []object
	if start != "" {
		blocks = append(blocks, c.mark(object{"type": kind, "text": start}))
	}
	if rest != "" || start == "" {
		blocks = append(blocks, object{"type": kind, "text": rest})
	}
	if c.marksEnd(0) {
		c.mark(blocks[len(blocks)-1])
	}
	return blocks
}

// split cuts the prompt where its shared start ends. Anthropic refuses a block that is only white space.
func (c *call) split() (start, rest string) {
	text, at := c.prompt.Text, c.prompt.Shared
	switch {
	case at <= 0 || at > len(text) || strings.TrimSpace(text[:at]) == "" || c.marks() == unmarked:
		return "", text
	case strings.TrimSpace(text[at:]) == "":
		return text, ""
	}
	return text[:at], text[at:]
}

// cacheKey is the same for all calls that share a start, so that they reach the same machine.
func (c *call) cacheKey() string {
	start := c.prompt.Text
	if at := c.prompt.Shared; at > 0 && at <= len(start) {
		start = start[:at]
	}
	return fmt.Sprintf("empanel-%.16x", sha256.Sum256([]byte(start)))
}
