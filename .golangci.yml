version: "2"
linters:
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    forbidigo:
      forbid:
        - pattern: ^exec\.Command(Context)?$
          msg: use internal/base/subprocess, or internal/task/child in the wrapper
        - pattern: ^(syscall|unix)\.Flock$
          msg: use internal/base/safefile
  exclusions:
    rules:
      - path: _test\.go$|(^|/)(test|internal/base/(subprocess|safefile))/
        linters: [forbidigo]
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
