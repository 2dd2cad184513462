# These are modules of their own, which keeps their libraries out of go.mod.
BENCH := internal/bench
BROWSER_TESTS := internal/browser

# All but the race tests build as a release does, and so share its compiled packages.
# The flags leave out gin's MessagePack codec and debug information, which are slow to compile.
FLAGS := $(strip $(GOFLAGS) $(shell cat scripts/goflags))
STATIC := CGO_ENABLED=0 GOFLAGS='$(FLAGS)'
RACE := CGO_ENABLED=1 GOFLAGS='$(filter-out -trimpath,$(FLAGS))'

# `make test` gives the race detector to the packages that every request passes through.
RACED := alerts api broker/dedup groups groups/push internal/access internal/supervise log

.PHONY: build run demo test race lint torture bench soak overload fuzz release openapi clean

# Build bin/weir. This and `run` need only Go.
build:
	$(STATIC) go build -o bin/weir ./cmd/weir

# Serve on 127.0.0.1:8080. Pass flags as in: make run ARGS='--listen 127.0.0.1:9000'
run: build
	bin/weir serve $(ARGS)

# Watch a temporary Postgres's changes become alerts. Installs Postgres if it is missing.
demo: build
	scripts/install-test-tools.sh postgres curl
	bin/weir demo $(ARGS)

# Run every test. Many wait more than they compute, so three packages run at once.
# broker/local runs twice, since its seeded sweeps are too slow for the race detector.
test:
	scripts/install-test-tools.sh
	$(RACE) go test -race -p=3 -vet=off -count=1 -skip='PowerLoss|AtEveryStep|DamageToAnyFile' ./broker/local $(RACED:%=./%)
	$(STATIC) go test -p=3 -vet=off -count=1 $$(go list ./... | grep -v $(RACED:%=-e '/weir/%$$'))
	$(STATIC) go -C $(BENCH) test -vet=off -count=1 ./...
	$(STATIC) go -C $(BROWSER_TESTS) test -vet=off -count=1 ./...

# Give every package the race detector, which takes several times as long.
race:
	scripts/install-test-tools.sh
	$(RACE) go test -race -vet=off -count=1 -timeout=30m ./...

lint:
	$(STATIC) scripts/lint.sh . $(BENCH) $(BROWSER_TESTS)
	$(STATIC) scripts/check-openapi.sh

# Inflict faults under load and check what clients saw; then make 10,000 power cuts.
# Repeat or lengthen a run as in: make torture SEED=7 DURATION=20m CUTS=100000
SEED := $(shell date +%s)
DURATION := 150s
CUTS := 10000
torture:
	scripts/install-test-tools.sh redis postgres
	$(STATIC) go test ./internal/torture -count=1 -v -timeout=0 -seed=$(SEED) -duration=$(DURATION)
	$(STATIC) go test ./broker/local -count=1 -v -timeout=0 -run='SurvivePowerLoss$$|^TestPowerLossDuringCompaction' -seed=$(SEED) -cuts=$$((($(CUTS) + 1) / 2))

# Measure against the targets. List the options with: make bench ARGS=-h
bench:
	scripts/install-test-tools.sh redis postgres
	$(STATIC) go -C $(BENCH) build -o "$(CURDIR)/bin/bench" .
	$(STATIC) bin/bench $(ARGS)

# Look for leaks under a light load, as in: make soak SOAK=2h
SOAK ?= 20m
soak:
	scripts/install-test-tools.sh postgres
	$(STATIC) go test -count=1 -timeout=0 -v ./internal/stress -run Soak -soak $(SOAK)

# Check memory, refusals and recovery under far too much load. It wants an idle machine.
overload:
	$(STATIC) go test -count=1 -v ./internal/stress -run 'TenTimes|Thousands' -overload

# Fuzz each parser in turn, as in: make fuzz FUZZTIME=5m FUZZ=Cursor
FUZZTIME ?= 10s
fuzz:
	$(STATIC) scripts/fuzz.sh $(FUZZTIME) $(FUZZ)

# Build archives and checksums in dist/, as in: make release VERSION=v1.2.3 TARGETS=linux/amd64
release:
	scripts/release.sh $(TARGETS)

# Regenerate the OpenAPI description from the handlers.
openapi:
	$(STATIC) go generate ./openapi

clean:
	rm -rf bin dist
