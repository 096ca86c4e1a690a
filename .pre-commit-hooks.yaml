- id: empanel
  name: empanel review
  description: Review what is staged. pre-commit builds empanel from this repository.
  entry: empanel review --staged
  args: [--pipeline=quick, --fail-on=high]
  language: golang
  stages: [pre-commit]
  pass_filenames: false
  always_run: true
  verbose: true

- id: empanel-installed
  name: empanel review
  description: Review what is staged, with the empanel that is on PATH.
  entry: empanel review --staged
  args: [--pipeline=quick, --fail-on=high]
  language: system
  stages: [pre-commit]
  pass_filenames: false
  always_run: true
  verbose: true
