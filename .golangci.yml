version: "2"

run:
  tests: true
  relative-path-mode: cfg

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - wastedassign

  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(.*\.)?(Close|Rollback|Fprint(f|ln)?)` is not checked'
      # Tests misspell on purpose, to see the hint that a user gets.
      - linters: [misspell]
        path: _test\.go$

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB,*rapid.T"}]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: var-naming

    # Imports point down: cmd, the root package, api and console, reconcile,
    # consumer, publisher, closer, store, broker, gateway, then order and the
    # leaves. Each rule names a layer and the folders that may not import it.
    depguard:
      rules:
        root:
          files: ["!$test", "${config-path}/{internal/api,internal/console,reconcile,consumer,publisher,internal/closer,store,migrations,broker,gateway,order,internal/mapping,internal/metrics,internal/testenv}/**"]
          deny:
            - {pkg: github.com/lapse/lapse$, desc: imports point down}
        api:
          files: ["!$test", "${config-path}/{reconcile,consumer,publisher,internal/closer,store,migrations,broker,gateway,order,internal/mapping,internal/metrics,internal/testenv}/**"]
          deny:
            - {pkg: github.com/lapse/lapse/internal/api, desc: imports point down}
            - {pkg: github.com/lapse/lapse/internal/console, desc: imports point down}
        reconcile:
          files: ["!$test", "${config-path}/{consumer,publisher,internal/closer,store,migrations,broker,gateway,order,internal/mapping,internal/metrics,internal/testenv}/**"]
          deny:
            - {pkg: github.com/lapse/lapse/reconcile, desc: imports point down}
        consumer:
          files: ["!$test", "${config-path}/{publisher,internal/closer,store,migrations,broker,gateway,order,internal/mapping,internal/metrics,internal/testenv}/**"]
          deny:
            - {pkg: github.com/lapse/lapse/consumer, desc: imports point down}
        publisher:
          files: ["!$test", "${config-path}/{internal/closer,store,migrations,broker,gateway,order,internal/mapping,internal/metrics,internal/testenv}/**"]
          deny:
            - {pkg: github.com/lapse/lapse/publisher, desc: imports point down}
        closer:
          files: ["!$test", "${config-path}/{store,migrations,broker,gateway,order,internal/mapping,internal/metrics,internal/testenv}/**"]
          deny:
            - {pkg: github.com/lapse/lapse/internal/closer, desc: imports point down}
        store:
          files: ["!$test", "${config-path}/{broker,gateway,order,internal/mapping,internal/metrics,internal/testenv}/**"]
          deny:
            - {pkg: github.com/lapse/lapse/internal/store, desc: imports point down}
            - {pkg: github.com/lapse/lapse/migrations, desc: imports point down}
        broker:
          files: ["!$test", "${config-path}/{gateway,order,internal/mapping,internal/metrics,internal/testenv}/**"]
          deny:
            - {pkg: github.com/lapse/lapse/broker, desc: imports point down}
        gateway:
          files: ["!$test", "${config-path}/{order,internal/mapping,internal/metrics,internal/testenv}/**"]
          deny:
            - {pkg: github.com/lapse/lapse/gateway, desc: imports point down}
        vocabulary:
          files: ["!$test", "${config-path}/order/**"]
          deny:
            - {pkg: github.com/lapse/lapse/, desc: the vocabulary depends on nothing}
