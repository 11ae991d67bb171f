PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

# Without cached bytecode, each process that a test starts spends seconds compiling libraries.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install lock lint lint-web test test-long test-services test-cluster demo bench page plugin

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet 'uv>=0.14,<0.15'

.venv/synced: requirements.lock .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip sync --quiet --python .venv requirements.lock
	touch $@

install: .venv/synced
	@$(UV) pip install --quiet --python .venv --no-deps --editable .

lock: | $(UV)
	$(UV) pip compile --quiet --universal --upgrade --generate-hashes \
		--custom-compile-command 'make lock' --extra chdb --extra codecs --extra kafka --extra pulsar --extra sqlalchemy \
		--group dev \
		--output-file requirements.lock pyproject.toml

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p opsql -p benchmarks
	$(BIN)/lint-imports

%/node_modules: %/package-lock.json
	cd $* && npm ci --silent --ignore-scripts && touch node_modules

page: page/node_modules
	cd page && npm run --silent build

plugin: grafana/node_modules
	cd grafana && npm run --silent build

lint-web: page grafana/node_modules
	cd page && npm run --silent check
	git diff --exit-code --stat interfaces/page
	cd grafana && npm run --silent check && CGO_ENABLED=0 go vet ./backend
	test -z "$$(gofmt -l grafana/backend tests)"

test: install
	$(BIN)/pytest --numprocesses auto --dist loadfile

test-long: install
	$(BIN)/pytest -m long --timeout 0

test-services: install
	$(BIN)/pytest -m 'services and not long'

test-cluster: install
	$(BIN)/pytest -m 'cluster and not long'

demo: install
	$(BIN)/opsql demo

bench: install
	$(BIN)/python -m benchmarks.store
	$(BIN)/python -m benchmarks.planning
	$(BIN)/python -m benchmarks.pipes
	$(BIN)/python -m benchmarks.width
	$(BIN)/python -m benchmarks.pipeline
	$(BIN)/python -m benchmarks.federation
	$(BIN)/python -m benchmarks.server
	$(BIN)/python -m benchmarks.cluster
