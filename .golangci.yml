version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
run:
  timeout: 20m
  allow-serial-runners: true
