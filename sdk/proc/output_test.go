package proc

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func collect(r io.Reader) (lines []string, last error) {
	for line, err := range Lines(r) {
		if last = err; err == nil {
			lines = append(lines, string(line))
		}
	}
	return lines, last
}

func TestLines(t *testing.T) {
	got, err := collect(strings.NewReader("a\u2028b\r\n\n\xff\nno end"))
	if err != nil || !slices.Equal(got, []string{"a\u2028b", "", "\xff", "no end"}) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := collect(iotest.ErrReader(io.ErrClosedPipe)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestLongestLine(t *testing.T) {
	longest := strings.Repeat("x", MaxLine)
	got, err := collect(io.MultiReader(strings.NewReader(longest), strings.NewReader("\n"), strings.NewReader(longest), strings.NewReader("x\n")))
	if len(got) != 1 || len(got[0]) != MaxLine || !errors.Is(err, ErrLongLine) {
		t.Errorf("got %d lines, %v", len(got), err)
	}
}
