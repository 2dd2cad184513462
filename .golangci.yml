version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  disable:
    - govet # scripts/lint.sh runs go vet itself
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        gin-stays-in-api:
          # The benchmark's baseline is a gin handler that does nothing.
          files: ["!**/api/**", "!**/internal/bench/**"]
          deny:
            - pkg: github.com/gin-gonic/gin
              desc: only package api knows the HTTP framework
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - common-false-positives
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
