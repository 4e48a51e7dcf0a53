# Every target does its own set-up, in .venv.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
# Two processes share the cores, so torch's threads must sleep while they wait.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadgroup
CPP := $(shell find csrc tests -name '*.h' -o -name '*.cpp')

.PHONY: setup run test test-varied test-all lint format wheels slim bench bench-quick bench-lstm bench-mini bench-transfer gpu-check gpu-rehearsal

setup: .venv/installed

.venv/base:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --no-deps allennlp==2.10.1
	touch $@

.venv/installed: .venv/base pyproject.toml setup.py $(filter csrc/%,$(CPP))
	$(BIN)/pip install --quiet --no-warn-conflicts --editable '.[dev]'
	touch $@

run: setup
	mkdir -p build
	$(BIN)/flash-elmo embed src/flash_elmo/sample.txt build/sample.hdf5 --force
	$(BIN)/flash-elmo fill 'The ___ said the plan would cost $$ 5 million .'

test: setup
	$(PYTEST) -m 'not slow'

# Each VARIATION from 1 up has other seeds, and other last bits in torch's products.
VARIATION ?= 1
test-varied: setup
	TEST_VARIATION=$(VARIATION) MKL_CBWR=COMPATIBLE ATEN_CPU_CAPABILITY=default $(PYTEST) -m 'not slow'

test-all: setup
	@command -v qemu-aarch64 >/dev/null && command -v aarch64-linux-gnu-g++ >/dev/null \
		&& command -v ip >/dev/null && test -d /usr/include/simde \
		|| { echo 'First: apt-get install qemu-user g++-aarch64-linux-gnu libsimde-dev iproute2'; exit 1; }
	$(PYTEST)

wheels:
	$(PYTHON) scripts/wheels.py $(OPTIONS)

slim:
	$(PYTHON) scripts/slim.py $(OPTIONS)

# This one installs nothing: it runs on $(PYTHON)'s own torch and Triton, with no network.
gpu-check:
	$(PYTHON) -m bench.gpu $(OPTIONS)

gpu-rehearsal: setup
	$(BIN)/python -m bench.gpu --rehearse $(OPTIONS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/mypy kernels
	$(BIN)/clang-format --dry-run --Werror $(CPP)

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP)

# TEXT is a file with one tokenised sentence a line.
BENCH = $(BIN)/python -m bench $(ONLY) $(if $(TEXT),--text='$(TEXT)') $(if $(DATA),--data='$(DATA)')

bench: setup
	$(BENCH) --page bench/README.md

bench-quick: setup
	$(BENCH) --quick

# OpenVINO's one dependency besides NumPy sends telemetry, and is left out.
bench-lstm: setup
	$(BIN)/pip install --quiet --no-deps openvino
	$(BIN)/python -m bench.lstm --page bench/lstm/README.md $(if $(TEXT),--text='$(TEXT)') $(OPTIONS)

# NEWS is the folder that bench/mini.md describes. This needs Debian's irstlm.
bench-mini: setup
	$(BIN)/python -m bench.mini '$(NEWS)' bench/mini.md

# DATA is the folder that bench/transfer/README.md describes. A run that was stopped goes on.
bench-transfer: setup
	$(BIN)/pip install --quiet --no-warn-conflicts gensim transformers
	$(BIN)/python -m bench.transfer.senses '$(DATA)' --page bench/transfer/README.md
	$(BIN)/python -m bench.transfer.defaults '$(DATA)' --page bench/transfer/README.md
	$(BIN)/python -m bench.transfer.blimp '$(DATA)' --page bench/transfer/README.md
	$(BIN)/python -m bench.transfer '$(DATA)' --page bench/transfer/README.md
