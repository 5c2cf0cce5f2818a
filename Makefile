# Needs python3 (3.11 or newer, with its venv module) and make. Every target makes .venv when it is missing.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
READY := $(VENV)/.ready

.PHONY: demo lab test test-quick test-integration test-all lint bench

demo: $(INSTALLED)  ## Evaluate the scripted expert on MetaWorld; videos and statistics land in runs/
	$(BIN)/rolloutlab demo

lab: $(INSTALLED)  ## Open the notebooks in JupyterLab
	$(BIN)/jupyter lab notebooks

test: test-quick  ## The quick tests, and those of containers if `.ci/engine start` has run
	$(BIN)/pytest -m "engine and not heavy" -rfE  # these skip unless "sudo .ci/engine start" has run

test-quick: $(READY)
	$(BIN)/python -m compileall -q toolkit/rolloutlab  # for hundreds of workers, where Python is told to keep no bytecode
	$(BIN)/pytest -n 2 --dist loadscope -m "not integration and not heavy"

test-integration: $(READY) $(VENV)/.ray  ## What CI adds: notebooks, a browser, peers' packages and downloads
	$(BIN)/pytest -m "integration and not engine and not heavy" -n 2 --dist loadfile --ignore tests/browser
	$(BIN)/pytest -m "not engine and not heavy" tests/browser  # alone, since Chromium draws on every core

test-all: test test-integration  ## Those, and the tests that take minutes
	$(BIN)/pytest -m heavy

lint: $(READY)
	$(BIN)/python toolkit/build_hook.py check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy toolkit/rolloutlab toolkit/build_hook.py benchmarks
	$(BIN)/mypy --explicit-package-bases environments
	$(BIN)/lint-imports

bench: $(READY)  ## Measure against the plain upstream loop; run it on an idle machine
	$(BIN)/python -m benchmarks $(ONLY)

$(READY): $(VENV)/.dev $(wildcard toolkit/frontend/src/* toolkit/frontend/src/*/*)
	$(BIN)/python toolkit/build_hook.py build
	touch $@

$(VENV)/.dev $(VENV)/.ray: $(VENV)/.%: $(INSTALLED)
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rolloutlab needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable '.[lab,metaworld]'
	touch $@
