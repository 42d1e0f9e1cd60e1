# `make run` and `make test` install into .venv first. Neither needs a GPU.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Without a GPU, pin torch: the newest release would bring several GB of CUDA libraries.
TORCH ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo torch || echo torch==2.13.0)

.PHONY: run test lint install

run: $(VENV)/installed
	$(BIN)/python -m sweep +experiment=reach_hidden8 $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadgroup $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src

install: $(VENV)/installed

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
