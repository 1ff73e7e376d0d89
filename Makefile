PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# Debian's packages, for root. Anyone else is told what to install.
apt = { [ "$$(id -u)" = 0 ] && apt-get update -qq \
	&& apt-get install -y -qq --no-install-recommends $(1); } >/dev/null
need = $(call apt,$(1)) || { echo "Install these, then try again: $(1)" >&2; exit 1; }

.PHONY: run serve test test-all lint matrix benchmark pins programs npm venv-module

run: .venv/ready
	$(BIN)/nbjudge release conv
	$(BIN)/nbjudge grade conv examples/submissions

# Exit 1 from grade means only that a submission needs a person.
serve: .venv/ready npm
	$(BIN)/nbjudge release conv
	$(BIN)/nbjudge grade conv examples/submissions || [ $$? = 1 ]
	$(BIN)/nbjudge invite -o links.csv
	$(BIN)/nbjudge serve

CHOSEN = not slow
test: venv-module
	@$(MAKE) --no-print-directory -j2 lint programs
	@command -v chromium-headless-shell || command -v chromium || command -v chromium-browser \
		|| $(BIN)/playwright install chromium
	$(BIN)/python -m compileall -q src  # the tests start Python thousands of times
	$(BIN)/pytest -n $$(($$(nproc) + 1)) --dist loadfile -m "$(CHOSEN)"  # many wait on kernels

test-all:
	@$(MAKE) --no-print-directory test CHOSEN=

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Other Pythons, Wine and PostgreSQL. HOSTS="conda-3.14 wine" names some; see docs/contributing.md.
matrix: .venv/ready
	@command -v wine >/dev/null && command -v x86_64-w64-mingw32-ld >/dev/null \
		|| [ -z "$(filter wine,$(or $(HOSTS),wine))" ] \
		|| $(call need,wine wine64 binutils-mingw-w64-x86-64)
	HOSTS="$(HOSTS)" $(BIN)/pytest -v tests/matrix

benchmark: .venv/ready
	$(BIN)/python -m benchmarks

pins: | .venv/ready
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.txt
	echo comm ipython micropip numpy | tr ' ' '\n' | $(BIN)/uv pip compile -q - --python-version 3.14 \
		--python-platform wasm32-pyemscripten_2026_0 --only-binary :all: --no-emit-package jedi \
		--no-emit-package parso --no-header --no-annotate -o src/nbjudge/browser/wheels.txt

# What the tests need besides Python. Without Debian's Chromium they take Playwright's.
programs: npm
	@command -v git >/dev/null && $(PYTHON) -c "import ctypes; ctypes.CDLL('libseccomp.so.2')" \
		2>/dev/null || $(call need,git libseccomp2)
	@command -v chromium-headless-shell >/dev/null \
		|| $(call apt,chromium-headless-shell fonts-dejavu-core) 2>&1 || $(call apt,chromium) 2>&1 || true

# It downloads the Python that runs in students' browsers.
npm:
	@command -v npm >/dev/null || $(call need,npm)

venv-module:
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || $(call need,python3-venv)

# Confined code cannot write bytecode, so it is compiled here. Libraries' own tests need none.
.venv/ready: requirements.txt pyproject.toml | venv-module
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q $$(grep ^uv== requirements.txt)
	$(BIN)/uv pip install -q --system-certs -p $(BIN)/python -r requirements.txt -e .
	-$(BIN)/python -m compileall -qq -j0 -x /tests/ .venv/lib
	touch $@
