package spell

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestWhatDoesNotPrintIsSpeltAndReadBack(t *testing.T) {
	for text, want := range map[string]string{
		"if a\u202e \u2066b":        "if a⟦U+202E⟧ ⟦U+2066⟧b",
		"ad\u200bmin\u200d\u00ad":   "ad⟦U+200B⟧min⟦U+200D⟧⟦U+00AD⟧",
		"a\u00a0b\u3000c\u2028":     "a⟦U+00A0⟧b⟦U+3000⟧c⟦U+2028⟧",
		"\x1b[2K\r\x00\x7f\u0085":   "⟦U+001B⟧[2K⟦U+000D⟧⟦U+0000⟧⟦U+007F⟧⟦U+0085⟧",
		"\U0001F3F4\U000E0041":      "\U0001F3F4⟦U+E0041⟧",
		"x\ufe0f ❤\ufe0f\ufe0f":     "x⟦U+FE0F⟧ ❤\ufe0f⟦U+FE0F⟧",
		"var \u3164 = \u2800":       "var ⟦U+3164⟧ = ⟦U+2800⟧",
		"می\u200c\u200cخ \u202eשל":  "می\u200c⟦U+200C⟧خ ⟦U+202E⟧של",
		"caf\xe9 \xe8\xff":          "caf⟦0xE9⟧ ⟦0xE8FF⟧",
		strings.Repeat("\xe9", 9):   "⟦0xE9E9E9E9E9E9E9E9⟧⟦0xE9⟧",
		"written ⟦U+202E⟧ and ⟦LF⟧": "written ⟦U+27E6⟧U+202E⟧ and ⟦U+27E6⟧LF⟧",
	} {
		got := Line(text)
		if got != want || !Marked(got) || Plain(got) != strings.ToValidUTF8(text, "\uFFFD") {
			t.Errorf("%+q is spelt %+q and read back as %+q, want %+q", text, got, Plain(got), want)
		}
	}
}

func TestOrdinaryWritingStaysAsItIs(t *testing.T) {
	for _, text := range []string{
		"\tcafé \uFFFD ⟦x⟧", "👨\u200d👩\u200d👧 ❤\ufe0f\u200d🔥 👩🏽\u200d💻 1\ufe0f\u20e3 ↔\ufe0f", flags[1],
		"می\u200cخواهم", "क्\u200dष", "שלום\u200f!", "ภาษา\u200bไทย", "\u3000\u3000日本\u3000語。\u3000", "葛\U000E0100",
	} {
		if got := Line(text); got != text || Marked(got) {
			t.Errorf("%+q is spelt %+q", text, got)
		}
	}
}

func TestJSONKeepsItsValue(t *testing.T) {
	const name = "é\u202e\U000E0041"
	var back string
	got := JSON(`"` + name + `"`)
	if err := json.Unmarshal([]byte(got), &back); err != nil || back != name || got != `"é\u202e\udb40\udc41"` {
		t.Errorf("got %+q, which reads %+q: %v", got, back, err)
	}
}
