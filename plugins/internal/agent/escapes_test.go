package agent

import (
	"slices"
	"strings"
	"testing"
)

func readTypes(t *testing.T, stream string) (types []string, said string) {
	t.Helper()
	p := &Process{Stdout: strings.NewReader(stream), Stderr: func() string { return "" }}
	for {
		var e struct{ Type string }
		ok, err := p.Next(&e)
		if err != nil {
			t.Fatal(err)
		}
		if !ok {
			return types, p.Said()
		}
		types = append(types, e.Type)
	}
}

func TestAnEscapeHidesNoEvent(t *testing.T) {
	const kind = "a\u009b1m {b}\u2028" // JSON holds these raw, and they stay.
	const event = `{"type":"` + kind + `"}`
	for name, escape := range map[string]string{
		"colour": "\x1b[1;38:5:9m", "cursor": "\x1b[?25l\x1b[2K\x1b[1G", "bell": "\a\a", "NUL": "\x00",
		"title": "\x1b]0;pi {1}\a", "notice": "\x1b]777;notify;{\"type\":\"x\"}\x1b\\", "character set": "\x1b(B\x1b7",
		"title of two lines": "\x1b]0;one\ntwo\a", "device string": "\x1bP+q544e\x1b\\",
		"tmux": "\x1bPtmux;\x1b\x1b]9;done\a\x1b\\", "one character": "\u009b0m\u009d0;pi\u009c", "mark": "\ufeff",
		"spinner": "⠋ Working\r⠙ Working\r", "backspace": "|\b/\b", "spinner left standing": "\r⠋ Working",
		"lone escape": "\x1b",
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := readTypes(t, escape+event+"\r\n"+escape+event+"\x1b[0m\n"+event+"\r"+escape+event)
			if !slices.Equal(got, []string{kind, kind, kind, kind}) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestWhatIsNoEventStaysText(t *testing.T) {
	for line, want := range map[string]string{
		`sent {"type":"a"}`:                              `sent {"type":"a"}`,
		"\x1b[2msent {\"type\":\"a\"}\x1b[0m\r\n":        `sent {"type":"a"}`,
		"\x1b]0;{\"type\":\"a\"}\a":                      "",
		"\r\x1b[K{\"type\":\"a\",\"b\":{\"type\":\"c\"}": `{"type":"a","b":{"type":"c"}`,
		"\x1b[31mNo API key found\x1b[0m":                "No API key found",
	} {
		if got, said := readTypes(t, line); got != nil || said != want {
			t.Errorf("%q gave %q, and the text %q", line, got, said)
		}
	}
}
