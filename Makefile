PYTHON ?= python3
CUDA ?= cuda13
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo docs test test-long test-exhaustive test-all test-openmpi lint bench clean

demo: .venv/.installed
	mkdir -p demo
	cd demo && ../demo.sh

# The manual as a site, in site/. A warning, such as of a broken link, is a failure.
docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . site
	cp site/README.html site/index.html

# Three workers suit two cores, since many tests wait for the processes that they launch.
test: .venv/.dev
	$(BIN)/pytest -n 3 -m "not slow"

test-long: .venv/.dev
	$(BIN)/pytest -n 3 -m "slow and not exhaustive"

test-exhaustive: .venv/.dev
	$(BIN)/pytest -n 3 -m exhaustive

test-all: test test-long test-exhaustive

# The tests of MPI again, under Debian's Open MPI (openmpi-bin).
test-openmpi: .venv/.dev
	HPCGEN_TEST_MPI=openmpi $(BIN)/pytest -n 2 -m mpi

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	$(BIN)/python -m perf

clean:
	rm -rf .venv demo site perf/work

.venv/.installed: setup.cfg
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hpcgen needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e '.[mpich]'
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install --quiet -e '.[mpich,dev,web,gpyopt,$(CUDA)]'
	touch $@
