# `make demo` and `make test` do all their own set-up, in .venv and build/.
PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CMAKE_FLAGS ?=
# One area of the C++ tests, such as cpu, or arguments for pytest.
ONLY ?=

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Without cached bytecode, every import of PyTorch compiles it again.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
CTEST := ctest --parallel $(JOBS) --output-on-failure --no-tests=error --test-dir
LLAMA_CPP := $(CURDIR)/build/llama.cpp
PACKAGES = $$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')

.PHONY: demo configure build python lint format bench clean test test-all
.PHONY: test-cpp test-cpu test-gpu test-arm test-sanitize test-install test-python test-lowest
.PHONY: test-processes test-llama test-onnxruntime
.NOTPARALLEL:

demo: python
	$(BIN)/python examples/demo.py

# A suite that has passed runs again after any change outside the paths beside it.
PROSE := docs '*.md'
PYTHON_CODE := python/twofour tests/python 'bench/*.py' 'examples/*.py'
test: build
	@scripts/unless-passed.sh test-cpu $(PROSE) $(PYTHON_CODE)
	@scripts/unless-passed.sh test-gpu $(PROSE) $(PYTHON_CODE) src/cpu
	@scripts/unless-passed.sh test-install docs src/cpu/kernels
	@$(MAKE) --no-print-directory test-python

# What CI runs. The last three each compile every CPU kernel again, which takes minutes.
test-all: test-cpu test-gpu test-install test-python test-processes test-llama
test-all: test-onnxruntime
test-all: test-arm test-sanitize test-lowest

test-cpp: build
	$(CTEST) build/dev $(if $(ONLY),--label-regex '^($(ONLY))$$')

GPU_AREAS := '^(arch|gpu|cuda|hip|emulator|settings)$$'
test-cpu: build
	$(CTEST) build/dev --label-exclude $(GPU_AREAS)
	tests/old_x86.sh build/dev

test-gpu: build
	$(CTEST) build/dev --label-regex $(GPU_AREAS)

test-arm: .venv/.dev
	tests/arm.sh $(JOBS)

test-sanitize: .venv/.dev
	cmake --preset sanitize $(CMAKE_FLAGS)
	cmake --build build/sanitize --parallel $(JOBS)
	$(CTEST) build/sanitize

test-install: build
	PYTHON=$(BIN)/python tests/install/check.sh build/dev
	tests/install/hipsparselt.sh build/dev
	tests/install/cusparselt.sh build/dev
	tests/install/rocm.sh build/dev
	tests/install/wheel.sh $(BIN)/python build/dev

# Threads that spin between products would starve the other processes.
test-python: build
	OMP_WAIT_POLICY=passive pytest --numprocesses $(JOBS) -m 'not processes and not llama' $(ONLY)

test-processes: build
	OMP_WAIT_POLICY=passive pytest -m processes

test-llama: build
ifeq ($(shell command -v micromamba),)
	@echo "Skipped the plug-in's tests: they need micromamba, to install llama.cpp"
else
	scripts/llama-cpp.sh programs $(LLAMA_CPP)
	cmake --build build/dev --parallel $(JOBS) --target ggml_test
	OMP_WAIT_POLICY=passive build/dev/tests/hosts/ggml_test
	OMP_WAIT_POLICY=passive pytest -m llama
endif

test-onnxruntime: python
ifeq ($(shell command -v micromamba),)
	@echo "Skipped the operators' test from C++: it needs micromamba, to install ONNX Runtime"
else
	tests/hosts/onnxruntime.sh build/onnxruntime
endif

test-lowest: .venv/.dev
	tests/install/lowest.sh $(BIN)/python

configure: .venv/.dev
	scripts/llama-cpp.sh source $(LLAMA_CPP)
	cmake --preset dev $(CMAKE_FLAGS) -DTWOFOUR_CUTLASS_INCLUDE=$(PACKAGES)/cutlass_library/source/include \
	  -DTWOFOUR_CUSPARSELT_ROOT=$(PACKAGES)/nvidia/cusparselt -DTWOFOUR_LLAMA_CPP=$(LLAMA_CPP)/source \
	  -DTWOFOUR_HIP_INCLUDE=$(PACKAGES)/triton/backends/amd/include

build: configure
	cmake --build build/dev --parallel $(JOBS)

python: .venv/.run
	cmake --preset python $(CMAKE_FLAGS)
	cmake --build build/dev --parallel $(JOBS) --target python_modules

bench: python
	bench/against_pytorch.sh build/bench

CXX_SOURCES = $(shell git ls-files '*.c' '*.h' '*.cpp' '*.hpp' '*.cu' '*.cuh' '*.hip')

# The quickest come first. mypy needs the modules' stubs.
lint: configure
	clang-format --dry-run --Werror $(CXX_SOURCES)
	ruff check .
	ruff format --check .
	lint-imports
	cmake --build build/dev --parallel $(JOBS) --target python_modules
	mypy
	scripts/clang-tidy.sh build/dev $(JOBS)

format: .venv/.dev
	clang-format -i $(CXX_SOURCES)
	ruff check --fix --quiet --exit-zero .
	ruff format --quiet .

clean:
	rm -rf build python/twofour/*.so python/twofour/*.pyi python/twofour/_kit

# The package runs from the checkout, so an edit needs no reinstall.
.venv/.run: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) -r pyproject.toml --extra torch --extra onnx --group build
	echo $(CURDIR)/python > $(PACKAGES)/twofour-dev.pth
	printf '#!/bin/sh\nexec $(BIN)/python -m twofour "$$@"\n' > $(BIN)/twofour
	chmod +x $(BIN)/twofour
	touch $@

.venv/.dev: .venv/.run scripts/system-packages.sh
	scripts/system-packages.sh
	$(INSTALL) -r pyproject.toml --all-extras --group dev
	$(INSTALL) --no-deps nvidia-cutlass==4.2.0.0
	ln -sf $(PACKAGES)/nvidia/cu13/bin/cuobjdump $(PACKAGES)/nvidia/cu13/bin/nvdisasm $(BIN)
	touch $@
