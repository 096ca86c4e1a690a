# The settings under every pipeline, `extends: none` too.
version: 1
detect: [pi, claude, codex, api]
timeout: 30m
guidelines:
  - AGENTS.md
  - CLAUDE.md
  - GEMINI.md
  - REVIEW.md
  - .cursorrules
  - .github/copilot-instructions.md
  - auto # Contributor guides, style guides and the rules of other review tools, within a size.
retry: {max_attempts: 2}
max_concurrent: 16
max_shard_tokens: 120000
related_code: 25
state: {max_age: 720h, max_mb: 4096}
loop: {pipeline: team, max_attempts: 3, max_fixers: 5, min_severity: medium}
