version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - lll
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    lll: {line-length: 120, tab-width: 4}
    # Imports run one way: cmd → pipeline → sdk ← plugins. Tests may cross, to run real plugins.
    depguard:
      rules:
        sdk:
          files: ["${base-path}/sdk/**"]
          deny:
            - {pkg: github.com/empanel-dev/empanel/cmd, desc: the SDK stands alone}
            - {pkg: github.com/empanel-dev/empanel/configs, desc: the SDK stands alone}
            - {pkg: github.com/empanel-dev/empanel/pipeline, desc: the SDK stands alone}
            - {pkg: github.com/empanel-dev/empanel/plugins, desc: the SDK stands alone}
        plugins:
          files: ["${base-path}/plugins/**", "!$test"]
          deny:
            - {pkg: github.com/empanel-dev/empanel/cmd, desc: a plugin imports only the SDK}
            - {pkg: github.com/empanel-dev/empanel/configs, desc: a plugin imports only the SDK}
            - {pkg: github.com/empanel-dev/empanel/pipeline, desc: a plugin imports only the SDK}
        pipeline:
          files: ["${base-path}/pipeline/**", "!$test"]
          deny:
            - {pkg: github.com/empanel-dev/empanel/cmd, desc: the host is a library}
            - {pkg: github.com/empanel-dev/empanel/plugins, desc: the host reaches plugins only over RPC}
        temporal:
          files: [$all, "!${base-path}/cmd/empanel-server/**"]
          deny:
            - {pkg: go.temporal.io, desc: only empanel-server links Temporal}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
