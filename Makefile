PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: run test benchmark browser pins

run: .venv/ready
	$(BIN)/nbjudge release conv
	$(BIN)/nbjudge grade conv examples/submissions

test: .venv/ready browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q src  # the tests start Python thousands of times
	$(BIN)/pytest -n auto --dist loadfile

benchmark: .venv/ready
	$(BIN)/python -m benchmarks

# The browser tests drive Chromium: the one on PATH, else Debian's, else Playwright's own.
browser: .venv/ready
	@(command -v chromium || command -v chromium-browser || command -v google-chrome) >/dev/null \
		|| (apt-get update -qq && apt-get install -y -qq chromium) >/dev/null 2>&1 \
		|| $(BIN)/playwright install chromium

.venv/ready: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -r requirements.txt
	$(BIN)/python -m pip install -q --no-deps -e .
	touch $@

pins:
	uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.txt
