package redact

import (
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/sdk/secret"
)

var (
	// keyLine is a whole line of a key's body, for a hunk that starts below the key's first line.
	keyLine = lazy.Regexp(`^\s*[A-Za-z0-9+/=]{64,76}\s*$`)
	keyBody = lazy.Regexp(`[A-Za-z0-9+/=]{32,}|^\s*[A-Za-z0-9+/]+=*$`)
)

// Diff masks secrets and keeps every line at its number.
func (s Secrets) Diff(diff string) string {
	// Masking line by line is slow, and few diffs need it.
	suspect := s.Mask(diff) != diff
	before, after := s.Lines(), s.Lines()
	var out strings.Builder
	out.Grow(len(diff))
	for row := range strings.Lines(diff) {
		margin, text := row[0], strings.TrimRight(row[1:], "\r\n")
		switch {
		case margin == '@':
			// After the numbers git quotes some earlier line, which may be of a key.
			text, _, _ = strings.Cut(text, " @@")
			text += " @@"
		case len(text) >= 64 && keyLine().MatchString(text):
			text = secret.Mark
		case !suspect:
		case margin == '-':
			text = before(text)
		case margin == '+':
			text = after(text)
		default:
			text = after(before(text))
		}
		out.WriteByte(margin)
		out.WriteString(text)
		out.WriteByte('\n')
	}
	return out.String()
}

// Lines returns a function that masks the lines of one file, given in order.
func (s Secrets) Lines() func(string) string {
	inKey := false
	return func(line string) string {
		// A private key's body has no shape of its own: only the line above gives it away.
		ends := strings.Contains(line, "-----END ")
		if inKey && !ends {
			return keyBody().ReplaceAllLiteralString(s.Mask(line), secret.Mark)
		}
		inKey = strings.Contains(line, "-----BEGIN ") && strings.Contains(line, "PRIVATE KEY") && !ends
		return s.Mask(line)
	}
}
