# The baseline that other pipelines are measured against: one call with a one-line brief and the diff.
version: 1
extends: none
guidelines: []
related_code: 0
reviewers:
  bare-review: {prompt: Review this change for bugs.}
stages:
  - {name: review, kind: review}
  - {name: aggregation, kind: aggregate, threshold: 0}
