version: 1
config: review.yaml
fail_on: high
lost_after: 30s
forges:
  work:
    kind: github
    repos: [acme/*]
    drafts: false
    forks: false
