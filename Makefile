# The benchmark is a module of its own, which keeps its peers out of go.mod.
BENCH := internal/bench

.PHONY: build run demo test lint bench openapi clean

# Build bin/weir. This and `run` need only Go.
build:
	go build -o bin/weir ./cmd/weir

# Serve on 127.0.0.1:8080. Pass flags as in: make run ARGS='--listen 127.0.0.1:9000'
run: build
	bin/weir serve $(ARGS)

# Watch a temporary Postgres's changes become alerts. Installs Postgres if it is missing.
demo: build
	scripts/install-test-tools.sh postgres curl
	bin/weir demo $(ARGS)

# Run every test, the product's under the race detector.
test:
	scripts/install-test-tools.sh
	CGO_ENABLED=1 go test -race -count=1 ./...
	go -C $(BENCH) test -count=1 ./...

lint:
	scripts/lint.sh . $(BENCH)
	scripts/check-openapi.sh

# Measure against the targets. List the options with: make bench ARGS=-h
bench:
	scripts/install-test-tools.sh redis postgres
	go -C $(BENCH) build -o "$(CURDIR)/bin/bench" .
	bin/bench $(ARGS)

# Regenerate the OpenAPI description from the handlers.
openapi:
	go generate ./openapi

clean:
	rm -rf bin
