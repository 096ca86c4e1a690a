# Five independent reviewers. Two of them look for bugs, each by its own part of the brief.
version: 1
extends: none
reviewers:
  guideline-review: {prompt_file: reviewers/guideline-review.md}
  bug-review: {prompt_file: reviewers/bug-review.md, count: 2}
  security-review: {prompt_file: reviewers/security-review.md}
  regression-review: {prompt_file: reviewers/regression-review.md}
stages:
  - {name: summary, kind: summary}
  - {name: independent review, kind: review}
  - {name: validation, kind: validate}
  - {name: aggregation, kind: aggregate, threshold: 80}
