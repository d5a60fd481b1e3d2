# `make help` lists the targets. Each sets up what it needs in .venv.
PYTHON ?= python3
MODEL ?= scream
DEVICE ?= ice40up5k
BACKEND ?= vivado
BOARD ?= icebreaker

BIN := .venv/bin
SEDGEN := $(BIN)/sedgen
BASE := .venv/.base
EXTRAS := .venv/.extras

# Users' values reach the shell through the environment, so that spaces, quotes and $ stay text.
TEXT := MODEL AUDIO DEVICE BACKEND BOARD REUSE CYCLES INPUT_TYPE DATA
$(foreach name,$(TEXT),$(eval unexport $(name))$(eval export SEDGEN_$(name) := $$(value $(name))))
option = $(if $(value $(2)),$(1) "$$SEDGEN_$(2)")
SOURCE = "$$SEDGEN_MODEL" $(call option,--input-type,INPUT_TYPE)
DESIGN = $(SEDGEN) build $(SOURCE) -o build/sim --device "$$SEDGEN_DEVICE" \
	$(call option,--reuse,REUSE) $(call option,--cycles,CYCLES)

.PHONY: help sim synth hls sweep bitstream test test-full lint bench

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

sim: $(BASE) ## Build MODEL for DEVICE, and stream AUDIO through its Verilog
	$(DESIGN)
	$(SEDGEN) sim build/sim $(call option,,AUDIO)

synth: $(BASE) ## Build MODEL for DEVICE, then synthesise, place and route it
	$(DESIGN)
	$(SEDGEN) synth build/sim

hls: $(BASE) ## Write an hls4ml project for BACKEND, check it, and compare it with the RTL
	$(SEDGEN) hls $(SOURCE) -o "build/hls-$$SEDGEN_BACKEND" --backend "$$SEDGEN_BACKEND" \
		$(if $(filter file,$(origin DEVICE)),,--device "$$SEDGEN_DEVICE") $(call option,--reuse,REUSE)

sweep: $(BASE) ## Sweep speed and bit width into build/sweep/index.html
	$(SEDGEN) sweep $(SOURCE) -o build/sweep --device "$$SEDGEN_DEVICE" --bits 4,6,8 \
		$(call option,--reuse,REUSE) $(call option,--cycles,CYCLES) $(call option,--data,DATA)

bitstream: $(BASE) ## Build a microphone-to-alarm bitstream for BOARD
	$(SEDGEN) node "$$SEDGEN_MODEL" --board "$$SEDGEN_BOARD" -o "build/node-$$SEDGEN_BOARD"

test: $(EXTRAS) ## Run the quick tests
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow"

test-full: $(EXTRAS) ## Run every test, with place and route
	$(BIN)/pytest -n auto --maxprocesses 4

lint: $(EXTRAS) ## Run ruff and strict mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	.ci/typecheck

bench: $(BASE) ## Measure the tool and the hardware; TOPICS picks some
	$(BIN)/python -m sedgen.gen.bench $(TOPICS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sedgen needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

$(BASE): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --compile-bytecode --editable .
	touch $@

$(EXTRAS): $(BASE)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[test]'
	touch $@
