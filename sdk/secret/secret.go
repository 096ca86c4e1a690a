// Package secret recognises credentials in text, so that they can be reported without being shown.
package secret

import (
	"regexp"
	"slices"
	"strings"
)

// Mark stands where a secret stood.
const Mark = "[redacted]"

// One of a shape's hints, which "|" parts, is in every match. They spare most text the regular expression.
type shape struct {
	name, hints string
	pattern     *regexp.Regexp
}

func (s shape) hinted(text string) bool {
	found := func(hint string) bool { return strings.Contains(text, hint) }
	return slices.ContainsFunc(strings.Split(s.hints, "|"), found)
}

var shapes = []shape{
	// A key runs to its last line, but never past a quote, which would take a JSON string's end with
	// it. Without a last line it runs as far as its body, over real line ends or escaped ones.
	{"private key", "PRIVATE KEY", regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----` +
		`(([^"\\]|\\.)*?-----END [A-Z ]+-----|((\s|\\+[nr]|\d+[-+ ] )+[A-Za-z0-9+/=]{16,})*)`)},
	{"AWS access key", "AKIA|ASIA", regexp.MustCompile(`\b(AKIA|ASIA)[A-Z0-9]{16}\b`)},
	// An installation's token may be the app's id and a JWT, whole or cut short.
	{"GitHub token", "ghs_", regexp.MustCompile(`\bghs_([A-Za-z0-9]+_)?eyJ[\w-]{12,}(\.[\w-]+){0,2}`)},
	{"GitHub token", "ghp_|gho_|ghu_|ghs_|ghr_", regexp.MustCompile(`\bgh[pousr]_[A-Za-z0-9]{36,}`)},
	{"GitHub token", "github_pat_", regexp.MustCompile(`\bgithub_pat_\w{50,}`)},
	{"GitLab token", "glpat-", regexp.MustCompile(`\bglpat-[\w-]{20,}`)},
	{"Slack token", "xox", regexp.MustCompile(`\bxox[abeprs]-\d[\w-]{18,}`)},
	{"Stripe live key", "k_live_", regexp.MustCompile(`\b[sr]k_live_[A-Za-z0-9]{20,}`)},
	{"Google API key", "AIza", regexp.MustCompile(`\bAIza[\w-]{35}`)},
	{"npm token", "npm_", regexp.MustCompile(`\bnpm_[A-Za-z0-9]{36}\b`)},
	{"model provider's API key", "sk-",
		regexp.MustCompile(`\bsk-((ant|proj|svcacct|or-v1)-[\w-]{32,}|[A-Za-z0-9]{32,})`)},
}

// Find returns the kind and the text of a credential of a well-known shape, or two empty strings.
func Find(text string) (kind, match string) {
	for _, s := range shapes {
		if s.hinted(text) {
			if match := s.pattern.FindString(text); match != "" {
				return s.name, match
			}
		}
	}
	return "", ""
}

// Mask replaces each of the known values, and each credential of a well-known shape, with [Mark].
func Mask(text string, known ...string) string {
	for _, value := range known {
		if value != "" {
			text = strings.ReplaceAll(text, value, Mark)
		}
	}
	for _, s := range shapes {
		if s.hinted(text) {
			text = s.pattern.ReplaceAllLiteralString(text, Mark)
		}
	}
	return text
}
