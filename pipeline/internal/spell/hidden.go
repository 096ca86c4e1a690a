package spell

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	zeroWidthSpace, nonJoiner, joiner          = '\u200B', '\u200C', '\u200D'
	leftToRightMark, rightToLeftMark           = '\u200E', '\u200F'
	arabicLetterMark, ideographicSpace         = '\u061C', '\u3000'
	textStyle, emojiStyle, keycap, brailleVoid = '\uFE0E', '\uFE0F', '\u20E3', '\u2800'
)

// The scripts whose ordinary spelling needs characters that do not print.
var (
	rightToLeft = []*unicode.RangeTable{unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana, unicode.Nko}
	joining     = []*unicode.RangeTable{
		unicode.Arabic, unicode.Syriac, unicode.Nko, unicode.Mongolian, unicode.Devanagari, unicode.Bengali,
		unicode.Gurmukhi, unicode.Gujarati, unicode.Oriya, unicode.Tamil, unicode.Telugu, unicode.Kannada,
		unicode.Malayalam, unicode.Sinhala, unicode.Myanmar, unicode.Khmer,
	}
	unspaced = []*unicode.RangeTable{unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar}
	wide     = []*unicode.RangeTable{
		unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
		{R16: []unicode.Range16{{Lo: 0x3001, Hi: 0x30FF, Stride: 1}, {Lo: 0xFF01, Hi: 0xFF60, Stride: 1}}},
	}
)

// hidden reports whether r, between these texts, does not print or passes for a space, outside ordinary writing.
func hidden(before string, r rune, after string) bool {
	if !invisible(r) {
		return false
	}
	last, size := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	switch r {
	case joiner, nonJoiner:
		if last == emojiStyle {
			last, _ = utf8.DecodeLastRuneInString(before[:len(before)-size])
		}
		// An Arabic vowel sign belongs to no script, so there the next letter decides.
		inWord := written(last, joining...) || written(last, unicode.Mn) && written(next, joining...)
		inEmoji := r == joiner && pictured(last) && pictured(next)
		return !inWord && !inEmoji
	case zeroWidthSpace:
		return !written(last, unspaced...) || !written(next, unspaced...)
	case leftToRightMark, rightToLeftMark, arabicLetterMark:
		return !written(last, rightToLeft...) && !written(next, rightToLeft...)
	case textStyle, emojiStyle:
		return !pictured(last) && next != keycap
	case ideographicSpace: // Several in a row indent a line, or align a table.
		const reach = 64 * len(string(ideographicSpace))
		last, _ = utf8.DecodeLastRuneInString(strings.TrimRight(before[max(0, len(before)-reach):], string(r)))
		next, _ = utf8.DecodeRuneInString(strings.TrimLeft(after[:min(len(after), reach)], string(r)))
		return !written(last, wide...) && !written(next, wide...)
	case brailleVoid:
		return !unicode.Is(unicode.Braille, last) && !unicode.Is(unicode.Braille, next)
	}
	return !unicode.Is(unicode.Variation_Selector, r) || !written(last, unicode.Han, unicode.Mongolian)
}

func invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' && r != '\t' || r == 0x7f
	}
	return r == brailleVoid || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z, unicode.Variation_Selector,
		unicode.Other_Default_Ignorable_Code_Point) && !unicode.Is(unicode.Prepended_Concatenation_Mark, r)
}

// written wants a character that prints, so that one hidden character never vouches for the next.
func written(r rune, scripts ...*unicode.RangeTable) bool {
	return unicode.In(r, scripts...) && !invisible(r)
}

// pictured reports whether r may be an emoji. The range takes in those that are newer than Go's tables.
func pictured(r rune) bool {
	return r >= 0x1F000 && r <= 0x1FAFF || strings.ContainsRune("‼⁉ℹ〰〽", r) ||
		r >= utf8.RuneSelf && r != utf8.RuneError && written(r, unicode.So, unicode.Sm)
}

// flags are the only emoji that are written with tag characters: England, Scotland and Wales.
var flags = []string{
	"\U0001F3F4\U000E0067\U000E0062\U000E0065\U000E006E\U000E0067\U000E007F",
	"\U0001F3F4\U000E0067\U000E0062\U000E0073\U000E0063\U000E0074\U000E007F",
	"\U0001F3F4\U000E0067\U000E0062\U000E0077\U000E006C\U000E0073\U000E007F",
}

func flagLength(text string) int {
	for _, flag := range flags {
		if strings.HasPrefix(text, flag) {
			return len(flag)
		}
	}
	return 0
}
