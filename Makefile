PYTHON ?= python3
BIN := .venv/bin
DATA := .venv/big.jsonl
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := $(UV) pip install --quiet --python .venv

.PHONY: install install-models demo test lint bench
.DELETE_ON_ERROR:

install: .venv/installed

.uv/bin/uv:
	$(PYTHON) -m pip install --quiet --only-binary :all: --target .uv uv

# uv finds or downloads the Python in .python-version. --seed adds pip, for extras and plug-ins.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed --no-project .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml requirements.txt | $(UV)
	$(INSTALL) --only-binary :all: --compile-bytecode --constraints requirements.txt --requirements pyproject.toml
	$(INSTALL) --no-deps --editable .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(INSTALL) --constraints requirements-dev.txt --requirements pyproject.toml --extra dev
	touch $@

install-models: .venv/installed-dev
	$(INSTALL) --constraints requirements-dev.txt --requirements pyproject.toml --extra models

demo: install
	$(BIN)/tellwhy demo

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/potato/bin/potato: | .venv/installed
	$(UV) venv --quiet --clear --no-project .venv/potato
	$(UV) pip install --quiet --python .venv/potato potato-annotation==2.12.1

.venv/big.jsonl: benchmarks/texts.py | .venv/installed
	$(BIN)/python benchmarks/texts.py 25000 > $@

# DATA is a dataset of 25,000 long texts, predicted as positive or negative. docs/performance.md says more.
bench: .venv/installed-dev .venv/potato/bin/potato $(DATA)
	$(BIN)/python benchmarks/peers.py $(DATA) .venv/potato/bin/potato
