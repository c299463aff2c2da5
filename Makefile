PYTHON ?= python3
BIN := .venv/bin
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\(1[23]\).*/\1/p')
GPU_EXTRA := $(if $(CUDA),cuda$(CUDA),cpu)

.PHONY: run test lint bench

run: .venv/$(GPU_EXTRA)-run.installed
	$(BIN)/snakemake $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses 2 $(ARGS)

lint: .venv/$(GPU_EXTRA)-test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/lint-imports

bench: .venv/$(GPU_EXTRA)-bench.installed
	$(BIN)/python -m benchmarks $(ARGS)

comma := ,
extras = $(subst $() ,$(comma),$(filter-out cpu run,$(subst -, ,$(1))))

.venv/%.installed: pyproject.toml envs/constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint envs/constraints.txt --editable ".$(if $(call extras,$*),[$(call extras,$*)])"
	touch $@
