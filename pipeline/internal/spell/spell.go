// Package spell writes out what a reader of text cannot see, as marks such as ⟦U+202E⟧, and reads the marks back.
package spell

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
)

const (
	opening, closing = "⟦", "⟧"
	// LF and CRLF stand before a line end, and name it.
	LF, CRLF = opening + "LF" + closing, opening + "CRLF" + closing
	// maxBytes is the most bytes in one mark, and maxMark the length of the longest mark.
	maxBytes = 8
	maxMark  = len(opening+"0x"+closing) + 2*maxBytes

	pattern = opening + `(U\+[0-9A-F]{4,6}|0x(?:[0-9A-F]{2}){1,8}|LF|CRLF)` + closing
)

var anyMark, leadingMark = lazy.Regexp(pattern), lazy.Regexp("^" + pattern)

// Line spells out hidden characters and bytes that are not UTF-8. Text that only looks like a mark gets its bracket
// spelt, so no two lines come out alike.
func Line(text string) string {
	var out strings.Builder
	done := 0
	for at := 0; at < len(text); {
		if b := text[at]; b >= ' ' && b < 0x7f || b == '\t' {
			at++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[at:])
		var mark string
		if n := invalid(text[at:]); n > 0 {
			mark, size = fmt.Sprintf("0x%X", text[at:at+n]), n
		} else if n := flagLength(text[at:]); n > 0 {
			size = n
		} else if hidden(text[:at], r, text[at+size:]) || r == '⟦' && leadingMark().MatchString(text[at:]) {
			mark = fmt.Sprintf("%U", r)
		}
		if mark != "" {
			out.WriteString(text[done:at] + opening + mark + closing)
			done = at + size
		}
		at += size
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

// invalid counts the bytes at the start that are not UTF-8, as far as one mark holds them.
func invalid(text string) (n int) {
	for ; n < maxBytes; n++ {
		if r, size := utf8.DecodeRuneInString(text[n:]); r != utf8.RuneError || size != 1 {
			break
		}
	}
	return n
}

// Name is Line for a file's name, in which a tab is no more expected than a line break.
func Name(name string) string {
	return strings.ReplaceAll(Line(name), "\t", opening+"U+0009"+closing)
}

// JSON writes the hidden characters of a JSON text as escapes, which leaves its value as it is.
func JSON(text string) string {
	var out strings.Builder
	for at, r := range text {
		if !hidden(text[:at], r, text[at+utf8.RuneLen(r):]) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// Marked reports whether the text has a mark.
func Marked(text string) bool { return strings.Contains(text, opening) && anyMark().MatchString(text) }

// Plain puts back what the marks stand for. Bytes that are not UTF-8 become U+FFFD.
func Plain(text string) string {
	if !strings.Contains(text, opening) {
		return text
	}
	return strings.ToValidUTF8(anyMark().ReplaceAllStringFunc(text, func(mark string) string {
		mark = mark[len(opening) : len(mark)-len(closing)]
		if digits, ok := strings.CutPrefix(mark, "U+"); ok {
			code, _ := strconv.ParseInt(digits, 16, 32)
			return string(rune(code))
		} else if digits, ok := strings.CutPrefix(mark, "0x"); ok {
			data, _ := hex.DecodeString(digits)
			return string(data)
		}
		return "" // The line end itself follows.
	}), "\uFFFD")
}

// Boundary returns the start of the mark that the offset lies inside, or else the offset.
func Boundary(text string, offset int) int {
	from := max(0, offset-maxMark)
	if n := strings.LastIndex(text[from:offset], opening); n >= 0 {
		if start := from + n; start+len(leadingMark().FindString(text[start:])) > offset {
			return start
		}
	}
	return offset
}
