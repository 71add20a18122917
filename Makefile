PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
DEMO := src/fairpair/demo
WORKERS ?= auto
STORE ?= runs
COHORT ?= examples/git/cohort.toml

.PHONY: install demo demo-local study test test-services test-full lint format bench docs site serve constraints

install: $(READY)

# uv is much faster; pip takes over where uv cannot reach the package index.
$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("fairpair needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable '.[dev]' \
		|| $(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	@printf '\n== 1. The workers lose their tools. The gate must close. ==\n'
	$(BIN)/fairpair run $(DEMO)/unfair.toml --store $(STORE); test $$? -eq 3
	@printf '\n== 2. The same cohort with sound wiring. ==\n'
	$(BIN)/fairpair run $(DEMO)/cohort.toml --store $(STORE)

# With BASE_URL and MODEL it uses your server; without, it builds llama.cpp and a small model.
demo-local: $(READY)
	$(BIN)/python scripts/local_model.py run $(LOCAL) --base-url '$(BASE_URL)' --model '$(MODEL)' -- sh -c \
		'exec $(BIN)/fairpair run $(COHORT) --store $(STORE) --base-url "$$LOCAL_MODEL_URL" --model "$$LOCAL_MODEL_NAME"'

study: $(READY)
	$(BIN)/fairpair setup bfcl
	$(MAKE) demo-local COHORT=examples/study/cohort.toml LOCAL=--small

test: $(READY)
	$(BIN)/pytest -q -m 'not services and not full' -n $(WORKERS) --maxprocesses 4 --dist loadfile

test-services: $(READY)
	$(BIN)/pytest -q -m 'services and not full'

test-full: $(READY)
	$(BIN)/pytest -q

# mypy and import-linter see the package as it is installed, with flows/ and the rest inside it.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint && cp -Rp src/fairpair build/lint/
	cp -Rp flows tasks expectations deployments build/lint/fairpair/
	MYPYPATH=build/lint $(BIN)/mypy --strict build/lint/fairpair scripts benchmarks
	PYTHONPATH=build/lint $(BIN)/lint-imports --no-cache

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: $(READY)
	$(BIN)/python -m benchmarks

docs: $(READY)
	$(BIN)/python scripts/cohort_reference.py
	$(BIN)/python scripts/command_reference.py

# --strict fails on a broken link or anchor, and on a page that the nav leaves out.
site: $(READY)
	$(BIN)/mkdocs build --strict

serve: $(READY)
	$(BIN)/mkdocs serve

constraints: $(READY)
	$(BIN)/uv pip compile --quiet --no-header --no-annotate --universal --python-version 3.11 \
		--all-extras --output-file constraints.txt pyproject.toml
