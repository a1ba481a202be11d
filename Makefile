PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
SEED ?= 0

.PHONY: demo test lint docs install extras

demo: install
	$(BIN)/head-vision demo --out out/demo --seed $(SEED)

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python -m head_vision.reference > docs/reference.md

# PyTorch, transformers and CatBoost, without which the tests of the mask model and of training are skipped.
extras: install
	$(PIP) --editable '.[mask-model,train]'

install: .venv/messages
	@$(BIN)/python -m head_vision.sim.graphics

.venv/package: pyproject.toml setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("head_vision needs Python 3.11 or later: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv || { echo "Install it with: sudo apt-get install python3-venv"; exit 1; }
	$(PIP) --editable '.[sim,dev]'
	$(PIP) --editable '.[ros]' || echo "No ROS 2 wheels could be installed here; the demo will run without ROS."
	@touch $@

# Only where the ROS wheels exist.
.venv/messages: .venv/package $(wildcard msgs/*.* msgs/*/*)
	@if $(BIN)/python -c 'import rclpy' 2>/dev/null; then \
		command -v c++ >/dev/null || { echo "The messages need a C++ compiler: sudo apt-get install g++ python3-dev"; exit 1; }; \
		echo "Building head_vision_msgs, which takes a minute"; \
		$(PIP) ./msgs; \
	fi
	@touch $@
