// Package configs embeds the presets and the prompts, which are plain files.
package configs

import "embed"

// FS holds base.yaml, a NAME.yaml for each preset, the built-in reviewers' briefs in reviewers/ and
// the host's prompts in prompts/.
//
//go:embed *.yaml */*.md
var FS embed.FS
