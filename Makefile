PYTHON ?= python3
BIN := .venv/bin
DATA ?= data

.PHONY: check test lint docs bench clean

check: .venv/installed  ## solve each built-in model by every solver
	$(BIN)/optkm check --solvers solvers

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed  ## build the manual in site/; any warning is an error
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

bench: .venv/installed  ## all suites, or those in SUITES, on the data sets in the folder DATA
	$(BIN)/pip install --quiet --editable '.[peers]'
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/run.py --data '$(DATA)' $(SUITES)

clean:  ## Numba does not notice when a compiled function's callee changes in another file.
	find optkm -name '*.nb[ic]' -delete

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev,docs]'
	touch $@
