package answer

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// scalar is a JSON string, number or boolean as it was written. Null is empty.
type scalar string

func (s *scalar) UnmarshalJSON(raw []byte) error {
	switch raw[0] {
	case '"':
		var text string
		err := json.Unmarshal(raw, &text)
		*s = scalar(strings.TrimSpace(text))
		return err
	case '{', '[':
		return fmt.Errorf("%.40s stands where a number, an id or true or false belongs", raw)
	case 'n':
	default:
		*s = scalar(raw)
	}
	return nil
}

func (s scalar) line() (int, error) {
	if s == "" {
		return 0, nil
	}
	n, err := strconv.ParseFloat(string(s), 64)
	if err != nil || n != math.Trunc(n) || n < 0 || n > math.MaxInt32 {
		return 0, fmt.Errorf("line %q is not one whole number", s)
	}
	return int(n), nil
}

// fraction reports whether a confidence is written on the scale from 0 to 1.
func (s scalar) fraction() bool {
	n, err := strconv.ParseFloat(string(s), 64)
	return err == nil && n > 0 && n <= 1 && strings.Contains(string(s), ".")
}

// confidence reads 90, "90", "90%" and 0.9 as 90. A bare 1 is 100 in an answer whose other scores
// are fractions, and otherwise 1. It rounds down, so that nothing under a threshold passes it.
func (s scalar) confidence(amongFractions bool) (int, error) {
	if s == "" {
		return 0, errors.New(`"confidence" is missing`)
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(string(s), "%")), 64)
	if err != nil || math.IsNaN(n) || n < 0 || n > 100 {
		return 0, fmt.Errorf("confidence %q is not a number from 0 to 100", s)
	}
	if s.fraction() || amongFractions && s == "1" {
		n *= 100
	}
	return int(n + 1e-9), nil
}
