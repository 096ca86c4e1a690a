package api

import "math"

const (
	// bytesPerToken is low for code, so that a guess errs on the full side.
	bytesPerToken = 3
	// sparse is more bytes a token than any text has. A server that counts fewer tokens leaves some out.
	sparse = 10
	// minRoom is the least output for which a tool is worth a turn.
	minRoom = 512
	// maxReserve is the most tokens that are kept free for the answer and the thinking before it.
	maxReserve = 32000
)

// gauge tells how full the model's context is.
type gauge struct {
	// window is the context's size and limit the configured one of a reply, in tokens. Zero is unknown.
	window, limit int
	// The server counted this many tokens when the conversation had countedBytes.
	counted, countedBytes int
	bytes                 int
	full                  bool
}

func (g *gauge) add(bytes int) { g.bytes += bytes }

// count takes the server's counts for a request and its reply, which wrote this many bytes.
func (g *gauge) count(input, output, written int) {
	believed := input > 0 && input >= g.bytes/sparse
	if g.add(written); believed {
		g.counted, g.countedBytes = input+max(output, written/bytesPerToken), g.bytes
	}
}

func (g *gauge) tokens() int { return g.counted + (g.bytes-g.countedBytes)/bytesPerToken }

// room returns the bytes that can be added while an answer still fits, or 0 if that is next to nothing.
func (g *gauge) room() int {
	if g.window <= 0 {
		return math.MaxInt
	}
	// Some servers refuse a request unless a reply of the full limit would fit.
	reserve := max(min(g.window/4, maxReserve), min(g.limit, g.window/2))
	if room := (g.window - reserve - g.tokens()) * bytesPerToken; room >= minRoom && !g.full {
		return room
	}
	return 0
}
