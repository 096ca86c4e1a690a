# The ticket that the branch is named after goes to every reviewer, and CODEOWNERS sorts the findings.
stages:
  - name: ticket
    kind: context
    plugin: command
    options: {command: [python3, ./ticket.py]}
    env: [JIRA_URL, JIRA_USER, JIRA_TOKEN]
    timeout: 1m
  - {kind: summary, when: {min_lines: 100}}
  - {kind: review}
  - {kind: validate}
  - name: owners
    kind: filter
    plugin: owners
    options:
      drop: ["@acme/upstream-sync"]
      raise: ["@acme/payments"]
