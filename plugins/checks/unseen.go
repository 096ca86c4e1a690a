package checks

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

var (
	// reordering holds the controls that turn text to run from right to left, or override its direction.
	reordering  = regexp.MustCompile(`[\x{202B}\x{202D}\x{202E}\x{2067}]`)
	rightToLeft = regexp.MustCompile(`[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Thaana}\p{Nko}]`)
	translation = regexp.MustCompile(`(?i)\.(po|pot|xlf|xliff|arb|ftl|strings|xcstrings|resx|properties)$|` +
		`(^|/)(locales?|i18n|l10n|lang|translations?|values-[\w+-]+)/.*\.(json|ya?ml|toml|xml)$`)
	crlfShebang = regexp.MustCompile(`^#![ \t]*/.*\r\n`)
)

// reordered finds the controls on lines that have no right-to-left text to need them.
func (s source) reordered() (findings []sdk.Finding) {
	if translation.MatchString(s.Path) {
		return nil
	}
	for number, text := range s.Added() {
		if control := reordering.FindString(text); control != "" && !rightToLeft.MatchString(text) {
			findings = append(findings, s.finding(number, sdk.High, "security", "Hidden character that reorders text",
				fmt.Sprintf("%U makes an editor show this line in another order than the one in which it runs. "+
					"Remove it, or write it as an escape.", []rune(control)[0])))
		}
	}
	return findings
}

// shebang takes the file's bytes, since its lines have lost their ends.
func (s source) shebang(data []byte) []sdk.Finding {
	for number, text := range s.Added() {
		if number == 1 && strings.HasPrefix(text, "#!") && crlfShebang.Match(data) {
			return []sdk.Finding{s.finding(1, sdk.Medium, "syntax", "The #! line ends in CRLF",
				"Unix takes the carriage return as part of the command, so the script does not start. "+
					"Save the file with LF line ends.")}
		}
	}
	return nil
}
