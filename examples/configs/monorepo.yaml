# A reviewer runs only when a change touches its paths.
extends: team
reviewers:
  api-contract:
    prompt: Find changes that break an existing client, such as a removed field or a new required one.
    paths: ["proto/**", "services/*/api/**"]
  accessibility:
    prompt: Find controls that a keyboard or a screen reader cannot use.
    paths: ["web/**"]
  billing-vet:
    plugin: command
    validate: false
    options: {command: [go, vet, ./...], format: errorformat, dir: services/billing}
    paths: ["services/billing/**"]
instructions:
  - paths: ["services/billing/**"]
    text: Money is a whole number of cents. A float that holds money is a defect.
exclude: ["web/storybook-static/**"]
