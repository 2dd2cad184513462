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
        # The layers of docs/architecture.md, from the top. Tests may cross them.
        only-the-wiring-names-an-engine:
          files: ["$all", "!**/cmd/**", "!**/internal/gateway/**", "!**/internal/testengine/**", "!$test"]
          deny:
            - {pkg: github.com/eventweir/weir/broker/local, desc: use broker.Engine}
            - {pkg: github.com/eventweir/weir/broker/cluster, desc: use broker.Engine}
        jobs:
          files: ["**/alerts/**", "**/cdc/**", "**/connect/**", "!$test"]
          deny:
            - {pkg: github.com/eventweir/weir/api, desc: imports point down}
        groups-and-schemas:
          files: ["**/groups/**", "**/schemas/**", "!$test"]
          deny:
            - {pkg: github.com/eventweir/weir/api, desc: imports point down}
            - {pkg: github.com/eventweir/weir/alerts, desc: imports point down}
            - {pkg: github.com/eventweir/weir/cdc, desc: imports point down}
            - {pkg: github.com/eventweir/weir/connect, desc: imports point down}
        engines:
          files: ["**/broker/**", "!$test"]
          deny:
            - {pkg: github.com/eventweir/weir/api, desc: imports point down}
            - {pkg: github.com/eventweir/weir/alerts, desc: imports point down}
            - {pkg: github.com/eventweir/weir/cdc, desc: imports point down}
            - {pkg: github.com/eventweir/weir/connect, desc: imports point down}
            - {pkg: github.com/eventweir/weir/groups, desc: imports point down}
            - {pkg: github.com/eventweir/weir/schemas, desc: imports point down}
        storage:
          files: ["**/log/**", "**/internal/batch/**", "**/internal/disk/**", "!$test"]
          list-mode: lax
          allow: [github.com/eventweir/weir/log, github.com/eventweir/weir/internal/batch, github.com/eventweir/weir/internal/disk]
          deny:
            - {pkg: github.com/eventweir/weir/, desc: imports point down}
        client:
          files: ["**/client/*.go", "!$test"]
          deny:
            - {pkg: github.com/eventweir/weir/, desc: the client stands alone}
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
