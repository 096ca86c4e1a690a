# No model: conflict markers, credentials, reordered text and broken syntax.
version: 1
extends: none
reviewers:
  checks: {plugin: checks, validate: false}
stages:
  - {name: independent review, kind: review}
  - {name: aggregation, kind: aggregate, threshold: 80}
