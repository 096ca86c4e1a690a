package answer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// maxRereads keeps a text of many broken objects from being read again and again.
const maxRereads = 32

// objectReader reads the JSON objects of one answer.
type objectReader struct{ rereads int }

// read returns the object that text starts with, and how much of text to pass over, also after an error.
// A model that copies a line exactly leaves its tabs and line ends raw in the string. Nothing is lost
// by reading those, so they are the one fault that is forgiven.
func (r *objectReader) read(text string) (object json.RawMessage, length int, err error) {
	err = json.NewDecoder(strings.NewReader(text)).Decode(&object)
	syntax, broken := errors.AsType[*json.SyntaxError](err)
	switch {
	case err == nil:
		return object, len(object), nil
	case !broken:
		return nil, len(text), errCut
	}
	at := max(1, min(int(syntax.Offset)-1, len(text)-1))
	if text[at] < ' ' && r.rereads < maxRereads {
		r.rereads++
		if object, length = escapeControls(text); json.Valid(object) {
			return object, length, nil
		}
	}
	return nil, at, err
}

// escapeControls copies the object that text starts with, or returns nil if that does not end.
func escapeControls(text string) (object []byte, length int) {
	depth, inString, escaped := 0, false, false
	for i, b := range []byte(text) {
		if inString && !escaped && b < ' ' {
			object = fmt.Appendf(object, `\u%04x`, b)
			continue
		}
		object = append(object, b)
		switch {
		case escaped:
			escaped = false
		case b == '"':
			inString = !inString
		case inString:
			escaped = b == '\\'
		case b == '{':
			depth++
		case b == '}':
			if depth--; depth == 0 {
				return object, i + 1
			}
		}
	}
	return nil, 0
}

// skip passes over the objects that start between at and end. It stops past end if a whole one holds that place.
func (r *objectReader) skip(text string, at, end int) int {
	for at < end {
		found := objectStart().FindStringIndex(text[at:end])
		if found == nil {
			break
		}
		_, length, err := r.read(text[at+found[0]:])
		if at += found[0] + length; err != nil {
			at = min(at, end)
		}
	}
	return at
}
