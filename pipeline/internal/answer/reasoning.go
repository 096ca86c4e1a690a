package answer

import (
	"errors"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
)

const tagForms = `</?(?:\w+:)?(?:think|thinking|reasoning|thought)>|\[/?think\]|◁/?think▷`

var (
	reasoningTag = lazy.Regexp(`(?i)` + tagForms)
	// quotedTag is a tag, or a pair of them, that the text speaks of. A fence is no quote.
	quotedTag = lazy.Regexp("(?i)(?:^|[^`])`[^`\\s]{0,20}(?:" + tagForms + ")[^`\\s]{0,20}`" +
		`|"(?:` + tagForms + `)"|'(?:` + tagForms + `)'`)
	midSentence    = lazy.Regexp(`^(…|\.\.\.| [a-z])`)
	errNoFinalText = errors.New("the answer holds reasoning and no final text")
)

// Text returns a plain answer without the reasoning before it.
func Text(text string) (string, error) { return finalText(text, true) }

// finalText returns what follows the last closing tag. That needs no opening one, which some chat
// templates put in the prompt. A tag in quotes or in a JSON object is the answer's own, and so, in prose,
// is one in mid-sentence. A verdict gets no such benefit of the doubt.
func finalText(text string, prose bool) (string, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	var objects objectReader
	var quotes [][]int
	start, at, open := 0, 0, false
	for n, tag := range reasoningTag().FindAllStringIndex(text, -1) {
		if n == 0 {
			quotes = quotedTag().FindAllStringIndex(text, -1)
		}
		for len(quotes) > 0 && quotes[0][1] <= tag[0] {
			quotes = quotes[1:]
		}
		at = objects.skip(text, at, tag[0])
		own := at > tag[0] || len(quotes) > 0 && quotes[0][0] < tag[0] ||
			prose && !open && tag[0] > 0 && text[tag[0]-1] != '\n' && midSentence().MatchString(text[tag[1]:])
		if !own {
			if open = !strings.Contains(text[tag[0]:tag[1]], "/"); !open {
				start = tag[1]
			}
		}
		at = max(at, tag[1])
	}
	if text = strings.TrimSpace(text[start:]); text == "" || open {
		return "", errNoFinalText
	}
	return text, nil
}
