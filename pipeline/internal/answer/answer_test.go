package answer

import (
	"fmt"
	"strings"
	"testing"
)

const (
	clean = `{"reviewed_files":["a"],"findings":[]}`
	one   = `{"reviewed_files":["a"],` +
		`"findings":[{"path":"a","line":13,"severity":"high","title":"T","body":"B","confidence":90}]}`
)

func with(old, replacement string) string { return strings.Replace(one, old, replacement, 1) }

var readable = map[string]string{
	"fence":                   "Here:\n```json\n" + one + "\n```\nDone.",
	"fence in string":         "```json\n" + with(`"B"`, "\"```go\\nx\\n```\"") + "\n```",
	"braces in prose":         `x = {} and {"a": oops} then ` + one + ` and {y}`,
	"draft first":             clean + " No, wait: " + one,
	"reasoning":               "\uFEFF<think>" + clean + ` {"cut</think>` + one,
	"tag in string":           with(`"B"`, `"<think>"`),
	"lone closing tag":        "The form is " + clean + ` {"cut</think>` + "\n" + one,
	"closing tag in a string": with(`"B"`, `"if end == \"</think>\" or </think> x"`),
	"closing tag as a word":   one + " It strips `</think>` too early.",
	"raw tab":                 with(`"B"`, "\"\treturn {1}\\\" / zero\""),
	"raw line ends":           "Here: " + with(`"B"`, "\"one\r\ntwo </think> x\"") + " Done.",
	"a pair as a word":        one + " The `<think>…</think>` handling is fine.",
	"quoted line":             with("13", `"13"`),
	"float line":              with("13", "13.0"),
	"fraction":                with("90", "0.9"),
	"quoted":                  with("90", `"90"`),
	"percent":                 with("90", `"90%"`),
	"letter case":             with(`"high"`, `" High"`),
	"null optionals":          with(`"B"`, `"B","end_line":null,"side":null,"suggestion":null`),
	"unknown key":             with(`"B"`, `"B","cwe":79`),
	"answer in string":        with(`"B"`, `"{\"findings\":[]}"`),
}

var unreadable = map[string]string{
	"prose":                     "All good.",
	"cut":                       `{"findings":[`,
	"cut after a finding":       strings.TrimSuffix(one, "]}") + `,{"path":"a"`,
	"draft, then cut":           clean + one[:60],
	"draft, then broken":        clean + with("90", "90,"),
	"draft, then unquoted":      clean + ` {findings: [1]}`,
	"draft, then invalid":       clean + with("high", "huge"),
	"draft, then a brace":       clean + " Final: {",
	"empty sample last":         one + " Otherwise I would say " + clean,
	"broken, then a sample":     with("90", "90,") + " Format: " + clean,
	"under another key":         with(`"findings":`, `"findings":[],"issues":`),
	"misspelt, then a sample":   with("findings", "fiindings") + clean,
	"clean, with an error":      strings.Replace(clean, "]}", `],"error":"I could not read the diff"}`, 1),
	"clean, with issues":        strings.Replace(clean, "]}", `],"Issues":[{"file":"a","description":"always 0"}]}`, 1),
	"reasoning only":            "<think>" + clean + "</think>",
	"before a lone tag":         clean + ". Hm.</think>\nLine 3 divides by 10.",
	"between lone tags":         "Hm.</think>" + clean + "</THINKING> There is a defect.",
	"ends in a lone tag":        clean + "\n</think>",
	"raw tab, then cut":         strings.TrimSuffix(with(`"B"`, "\"\tx\""), "}"),
	"draft, then tab and cut":   clean + strings.TrimSuffix(with(`"B"`, "\"\tx\""), "]}"),
	"raw tab and a stray quote": with(`"B"`, "\"\tsay(\"x\")\""),
	"many raw tabs":             strings.Repeat("{\"\t", 100000),
	"opened again":              "Hm.</think>\n<think>A draft: " + clean + " but wait",
	"opened late":               "Okay.\n<think>A draft: " + clean + " but wait",
	"between fences":            "```json\n" + clean + "\n```</think>```\nA bug.\n```",
	"in mid-sentence":           clean + " so </think> there is a bug.",
	"Mistral's tags":            "[THINK]" + clean + "[/THINK]A bug.",
	"a prefixed tag":            clean + "</seed:think>A bug.",
	"Kimi's tags":               "◁think▷" + clean + "◁/think▷A bug.",
	"unclosed reasoning":        "<think>" + clean,
	"null findings":             `{"reviewed_files":["a"],"findings":null}`,
	"no files":                  `{"findings":[]}`,
	"key twice":                 strings.TrimSuffix(one, "}") + `,"findings":[]}`,
	"nested in other object":    `{"example":` + clean + `}`,
	"range as line":             with("13", `"13-15"`),
	"word as confidence":        with("90", `"high"`),
	"confidence over 100":       with("90", "101"),
	"no confidence":             with(`,"confidence":90`, ""),
	"no title":                  with(`"T"`, `" "`),
	"null finding":              `{"reviewed_files":["a"],"findings":[null]}`,
	"deep":                      strings.Repeat(`{"a":`, 50000),
}

