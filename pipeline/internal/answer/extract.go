// Package answer reads what a model wrote. It forgives wrapping and spelling where nothing is
// lost, and never completes or guesses: anything else is an error for the model to repair.
package answer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
)

var (
	objectStart  = lazy.Regexp(`\{\s*"`)
	secondAnswer = lazy.Regexp(`(?i)["'{,]\s*(findings|verdicts|proofs|reviewed_files)["']?\s*:|\{\s*$`)
	errCut       = errors.New("the JSON breaks off before its end")
)

// extract decodes into v the last top-level JSON object that has the key. An earlier one may be a
// draft, so it never stands in for a later one that is broken.
func extract(text, key string, v any) error {
	text, err := finalText(text, false)
	if err != nil {
		return err
	}
	var last json.RawMessage
	var after string // the text that follows last
	problem := fmt.Errorf("it holds no JSON object with the key %q", key)
	var objects objectReader
	for rest := text; ; {
		start := objectStart().FindStringIndex(rest)
		if start == nil {
			break
		}
		object, length, err := objects.read(rest[start[0]:])
		if rest = rest[start[0]+length:]; errors.Is(err, errCut) {
			return err
		} else if err != nil {
			problem = fmt.Errorf("it is not valid JSON: %w", err)
			continue
		}
		switch count(object, key) {
		case 0:
		case 1:
			last, after = object, rest
		default:
			return fmt.Errorf("the key %q occurs more than once", key)
		}
	}
	if last == nil {
		return problem
	}
	if secondAnswer().MatchString(after) {
		return errors.New("a second, broken answer follows the first")
	}
	if err := json.Unmarshal(last, v); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("%q may not be a JSON %s", wrong.Field, wrong.Value)
		}
		return err
	}
	return nil
}

// count says how often a valid object has the key. Decoding alone would keep only the last value.
func count(object json.RawMessage, key string) (n int) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, _ = decoder.Token()
	for decoder.More() {
		token, _ := decoder.Token()
		if name, _ := token.(string); strings.EqualFold(name, key) {
			n++
		}
		if decoder.Decode(new(json.RawMessage)) != nil {
			break
		}
	}
	return n
}
