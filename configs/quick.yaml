# One reviewer with a broad brief. Its findings are still validated.
version: 1
extends: none
reviewers:
  quick-review: {prompt_file: reviewers/quick-review.md}
stages:
  - {name: summary, kind: summary}
  - {name: independent review, kind: review}
  - {name: validation, kind: validate}
  - {name: aggregation, kind: aggregate, threshold: 80}
