VERSION := $(file < .python-version)
PYTHON := python$(VERSION)
BIN := .venv/bin
IS_RIGHT_VERSION := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2> /dev/null
NO_PYTHON := tinyomni needs $(PYTHON) on the PATH: install it with `uv python install $(VERSION)`, or from python.org.

.PHONY: demo test test-slow always

demo: .venv/with-demo
	@$(BIN)/python examples/demo.py $(if $(INPUT),"$$INPUT")

test: .venv/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest

test-slow: .venv/with-dev
	$(BIN)/pytest -m slow

.venv/with-%: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --editable '.[$*]'
	touch $@

# Left untouched while the environment is whole and of the right version.
.venv/pyvenv.cfg: always
	@if ! { test -x $(BIN)/pip && $(BIN)/python $(IS_RIGHT_VERSION); }; then \
		$(PYTHON) $(IS_RIGHT_VERSION) || { echo '$(NO_PYTHON)' >&2; exit 1; }; \
		$(PYTHON) -m venv --clear .venv; \
	fi
