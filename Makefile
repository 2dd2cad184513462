# These are modules of their own, which keeps their libraries out of go.mod.
BENCH := internal/bench
BROWSER_TESTS := internal/browser
MODULES := $(BENCH) $(BROWSER_TESTS) internal/interop

# All but the race tests build as a release does, and so share its compiled packages.
# The flags leave out gin's MessagePack codec and debug information, which are slow to compile.
FLAGS := $(strip $(GOFLAGS) $(shell cat scripts/goflags))
STATIC := CGO_ENABLED=0 GOFLAGS='$(FLAGS)'

# The rest makes checks cheaper to compile. Inlining is a third of the compiler's work, so libraries that
# only checks use go without it, and under the race detector so does every library but Go's own.
CHECK_LIBRARIES := github.com/IBM github.com/chromedp github.com/go-openapi github.com/nats-io github.com/swaggo/swag golang.org/x/tools
uninlined = "-gcflags=$(1)=-dwarf=false -l"
inlined = -gcflags=$(1)=-dwarf=false
# Go's tools collect garbage only when they must. Tests run without those settings.
ROOMY := GOGC=off GOMEMLIMIT=1536MiB
CHECK := $(ROOMY) CGO_ENABLED=0 GOFLAGS='$(FLAGS) $(foreach library,$(CHECK_LIBRARIES),$(call uninlined,$(library)/...))'
RACE := $(ROOMY) CGO_ENABLED=1 GOFLAGS='$(filter-out -trimpath,$(FLAGS)) -race $(call uninlined,all) $(call inlined,std) $(call inlined,github.com/eventweir/...)'
TEST := test -vet=off -count=1 -exec='env -u GOGC -u GOMEMLIMIT'
COMPILE := list -export -test -deps -f '{{/* print nothing */}}'

# `make test` gives the race detector to the packages that every request passes through.
RACED := alerts api api/kafkawire broker/dedup groups groups/push internal/access internal/supervise log

# These run on either engine. `make test` repeats only the first two on the cluster.
ABOVE_ENGINE := api alerts alerts/enrich cdc groups/push connect connect/internal/archive connect/internal/filesource
ON_CLUSTER := WEIR_TEST_ENGINE=cluster $(CHECK) go $(TEST) -p=3 -parallel=6

.PHONY: build run demo compile test test-cluster race lint lint-openapi lint-code torture bench soak overload fuzz release openapi clean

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

# Compile the main module and its tests, so that lint and tests can then run together and share the result.
compile:
	$(CHECK) go $(COMPILE) ./...

# Run every test. Many wait more than they compute, so three packages run at once, and what the later steps
# need is compiled in the gaps. broker/local runs twice, since its seeded sweeps are too slow for the race detector.
test:
	scripts/install-test-tools.sh
	{ $(RACE) nice go $(COMPILE) ./broker/local $(RACED:%=./%); \
		for module in $(MODULES); do $(CHECK) nice go -C $$module $(COMPILE) ./...; done; } & \
	$(CHECK) go $(TEST) -p=3 $$(go list ./... | grep -v $(RACED:%=-e '/weir/%$$')); \
	status=$$?; wait; exit $$status
	$(RACE) go $(TEST) -p=3 -skip='PowerLoss|AtEveryStep|DamageToAnyFile' ./broker/local $(RACED:%=./%)
	$(CHECK) go -C $(BROWSER_TESTS) $(TEST) ./... & browser=$$!; \
	$(ON_CLUSTER) $(addprefix ./,$(wordlist 1,2,$(ABOVE_ENGINE))) \
		$(foreach module,$(filter-out $(BROWSER_TESTS),$(MODULES)),&& $(CHECK) go -C $(module) $(TEST) ./...); \
	status=$$?; wait $$browser && exit $$status

# Run the tests of everything above the engine on a Kafka cluster: a fake one or, with WEIR_TEST_KAFKA=host:port,…,
# that real one, from which everything is DELETED. Tests that are about the local engine say so, and are skipped.
test-cluster:
	scripts/install-test-tools.sh
	$(ON_CLUSTER) -timeout=60m ./broker/cluster $(ABOVE_ENGINE:%=./%)
	$(ON_CLUSTER) -run='Gateways|WindowsEqualSQL' ./cmd/weir

# Give every package the race detector, which takes several times as long.
race:
	scripts/install-test-tools.sh
	$(RACE) go $(TEST) -timeout=30m ./...

lint: lint-openapi lint-code

lint-openapi:
	$(CHECK) scripts/check-openapi.sh

lint-code:
	$(CHECK) scripts/lint.sh . $(MODULES)

# Inflict faults under load and check what clients saw, on one machine and then, alone since it is timed,
# on a Kafka cluster (see test-cluster); then make 10,000 power cuts.
# Repeat or lengthen a run as in: make torture SEED=7 DURATION=20m CUTS=100000
SEED := $(shell date +%s)
DURATION := 150s
CUTS := 10000
torture:
	scripts/install-test-tools.sh redis postgres
	$(STATIC) go test ./internal/torture -count=1 -v -timeout=0 -skip=OnACluster -seed=$(SEED) -duration=$(DURATION)
	$(STATIC) go test ./internal/torture -count=1 -v -timeout=0 -run=OnACluster -seed=$(SEED) -duration=$(DURATION)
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
