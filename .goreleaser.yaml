version: 2
project_name: empanel

builds:
  - &build
    id: empanel
    main: ./cmd/empanel
    binary: empanel
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/empanel-dev/empanel/cmd/empanel/internal/cli.version={{.Version}}"]
    targets: [linux_amd64, linux_arm64, darwin_arm64, windows_amd64]
  - <<: *build
    id: empanel-server
    main: ./cmd/empanel-server
    binary: empanel-server
    targets: [linux_amd64]

archives:
  - id: empanel
    ids: [empanel]
    name_template: "empanel_{{.Version}}_{{.Os}}_{{.Arch}}"
    files: [README.md, docs/*.md]
    format_overrides:
      - {goos: windows, formats: [zip]}
  - id: empanel-server
    ids: [empanel-server]
    name_template: "empanel-server_{{.Version}}_{{.Os}}_{{.Arch}}"
    files: [docs/server.md]

changelog:
  disable: true
