version: 2
project_name: ringward
builds:
  - main: ./cmd/ringward
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
archives:
  - formats: [tar.gz]
    files: [README.md, CHANGELOG.md, docs/*, deploy/*]
changelog:
  disable: true
