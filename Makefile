PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# pip compiles an ordinary install, but not an editable one. Where Python may not do so itself, every start would.
COMPILE := $(BIN)/python -m compileall -q ignite_cls handlers

.PHONY: run test lint docs bench faults gpu-check oneflow-env

run: $(VENV)/.base
	$(BIN)/python -m ignite_cls.run configs/openrec.yml

test: $(VENV)/.dev $(VENV)/.without-deps
	$(COMPILE)
	$(BIN)/python -m pytest -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.base
	$(BIN)/python docs/make_api.py

bench: $(VENV)/.bench $(VENV)/.without-deps
	$(BIN)/python -m benchmarks.training_speed
	$(BIN)/python -m benchmarks.components
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.pretrained
	$(BIN)/python -m benchmarks.fitting
	$(BIN)/python -m benchmarks.honest_scores
	$(BIN)/python -m benchmarks.text
	$(BIN)/python -m benchmarks.pages
	$(BIN)/python -m benchmarks.decisions
	$(BIN)/python -m benchmarks.production
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.after_training
	$(BIN)/python -m benchmarks.model_sweep
	$(BIN)/python -m benchmarks.openocr_census

faults: $(VENV)/.dev
	$(BIN)/python -m benchmarks.faults

# It installs nothing, so that it runs offline: with .venv if there is one, and else with $(PYTHON) as it is.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu_check

# OneFlow's last release needs Python 3.10 or older, and imports CUDA's libraries even on a CPU.
ONEFLOW_BASE_PYTHON ?= python3.10
oneflow-env:
	$(ONEFLOW_BASE_PYTHON) -m venv .venv-oneflow
	.venv-oneflow/bin/pip install oneflow==0.9.0 flowvision==0.2.1 'numpy<2' \
		nvidia-cudnn-cu11==8.5.0.96 nvidia-cublas-cu11==11.10.3.66

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -e .
	$(COMPILE)
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -e '.[$*]'
	$(COMPILE)
	touch $@ $(VENV)/.base

# The tests need one's model file and the other's recognisers. Their own requirements would replace the headless OpenCV.
$(VENV)/.without-deps: | $(BIN)/python
	$(BIN)/python -m pip install --no-deps --ignore-requires-python rapidocr-onnxruntime==1.4.4 openocr-python==0.1.5
	touch $@
