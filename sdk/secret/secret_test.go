package secret

import (
	"strings"
	"testing"
)

// The samples are put together here, so that scanners do not take this file for a leak.
var (
	body   = strings.Repeat("Ab1", 12)
	jwt    = "eyJ" + body + ".eyJ" + body + "." + body + "-_" + body
	header = "-----BEGIN RSA " + "PRIVATE KEY-----"
)

func TestShapes(t *testing.T) {
	for sample, want := range map[string]string{
		header + "\n" + body + "\r\n" + body: "private key",
		header + `\n` + body:                 "private key",
		"AKIA" + strings.Repeat("A1", 8):     "AWS access key",
		"ghp_" + body:                        "GitHub token",
		"ghs_" + body:                        "GitHub token",
		"ghs_123456_" + jwt:                  "GitHub token",
		"ghs_" + jwt:                         "GitHub token",
		"ghs_123456_" + jwt[:30]:             "GitHub token",
		"github_pat_" + body + body:          "GitHub token",
		"glpat-" + body:                      "GitLab token",
		"xoxb-1" + body:                      "Slack token",
		"sk_live_" + body:                    "Stripe live key",
		"AIza" + body[:35]:                   "Google API key",
		"npm_" + body:                        "npm token",
		"sk-ant-" + body:                     "model provider's API key",
		"sk-" + body:                         "model provider's API key",
	} {
		text := `key = "` + sample + `";`
		if kind, match := Find(text); kind != want || match != sample {
			t.Errorf("Find(%q) = %q, %q", text, kind, match)
		}
		if got, want := Mask(text+text), strings.Repeat(`key = "`+Mark+`";`, 2); got != want {
			t.Errorf("Mask(%q) = %q", text, got)
		}
	}
}

func TestOrdinaryTextIsLeftAlone(t *testing.T) {
	for _, text := range []string{"", "task-" + body, "ghp_short", "npm_config_prefix",
		"ghs_2026_hazard_statements_for_every_product.md",
		"-----BEGIN PUBLIC KEY-----\n" + body, "sk-learn-is-a-library-with-a-very-long-name"} {
		if kind, _ := Find(text); kind != "" || Mask(text) != text {
			t.Errorf("%q was taken for a %s", text, kind)
		}
	}
}

func TestKnownValues(t *testing.T) {
	if got := Mask("a hunter2 b", "", "hunter2"); got != "a "+Mark+" b" {
		t.Errorf("got %q", got)
	}
}
