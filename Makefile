PYTHON ?= python3
BIN := .venv/bin
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\(1[23]\).*/\1/p')
GPU_EXTRA := $(if $(CUDA),cuda$(CUDA),cpu)

EMULATOR := .venv/cupy-on-cpu

.PHONY: run test lint bench emulator

run: .venv/$(GPU_EXTRA)-run.installed
	$(BIN)/snakemake $(ARGS)

test: lint $(if $(CUDA),,emulator)
	$(BIN)/pytest --numprocesses 2 $(ARGS)

lint: .venv/$(GPU_EXTRA)-test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/lint-imports

bench: .venv/$(GPU_EXTRA)-bench.installed emulator
	$(BIN)/python -m benchmarks $(ARGS)

# The CuPy that the tests run on a CPU. Outside site-packages, it cannot clash with the one for a card.
emulator: $(EMULATOR)/installed

$(EMULATOR)/installed: tests/support/cupy_on_cpu/requirements.txt | $(BIN)/pip
	rm -rf $(EMULATOR)
	$(BIN)/pip install --no-deps --target $(EMULATOR) --requirement $<
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

comma := ,
extras = $(subst $() ,$(comma),$(filter-out cpu run,$(subst -, ,$(1))))

.venv/%.installed: pyproject.toml envs/constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint envs/constraints.txt --editable ".$(if $(call extras,$*),[$(call extras,$*)])"
	touch $@
