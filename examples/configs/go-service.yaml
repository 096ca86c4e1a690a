# Linters go first, so that the panel sees what they found and looks for the rest.
reviewers:
  vet:
    plugin: command
    validate: false
    options: {command: [go, vet, ./...], format: errorformat, errorformat: [govet]}
    paths: ["*.go"]
  # Validation stays on, so a model sifts this linter's findings.
  lint:
    plugin: command
    options:
      command:
        - golangci-lint
        - run
        - --output.sarif.path=stdout
        - --show-stats=false
        - --path-mode=abs
        - --allow-serial-runners
        # Its own limits would hide a new diagnostic behind old ones.
        - --max-issues-per-linter=0
        - --max-same-issues=0
      format: sarif
    paths: ["*.go"]
  migrations:
    prompt: Check that each migration can be rolled back, and locks no large table.
    paths: ["migrations/**"]
stages:
  - {name: linters, kind: review, reviewers: [vet, lint]}
  - {kind: summary}
  - {name: panel, kind: review, see_findings: true}
  - {kind: validate}