func TestReview(t *testing.T) {
	for name, text := range readable {
		got, err := Review(text)
		if err != nil || len(got.Findings) != 1 ||
			fmt.Sprint(got.Findings[0].Line, got.Findings[0].Severity, got.Findings[0].Confidence) != "13high90" {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for name, text := range unreadable {
		if got, err := Review(text); err == nil {
			t.Errorf("%s: read as %+v", name, got)
		}
	}
}

func TestACleanAnswerMaySayMore(t *testing.T) {
	padded := strings.Replace(clean, "]}", `],"error":null,"issues":[ ],"notes":[{"text":"Fine."}]}`, 1)
	if got, err := Review(padded); err != nil || len(got.Covered) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestNoCutOfAnAnswerIsRead(t *testing.T) {
	for end := range len(one) {
		if got, err := Review(one[:end]); err == nil {
			t.Errorf("%q was read as %+v", one[:end], got)
		}
	}
}

func TestValidation(t *testing.T) {
	for verdicts, want := range map[string]string{
		`{"id":"a","confidence":80},{"id":"b","confidence":79.9}`:                       "80 79",
		`{"id":"a","confidence":1},{"id":"b","confidence":0.29}`:                        "100 29",
		`{"id":"a","confidence":1},{"id":"b","confidence":0,"needs_decision":false}`:    "1 0",
		`{"id":"a","confidence":1.0},{"id":"b","confidence":"0.5%"}`:                    "100 0",
		`{"id":"a","confidence":90}`:                                                    `no verdict for ["b"]`,
		`{"id":"a","confidence":90},{"id":"b"}`:                                         `"confidence" is missing`,
		`{"id":"a","confidence":9},{"id":"b","confidence":9},{"id":"c","confidence":9}`: `no candidate ["c"]`,
		`{"id":"a","confidence":9},{"id":"b","confidence":9},{"id":"a","confidence":9}`: "3 verdicts for 2",
	} {
		read, err := Validation(`{"verdicts":[`+verdicts+`]}`, []string{"a", "b"})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(read[0].Confidence, read[1].Confidence) + read[1].NeedsDecision
		}
		if got != want && (err == nil || !strings.Contains(got, want)) {
			t.Errorf("%s: got %s, want %s", verdicts, got, want)
		}
	}
}

func TestRecheckNeedsAPlainYesOrNo(t *testing.T) {
	cases := map[string]string{"true": "true", `"false"`: "false", "null": "error", `"mostly"`: "error"}
	for fixed, want := range cases {
		read, err := Recheck(`{"verdicts":[{"id":"a","fixed":`+fixed+`}]}`, []string{"a"})
		if got := "error"; err == nil && fmt.Sprint(read[0].Fixed) != want || err != nil && got != want {
			t.Errorf("%s: got %v, %v", fixed, read, err)
		}
	}
}

func FuzzReview(f *testing.F) {
	for _, text := range readable {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Review(text)
		if err != nil {
			return
		}
		for _, finding := range got.Findings {
			if _, err := Finding(finding); err != nil || finding.Confidence < 1 {
				t.Errorf("a bad finding was read: %+v", finding)
			}
		}
		if _, err := Review(text + "\n" + one[:len(one)-1]); err == nil &&
			!strings.Contains(strings.ToLower(text), "<") {
			t.Error("an earlier answer stood in for a cut one")
		}
	})
}

// Whatever is written around or into an answer with a finding, it never reads as an all-clear.
func FuzzAllClear(f *testing.F) {
	for _, text := range []string{
		clean, "```json\n", `{"a":`, `"`, `],"b":[`, `,"findings":[]}`, `"reviewed_files":[],`,
	} {
		f.Add(text, "", "", uint8(0))
		f.Add("", "", text, uint8(0))
		f.Add("", text, clean, uint8(7))
	}
	f.Fuzz(func(t *testing.T, before, inside, after string, place uint8) {
		// Anywhere up to the finding itself, which stays whole.
		at := int(place) % (strings.Index(one, `{"path"`) + 1)
		text := before + one[:at] + inside + one[at:] + after
		if got, err := Review(text); err == nil && len(got.Findings) == 0 &&
			!reasoningTag().MatchString(text) {
			t.Errorf("read as clean: %s", text)
		}
	})
}

func FuzzVerdicts(f *testing.F) {
	f.Add(`{"verdicts":[{"id":"a","confidence":"90%","fixed":true,"duplicate_of":"b"},` +
		`{"id":"b","confidence":0.8,"fixed":"false","needs_decision":false}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, read := range []func(string, []string) ([]Verdict, error){Validation, Recheck} {
			got, err := read(text, []string{"a", "b"})
			if err != nil {
				continue
			}
			if len(got) != 2 || got[0].ID+got[1].ID != "ab" && got[0].ID+got[1].ID != "ba" {
				t.Fatalf("not one verdict for each candidate: %+v", got)
			}
			for _, v := range got {
				if v.Confidence < 0 || v.Confidence > 100 {
					t.Errorf("out of range: %+v", v)
				}
			}
		}
	})
}

func TestASummaryIsWhatFollowsTheReasoning(t *testing.T) {
	for text, want := range map[string]string{
		"Let me see.</think>\nIt adds discounts.": "It adds discounts.",
		"It strips `</think>` from answers.":      "It strips `</think>` from answers.",
		"It drops `<think>…</think>`.":            "It drops `<think>…</think>`.",
		"It drops a lone </think> tag.":           "It drops a lone </think> tag.",
		"It drops <think>…</think> blocks.":       "It drops <think>…</think> blocks.",
		"<think> so </think> it adds discounts.":  "it adds discounts.",
		"It adds discounts, I think.</think>":     "",
	} {
		if got, err := Text(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestRawControlCharactersAreKept(t *testing.T) {
	const body = "a\tb\r\nc\x1b"
	if got, err := Review(with(`"B"`, `"`+body+`"`)); err != nil || got.Findings[0].Body != body {
		t.Errorf("got %+v, %v", got, err)
	}
}
