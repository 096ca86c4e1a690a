package checks

import (
	"regexp"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

var (
	placeholder = regexp.MustCompile(`(?i)example|sample|dummy|placeholder|redacted|your[_-]|x{6}|0{8}` +
		`|12345678|abcdefgh`)
	keyBody = regexp.MustCompile(`[A-Za-z0-9+/]{40}`)
	// What may stand between a key's first line and its body.
	keyHeader = regexp.MustCompile(`^\s*((Proc-Type|DEK-Info|Version|Comment):|$)`)
)

func (s source) credentials() []sdk.Finding {
	var findings []sdk.Finding
	for number, text := range s.Added() {
		if kind := s.credential(number, text); kind != "" {
			finding := s.finding(number, sdk.Critical, "security", "Credential in the code: "+kind,
				"Anyone who can read the repository or its history can use it. "+
					"Revoke it, and read the new one from the environment or a secret store.")
			if kind == "private key" {
				// The rest of the line may be key material in a form that masking does not know.
				if before, _, found := strings.Cut(finding.Evidence, secret.Mark); found {
					finding.Evidence = before + secret.Mark
				}
			}
			findings = append(findings, finding)
		}
	}
	return findings
}

// credential returns the kind of a real-looking credential on the line, or "".
func (s source) credential(number int, text string) string {
	for rest := text; ; {
		kind, match := secret.Find(rest)
		switch {
		case kind == "":
			return ""
		case kind == "private key":
			// Code that parses keys names the first line too. Tests need whole keys.
			_, after, _ := strings.Cut(text, "PRIVATE KEY")
			if !s.fixture() && (keyBody.MatchString(after) || s.bodyFollows(number)) {
				return kind
			}
		case !placeholder.MatchString(match):
			return kind
		}
		rest = strings.ReplaceAll(rest, match, " ")
	}
}

func (s source) bodyFollows(number int) bool {
	for next := number + 1; next <= number+5; next++ {
		if !keyHeader.MatchString(s.line(next)) {
			return keyBody.MatchString(s.line(next))
		}
	}
	return false
}
