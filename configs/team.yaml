# Three reviewers: the review loop's panel.
version: 1
extends: none
reviewers:
  guideline-review: {prompt_file: reviewers/guideline-review.md}
  bug-review: {prompt_file: reviewers/bug-review.md}
  security-review: {prompt_file: reviewers/security-review.md}
stages:
  - {name: summary, kind: summary}
  - {name: independent review, kind: review}
  - {name: validation, kind: validate}
  - {name: aggregation, kind: aggregate, threshold: 80}
