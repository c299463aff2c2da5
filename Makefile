PYTHON ?= python3
BIN := .venv/bin
EMULATOR := .venv/cupy-on-cpu

# Which CUDA to install for: 12, 13 or none. `make CUDA=12` chooses by hand; see docs/installing.md.
# CUDA 13 has dropped the cards before compute capability 7.5. What is installed stays, unless it cannot run here.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\(1[2-9]\).*/\1/p')
OLD_CARD := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -x '[1-6]\..\|7\.[0-4]')
installed = $(wildcard $(1:%=.venv/%-*.installed))
ifneq ($(filter 12,$(DRIVER))$(and $(DRIVER),$(OLD_CARD))$(call installed,cuda12),)
CUDA := 12
else ifneq ($(DRIVER)$(call installed,cuda13),)
CUDA := 13
else
CUDA := none
endif
ifeq ($(filter 12 13 none,$(CUDA)),)
$(error CUDA must be 12, 13 or none, not '$(CUDA)')
endif

SET := $(if $(filter none,$(CUDA)),cpu,cuda$(CUDA))
CONSTRAINTS := envs/constraints.txt envs/constraints-$(if $(filter 12,$(CUDA)),cuda12,cuda13).txt
CLASHING := $(call installed,$(if $(filter 12,$(CUDA)),cpu cuda13,cuda12))

.PHONY: run install test lint bench emulator

run: install
	$(BIN)/snakemake $(ARGS)

install: .venv/$(SET)-run.installed

# Three workers keep two cores busy, since the cluster and tracking tests mostly wait.
test: lint emulator
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: .venv/$(SET)-test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/lint-imports

bench: .venv/$(SET)-bench.installed emulator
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
extras = $(subst $() ,$(comma),$(filter-out cpu run,$(subst -, ,$(subst cpu-test,nvrtc-test,$(1)))))

# The packages for CUDA 12 and 13 overwrite each other's files, and CuPy takes the newest NVRTC that it finds.
.venv/%.installed: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
ifneq ($(CLASHING),)
	$(BIN)/pip list --format=freeze | grep -iE '^((cupy|cuda|nvidia)[-_].*|torch|triton)==' | xargs -r $(BIN)/pip uninstall --yes
	rm -f $(CLASHING)
endif
	$(BIN)/pip install $(CONSTRAINTS:%=--constraint %) --editable ".$(if $(call extras,$*),[$(call extras,$*)])"
	touch $@
