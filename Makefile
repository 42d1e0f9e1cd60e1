# `make run` and `make test` install into .venv first. Neither needs a GPU.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Without a GPU, pin torch: the newest release would bring several GB of CUDA libraries.
TORCH ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo torch || echo torch==2.13.0)

.PHONY: run test lint install install-dev install-login

run: $(VENV)/installed
	$(BIN)/python -m sweep +experiment=reach_hidden8 $(ARGS)

# Many tests wait for Slurm, hence more workers than two cores need. Torch's threads would spin.
test: $(VENV)/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 3 --dist loadgroup $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src

install: $(VENV)/installed

install-dev: $(VENV)/installed-dev

# For a login node whose jobs run in a container: all but torch, at the image's versions.
install-login: | $(BIN)/pip
	. containers/pins.env && $(BIN)/pip install $$SWEEP_PACKAGES
	$(BIN)/pip install --no-deps -e .

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "sweep needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || [ "$$(id -u)" != 0 ] || \
		{ apt-get update && apt-get install -y python3-venv; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install $(TORCH) -e .
	@touch $@

# The peer's declared dependencies would replace torch; its layer needs only einops.
$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install $(TORCH) -e '.[dev]'
	$(BIN)/pip install --no-deps nvsubquadratic==0.2.0
	@touch $@
