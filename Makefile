PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

.PHONY: demo test check bench constraints

demo: .venv/has-base
	$(BIN)/headrace demo demo
	@echo "For those commands, first run: source $(BIN)/activate"

test: check
	for script in scripts/install_*.sh; do bash $$script || exit; done
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest --numprocesses 2 --dist loadgroup $(ARGS)

check: .venv/has-all
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: .venv/has-all
	bash scripts/install_servers.sh
	$(BIN)/python -m benchmarks run --save
	$(BIN)/python -m benchmarks report

# Pins every library at its newest version that fits.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --upgrade --quiet --output-file constraints.txt

$(BIN)/uv:
	bash scripts/create_venv.sh $(PYTHON)

.venv/has-base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[reports]"
	touch $@

.venv/has-all: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[all]" --group dev
	touch $@
