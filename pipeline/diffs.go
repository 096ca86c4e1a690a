package pipeline

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/empanel-dev/empanel/sdk/secret"
)

const diffsVersion = 1

// savedDiffs lets a run be shown in its diff after the repository has moved on.
type savedDiffs struct {
	Version int               `json:"version"`
	Diffs   map[string]string `json:"diffs"`
}

func (r *Review) saveDiffs() (id string, err error) {
	saved := savedDiffs{diffsVersion, map[string]string{}}
	for _, f := range r.files {
		if f.Diff != "" {
			saved.Diffs[f.Path] = r.maskDiff(f.Diff)
		}
	}
	var text strings.Builder
	if err := json.NewEncoder(&text).Encode(saved); err != nil {
		return "", err
	}
	return r.store.SaveText(text.String())
}

// keyLine is a whole line of a key's body, for a hunk that starts below the key's first line.
var keyLine = regexp.MustCompile(`^\s*[A-Za-z0-9+/=]{64,76}\s*$`)

// maskDiff masks secrets and keeps every line at its number.
func (r *Review) maskDiff(diff string) string {
	// Masking line by line is slow, and few diffs need it.
	suspect := r.mask(diff) != diff
	before, after := r.lineMasker(), r.lineMasker()
	var out strings.Builder
	out.Grow(len(diff))
	for row := range strings.Lines(diff) {
		margin, text := row[0], strings.TrimRight(row[1:], "\r\n")
		switch {
		case margin == '@':
			// After the numbers git quotes some earlier line, which may be of a key.
			text, _, _ = strings.Cut(text, " @@")
			text += " @@"
		case len(text) >= 64 && keyLine.MatchString(text):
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

// lineMasker returns a function that masks the lines of one file, given in order.
func (r *Review) lineMasker() func(string) string {
	inKey := false
	return func(line string) string {
		// A private key's body has no shape of its own: only the line above gives it away.
		if inKey = inKey && !strings.Contains(line, "-----END "); inKey {
			return keyBody.ReplaceAllLiteralString(r.mask(line), secret.Mark)
		}
		inKey = strings.Contains(line, "-----BEGIN ") && strings.Contains(line, "PRIVATE KEY") && !strings.Contains(line, "-----END ")
		return r.mask(line)
	}
}
