package agent

import (
	"bytes"
	"encoding/json"
	"regexp"
	"sync"
)

var (
	// controls matches what is meant for a terminal: a command with a string, such as a window's title, a
	// control sequence, a short escape, or a control character. JSON can hold none of these raw in a string.
	controls = Pattern(`\x1b[\]PX^_][^\x07\x1b]*(\x07|\x1b\\)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-z|~]` +
		`|[\x00-\x08\x0a-\x1f]`)
	// leading matches the forms that JSON can hold, so they count only at the start: the one-character
	// forms of the sequences, and a byte order mark.
	leading = Pattern(`^([\x{90}\x{9d}-\x{9f}][^\x07\x{9c}]*[\x07\x{9c}]|\x{9b}[0-?]*[ -/]*[@-~]` +
		`|[\x7f-\x{9f}\x{feff}])+`)
	// redraws matches how a spinner goes back over its line.
	redraws = Pattern(`[\r\x08]|\x1b\[\d*[DGK]`)
)

// Pattern compiles the expression on first use, since every plugin process starts every package.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// Unescape parts a line that was written with a terminal in mind into its JSON objects and its other text.
// An object that follows plain text is a log's quotation and no event, unless that text is a spinner's.
func Unescape(line []byte) (objects [][]byte, text []byte) {
	line = leading().ReplaceAll(bytes.TrimRight(line, "\r\n"), nil)
	spins := redraws().Match(line)
	for _, piece := range controls().Split(string(line), -1) {
		piece := bytes.TrimSpace(leading().ReplaceAll([]byte(piece), nil))
		at := bytes.IndexByte(piece, '{')
		if (at == 0 || at > 0 && spins) && json.Valid(piece[at:]) {
			objects = append(objects, piece[at:])
		} else if len(piece) > 0 {
			text = append(append(text, piece...), ' ')
		}
	}
	return objects, bytes.TrimSpace(text)
}
