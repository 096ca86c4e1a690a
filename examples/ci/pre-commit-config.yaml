# Save as .pre-commit-config.yaml.
repos:
  - repo: https://github.com/empanel-dev/empanel
    rev: main # Pin this to a commit.
    hooks:
      - id: empanel # or empanel-installed, for the one on PATH
        args: [--pipeline=quick, --fail-on=high]
