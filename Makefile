# tools/ is a module outside go.work, so that its dependencies never move the product's.
IN_TOOLS := GOWORK=off go -C tools
TOOLS    := bin/tools
BINARY   ?= bin/rattan
# Node is only for testing the console and checking its types. scripts/require may put it in $(TOOLS).
WITH_NODE     := PATH="$(CURDIR)/$(TOOLS)/node:$$PATH"
CONSOLE_TOOLS := e2e/console/node_modules/.package-lock.json
# In GOFLAGS, so that the binary which the tests build has it too. By default the detector sleeps for a second at each exit.
WITH_RACE := CGO_ENABLED=1 GOFLAGS="$$GOFLAGS -race" GORACE=atexit_sleep_ms=0

.PHONY: build run tools test test-bicep test-deploy package soak bench bench-replicas bench-catalogs generate lint
.DELETE_ON_ERROR:

build:
	@scripts/require go
	go build -o $(BINARY) ./cmd/rattan

run:
	@scripts/require go haproxy curl
	@$(MAKE) --no-print-directory build
	@exec $(BINARY) dev

tools: $(TOOLS)/buf $(TOOLS)/golangci-lint $(TOOLS)/grpcurl $(CONSOLE_TOOLS)

# Vetting is left to lint. The longest package, e2e, starts first.
test: $(TOOLS)/grpcurl $(CONSOLE_TOOLS)
	@scripts/require go haproxy zookeeper javac gcc curl nomad consul chromium systemd-analyze python3
	$(WITH_NODE) $(WITH_RACE) go test -vet=off -tags '$(TAGS)' -timeout 30m ./e2e work
	$(IN_TOOLS) test ./findingsdoc

# Apart from the rest, since the compiler and its runtime take 700 MB. CI adds it to them, with TAGS=bicep.
test-bicep:
	@scripts/require go bicep
	PATH="$$PATH:$(CURDIR)/$(TOOLS)" go test -vet=off -tags bicep -run '^TestBicep$$' ./cmd/rattan/internal/cli

# Not in CI, for its time. As root: it installs the .deb, and removes it.
test-deploy: package
	@scripts/require go git haproxy zookeeper curl systemd-analyze prometheus
	PATH="$$PATH:$(CURDIR)/$(TOOLS)" go test ./e2e -v -count 1 -timeout 20m -tags deploy -run '^TestDeploy'

package: $(TOOLS)/nfpm
	@scripts/require go
	scripts/package

FAULTS ?= 200
SEED   ?= $(shell date +%s)
soak:
	@scripts/require go haproxy zookeeper gcc
	$(WITH_RACE) go test ./e2e -v -count 1 -timeout 0 -run '^TestFaults$$' -faults $(FAULTS) -seed $(SEED)

# BENCH=-quick measures at small sizes.
bench:
	@scripts/require go haproxy wrk
	go run ./e2e/bench $(BENCH)

bench-replicas:
	@scripts/require go zookeeper
	go run ./e2e/bench -only replicas

bench-catalogs:
	@scripts/require go haproxy nomad consul
	go test ./e2e -timeout 0 -run '^$$' -benchtime 1x -bench '^Benchmark(Consul|Nomad)$$'

generate: $(TOOLS)/buf bin/proto-imports
	$(TOOLS)/buf format --write proto
	$(TOOLS)/buf generate
	$(IN_TOOLS) run ./findingsdoc ../internal/finding ../docs/findings.md
	$(TOOLS)/buf build --as-file-descriptor-set --output bin/protos.binpb
	go run ./cmd/rattan/internal/reference bin/protos.binpb docs/reference

# The linter's cache holds paths, so one that checkouts share reports the files of another.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: $(TOOLS)/buf $(TOOLS)/golangci-lint bin/proto-imports $(CONSOLE_TOOLS)
	cd e2e/console && $(WITH_NODE) npm run --silent check
	go vet -tags deploy,bicep work
	$(IN_TOOLS) vet ./...
	$(TOOLS)/buf lint proto
	$(TOOLS)/golangci-lint run ./... ./e2e/...
	cd tools && GOWORK=off ../$(TOOLS)/golangci-lint run --config ../.golangci.yml ./...

$(CONSOLE_TOOLS): e2e/console/package-lock.json
	@scripts/require node
	cd e2e/console && $(WITH_NODE) npm ci --ignore-scripts --no-audit --no-fund

bin/proto-imports: tools/go.sum tools/protoimports/main.go
	$(IN_TOOLS) run ./protoimports ../$@
	@touch $@

$(TOOLS)/buf $(TOOLS)/golangci-lint $(TOOLS)/grpcurl $(TOOLS)/nfpm: scripts/tool
	scripts/tool $(@F)
	@touch $@
