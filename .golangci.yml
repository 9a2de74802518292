version: "2"
run:
  allow-serial-runners: true
  build-tags: [deploy, bicep]
linters:
  default: standard
  # "make lint" runs go vet itself.
  disable: [govet]
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - gosec
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        # Services know each other only through gRPC. Go keeps each one's internal/ to itself;
        # this keeps their public packages to cmd/ and to tests.
        services:
          files: ["**/services/**", "**/gateway/**", "**/agent/**", "**/internal/**", "!**/cmd/**", "!**/e2e/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: "github.com/rattan-dev/rattan/services/registry$", desc: call it through gRPC}
            - {pkg: "github.com/rattan-dev/rattan/services/renderer$", desc: call it through gRPC}
            - {pkg: "github.com/rattan-dev/rattan/services/validator$", desc: call it through gRPC}
            - {pkg: "github.com/rattan-dev/rattan/gateway$", desc: only cmd/ wires it}
            - {pkg: "github.com/rattan-dev/rattan/agent$", desc: only cmd/ wires it}
    gosec:
      excludes:
        # Rattan's job is to run the programs and open the paths that its operator names.
        - G204
        - G304
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: '_test\.go$|^e2e/', linters: [gosec]}
      # Names follow the generated type, Acl.
      - {text: 'var-naming: .*Acl.* should be .*ACL', linters: [revive]}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/rattan-dev/rattan]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
