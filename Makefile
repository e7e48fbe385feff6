PYTHON ?= python3
BIN := .venv/bin
UV := .tools/uv/bin/uv
NODE := .tools/node/bin/node
NPM := PATH="$(CURDIR)/.tools/node/bin:$$PATH" npm --loglevel=error --ignore-scripts --no-audit --no-fund
PI := .tools/pi/.installed

.PHONY: demo test test-real docs lint lock bench soak

demo: .venv/.installed
	$(BIN)/tierdown demo

test: .venv/.installed $(PI)
	$(BIN)/pytest -q -n 3

test-real: .venv/.installed $(PI) .tools/litellm/bin/litellm .tools/wheels/.downloaded
	sh scripts/install-llama.sh
	sh scripts/install-hosts.sh
	sh scripts/install-runners.sh
	$(BIN)/pytest -q -m real

docs: .venv/.installed
	$(BIN)/python scripts/write_docs.py

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed $(PI)
	$(BIN)/python -m benchmarks.overhead $(ARGS)

soak: .venv/.installed
	$(BIN)/python -m benchmarks.soak $(ARGS)

# Versions only: the pins hold no download address.
lock: $(UV) $(NODE)
	cd scripts/pi && $(NPM) install --package-lock-only --omit-lockfile-registry-resolved
	$(UV) pip compile -q pyproject.toml --group dev --universal --python-version 3.11 --no-header --no-annotate -o requirements-dev.txt

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install -q uv==0.13.15

.venv/.installed: pyproject.toml requirements-dev.txt | $(UV)
	$(UV) venv -q --allow-existing --python .tools/uv/bin/python .venv
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -r requirements-dev.txt -e .
	touch $@

.tools/litellm/bin/litellm: | $(UV)
	$(UV) venv -q --allow-existing --python .tools/uv/bin/python .tools/litellm
	$(UV) pip install -q --python .tools/litellm/bin/python 'litellm[proxy]==1.108.22'

# The GitHub Action's test installs from these, since a test reaches no network.
.tools/wheels/.downloaded: requirements-dev.txt | $(UV)
	.tools/uv/bin/pip download -q --no-deps -d .tools/wheels -r requirements-dev.txt
	touch $@

$(NODE): | $(UV)
	sh scripts/install-node.sh

# From a lock file, since some package that Pi needs is released every day, and a half-published one fails to install.
$(PI): scripts/pi/package.json scripts/pi/package-lock.json | $(NODE)
	mkdir -p .tools/pi
	cp $^ .tools/pi/
	cd .tools/pi && $(NPM) ci
	touch $@
