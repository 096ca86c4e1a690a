// Package redact makes text fit to keep: without secrets, and of a bounded size.
package redact

import (
	"strings"

	"github.com/empanel-dev/empanel/sdk/secret"
)

// Secrets are the values that a run must never show.
type Secrets []string

// Mask hides the secrets, and credentials of well-known shapes.
func (s Secrets) Mask(text string) string { return secret.Mask(text, s...) }

// Clip masks first, so that no secret is cut in half and missed.
func (s Secrets) Clip(text string, limit int) string { return Clip(s.Mask(text), limit) }

// Clip returns valid UTF-8 of about limit bytes at most.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
