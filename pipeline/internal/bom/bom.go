// Package bom decodes the files of a change that a byte order mark declares to be UTF-16 or UTF-32.
package bom

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// MaxLen is the length of the longest mark.
const MaxLen = 4

// The mark of UTF-32LE starts with that of UTF-16LE, so it comes first.
var marks = []struct {
	name, mark string
	encoding.Encoding
}{
	{"UTF-32LE", "\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"UTF-32BE", "\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"UTF-16LE", "\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"UTF-16BE", "\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// Marked reports whether a file that starts with these bytes may need decoding.
func Marked(start []byte) bool {
	for _, m := range marks {
		if bytes.HasPrefix(start, []byte(m.mark)) {
			return true
		}
	}
	return false
}

// Decode returns the text as UTF-8 without its mark, and the name of its encoding. It returns any other data as it
// is, with no name. That includes data that would lose a byte, and data with no NUL: in these encodings each line
// end has one, so that is a plain script behind a mark, which decoding would hide.
func Decode(data []byte) (text []byte, name string) {
	for _, m := range marks {
		body, ok := bytes.CutPrefix(data, []byte(m.mark))
		if !ok || len(body) > 0 && !bytes.Contains(body, []byte{0}) {
			continue
		}
		text, err := m.NewDecoder().Bytes(body)
		if err != nil {
			continue
		}
		if back, err := m.NewEncoder().Bytes(text); err == nil && bytes.Equal(back, body) {
			return text, m.name
		}
	}
	return data, ""
}
