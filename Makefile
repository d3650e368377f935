# make up                  the example Entities, or what the home already holds
# make up FILES=my-fleet   your own files; ARGS="--port 8000" goes to `populace up`
# make test                ARGS="-k store" goes to pytest; `make quick` runs only the core's tests

PYTHON ?= python3
FILES ?=
ARGS ?=
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

PYTEST := $(BIN)/pytest -n auto --dist loadgroup --no-loadscope-reorder
CORE := $(addprefix tests/entities/,base store services gates models tools turn catalog runtime api)
JS := .cache/js/node_modules/.bin

.PHONY: setup up test quick generated site lint lint-js bench install

setup: .venv/.installed
	@extras=$$($(BIN)/populace extras $(FILES)) && \
	for extra in $$(echo "$$extras" | tr , ' '); do $(MAKE) --no-print-directory -s .venv/.extra-$$extra || exit; done

up: setup
	@if [ -t 0 ] && [ -t 1 ]; then chat=--chat; fi; exec $(BIN)/populace up $(FILES) $$chat $(ARGS)

install: .venv/.extra-dev
	@touch .venv/.extra-embedded  # `dev` includes it

test: install
	$(PYTEST) $(ARGS)

quick: install
	$(PYTEST) -m 'not ray' -k 'not postgres' $(CORE) $(ARGS)

generated: install
	$(BIN)/python -m surfaces.bridge.client_source
	$(BIN)/python -m populace schema > docs/populace.schema.json
	$(BIN)/python -m tests.manual.reference

# The manual as a site with search, in .cache/site.
site: install
	$(BIN)/mkdocs build

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-js: $(JS)/tsc
	$(JS)/biome lint --error-on-warnings
	$(JS)/tsc -p jsconfig.json

$(JS)/tsc: Makefile
	npm install --silent --no-audit --no-fund --prefix .cache/js typescript@5.9.3 @biomejs/biome@2 @types/three@0.188 \
	  openapi-typescript@7 openapi-fetch@0.17 axe-core@4.14
	@touch $@

# Only the step that installs the peers needs the network. ARGS="--help" lists the parts and their sizes.
bench: .venv/.installed
	@$(BIN)/python -m compileall -q populace cluster actors surfaces entities configs
	$(BIN)/python -m cluster.bench --install $(ARGS)
	$(BIN)/python -m cluster.bench $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "populace needs Python 3.11 or later. Try: make PYTHON=python3.12 up")'
	$(PYTHON) -m venv .venv

# Without bytecode an Entity wakes three times slower, and an editable install compiles none of its own.
.venv/.installed: pyproject.toml | $(BIN)/python
	@echo "Installing populace into .venv, which takes a few minutes."
	@$(PIP) -e .
	@$(BIN)/python -m compileall -q populace cluster actors surfaces entities configs
	@touch $@

.venv/.extra-%: .venv/.installed
	@echo "Installing the extra '$*'."
	@$(PIP) -e '.[$*]'
	@touch $@
