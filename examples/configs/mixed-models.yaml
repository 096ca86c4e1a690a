# One provider reviews, a second looks at security, and a third judges their findings.
executor: api
model: deepseek/deepseek-v4-pro
reviewers:
  security-review: {executor: claude, model: anthropic/claude-opus-4-5}
stages:
  - {kind: summary, thinking: low}
  - {kind: review}
  - {kind: validate, executor: codex, thinking: high}
  - {kind: aggregate, threshold: 85}
budget: {max_tokens: 3000000}
