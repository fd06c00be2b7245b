PYTHON ?= python3
CUDA ?= cuda13
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-openmpi lint bench clean

demo: .venv/.installed
	mkdir -p demo
	$(BIN)/hpcgen simulate genotypes --samples 4000 --variants 10000 --missing 0.01 --out demo/study
	$(BIN)/mpiexec -n 2 $(BIN)/hpcgen epistasis --bfile demo/study --top 1000 --restart --out demo/hits
	@echo
	@head -n 6 demo/hits.tsv | awk -F '\t' '{printf "%-9s %-9s %6s %12s %11s %15s\n", $$3, $$9, $$13, $$15, $$18, $$20}'

test: .venv/.dev
	$(BIN)/pytest -n 2

# The tests of MPI again, under Debian's Open MPI (openmpi-bin).
test-openmpi: .venv/.dev
	HPCGEN_TEST_MPI=openmpi $(BIN)/pytest -n 2 -m mpi

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	$(BIN)/python -m perf.epistasis

clean:
	rm -rf .venv demo perf/work

.venv/.installed: setup.cfg
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hpcgen needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e '.[mpich]'
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install --quiet -e '.[mpich,dev,gpyopt,$(CUDA)]'
	touch $@
