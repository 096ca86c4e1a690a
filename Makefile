# Targets that need a tool beyond Go install it with .ci/tools.
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/empanel-tools
LINT := $(TOOLS)/lint/bin
JS := PATH="$(TOOLS)/node/bin:$$PATH" $(TOOLS)/js/bin

# Build tags of the tests that run real tools. Each has a target test-TAG, and is linted.
TAGS := browser cifiles agents examples forges cases cluster sandbox

.PHONY: models compatible fuzz bench-cluster try-server lint-api record-api release soak soak-mutants bench build cross generate lint lint-go lint-proto lint-shell lint-js lint-python python-stubs test test-tools test-ci-files $(TAGS:%=test-%)

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build ./...

generate:
	.ci/tools lint
	$(LINT)/buf generate

MODELS := plugins/api/internal/models
PI_MODELS := $(TOOLS)/pi/lib/node_modules/@earendil-works/pi-coding-agent/node_modules/@earendil-works/pi-ai

# FROM is a copy of models.dev's api.json, or pi for the list that comes with the pinned Pi.
models:
	$(if $(filter pi,$(FROM)),.ci/tools pi)
	go run ./$(MODELS)/refresh "$(if $(filter pi,$(FROM)),$(PI_MODELS),$(or $(FROM),https://models.dev/api.json))" $(MODELS)/table.json
	go test ./$(MODELS)

lint: lint-go lint-api lint-proto lint-shell lint-js lint-python

lint-go:
	.ci/tools lint
	go vet -tags "$(TAGS) bench mutants" ./...
	$(LINT)/golangci-lint run $(TAGS:%=--build-tags=%) --build-tags=bench,mutants ./...

# Generates into a spare folder, to show that the committed code is current.
lint-proto:
	.ci/tools lint
	$(LINT)/buf lint
	out=$$(mktemp -d) && trap 'rm -r "$$out"' EXIT && $(LINT)/buf generate --output "$$out" && \
		diff -ru --exclude=handshake.go --exclude='*.proto' sdk/proto "$$out/sdk/proto"

lint-shell:
	.ci/tools lint
	$(LINT)/shellcheck .ci/run .ci/tools .ci/release $(shell git ls-files '*.sh')

PI_JS := $(wildcard plugins/pi/*.js)

lint-js:
	.ci/tools js
	$(JS)/oxlint --deny-warnings -D correctness -D suspicious $(PI_JS) pipeline/report/html/page.js pipeline/report/testdata/browser.mjs
	$(JS)/tsc --noEmit --strict --allowJs --checkJs --module nodenext --target es2023 \
		--typeRoots $(TOOLS)/js/lib/node_modules/@types --types node $(PI_JS)
	$(JS)/tsc --noEmit --strict --allowJs --checkJs --target es2023 --lib es2023,dom pipeline/report/html/page.js

python-stubs:
	.ci/tools py
	cd examples/python-reviewer && $(TOOLS)/py/bin/python -m grpc_tools.protoc -I ../../sdk/proto --python_out=. --pyi_out=. plugin.proto

PYTHON := examples/python-reviewer/reviewer.py examples/team-stages/ticket.py

lint-python: python-stubs
	$(TOOLS)/py/bin/ruff check --no-cache $(PYTHON)
	$(TOOLS)/py/bin/ruff format --no-cache --check --line-length 120 $(PYTHON)
	$(TOOLS)/py/bin/mypy --config-file=examples/python-reviewer/mypy.ini --cache-dir=$(TOOLS)/py/cache $(PYTHON)

test:
	go test -race ./...

bench: build
	.ci/tools pi
	EMPANEL=$(CURDIR)/bin/empanel EMPANEL_TOOLS=$(TOOLS) go test -tags bench -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 3x -timeout 30m ./cmd/empanel/bench

soak:
	go test -count=1 -v -parallel 4 -timeout 2h ./cmd/empanel/soak -seeds $(or $(SEEDS),1000)

soak-mutants:
	go test -tags mutants -count=1 -v -timeout 30m -run CanFail ./cmd/empanel/soak

release:
	.ci/release

APIDIFF := GOFLAGS=-trimpath $(TOOLS)/apidiff/bin/apidiff -m

# apidiff exits 0 whatever it finds, so any output is the failure.
compatible:
	.ci/tools lint apidiff
	$(LINT)/buf breaking --against .ci/released/plugin.proto sdk/proto/plugin.proto
	broken=$$($(APIDIFF) -incompatible .ci/released/api.export $$(go list -m)) && echo "$$broken" && test -z "$$broken"

# An addition that is not on record could be taken out again unseen.
lint-api: compatible
	added=$$($(APIDIFF) .ci/released/api.export $$(go list -m); diff .ci/released/plugin.proto sdk/proto/plugin.proto); \
		test -z "$$added" || { echo "$$added"; echo 'To keep this for good, run make record-api.'; exit 1; }

record-api: compatible
	$(APIDIFF) -w .ci/released/api.export $$(go list -m)
	cp sdk/proto/plugin.proto .ci/released/
	go test ./cmd/empanel/internal/cli -run Released -record

test-tools: $(TAGS:%=test-%)

test-agents:
	.ci/tools pi pi-old claude codex gemini
	EMPANEL_TOOLS=$(TOOLS) go test -tags agents -count=1 -timeout 15m ./plugins/agenttest

test-browser:
	.ci/tools browser
	EMPANEL_TOOLS=$(TOOLS) go test -tags browser -count=1 -v -run Browser ./pipeline/report

test-examples: python-stubs
	.ci/tools lint
	EMPANEL_TOOLS=$(TOOLS) go test -tags examples -count=1 ./examples

test-cifiles: test-ci-files

test-ci-files:
	.ci/tools lint cifiles
	EMPANEL_TOOLS=$(TOOLS) go test -tags cifiles -count=1 ./examples/ci ./examples/deploy ./pipeline/report
	go test -tags cifiles -count=1 -run CIFile ./cmd/empanel

test-forges:
	.ci/tools gitea
	EMPANEL_TOOLS=$(TOOLS) go test -tags forges -count=1 -run Gitea ./cmd/empanel

test-cases:
	.ci/tools node python
	PATH="$(TOOLS)/node/bin:$(TOOLS)/python/bin:$$PATH" go test -tags cases -count=1 -run TestProofs ./cmd/empanel/internal/eval

test-sandbox:
	.ci/tools bwrap node python
	PATH="$(TOOLS)/bwrap/bin:$(TOOLS)/node/bin:$(TOOLS)/python/bin:$$PATH" go test -tags sandbox -count=1 $(FLAGS) ./pipeline/internal/sandbox

CLUSTER := EMPANEL_BIN=$(CURDIR)/bin EMPANEL_TOOLS=$(TOOLS) go test -tags cluster -count=1 -v ./cmd/empanel-server

test-cluster: build
	.ci/tools temporal gitea
	$(CLUSTER) $(FLAGS)

bench-cluster: build
	.ci/tools temporal
	$(CLUSTER) -run '^$$' -bench . -benchtime 1x -timeout 30m $(FLAGS)

try-server: build
	.ci/tools temporal
	PATH="$$PATH:$(TOOLS)/temporal/bin" bin/empanel-server dev $(FLAGS)

# Runs every fuzz target in turn. A failing input is written to the package's testdata: commit it.
fuzz:
	git grep -o '^func Fuzz[A-Za-z]*' -- '$(or $(DIR),.)/*_test.go' | while IFS=': ' read -r file _ name; do \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$name\$$" -fuzztime $(or $(FUZZTIME),3m) -fuzzminimizetime 200x $(FLAGS) || exit; done
