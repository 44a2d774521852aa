# `make demo` and `make test` do all the set-up that they need.
PYTHON ?= python3
JOBS ?= $(shell nproc)
BIN := $(CURDIR)/.venv/bin

BUILD_PACKAGES := g++ cmake ninja-build ccache python3-venv libcli11-dev libspdlog-dev \
  libyaml-cpp-dev nlohmann-json3-dev libuv1-dev libkainjow-mustache-dev libxxhash-dev \
  libgtest-dev libgmock-dev
TEST_PACKAGES := chromium fonts-dejavu-core patch
LINT_PACKAGES := clang-format-22 clang-tidy-22
FUZZ_PACKAGES := clang-22 libclang-rt-22-dev

CONFIGURE := cmake -S . -G Ninja -DTORCH_REDUCE_TESTS=ON -DPython_EXECUTABLE=$(BIN)/python
CCACHE = -DCMAKE_CXX_COMPILER_LAUNCHER=$$(command -v ccache)
# So that the build folders share their objects.
export CCACHE_BASEDIR := $(CURDIR)
CXX_FILES = $(shell git ls-files '*.cpp' '*.h')

.PHONY: demo build wheel test test-all test-tools old-pytorch lint format sanitize fuzz

demo: build
	rm -rf build/demo
	$(BIN)/torch-reduce samples/hash_tokens.py -o build/demo

build: .venv/requirements.done
	tools/install_packages.sh $(BUILD_PACKAGES)
	$(CONFIGURE) -B build $(CCACHE)
	cmake --build build -j $(JOBS)
	ln -sf $(CURDIR)/build/torch_reduce/bin/torch-reduce $(BIN)/torch-reduce
	echo $(CURDIR)/build > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/torch_reduce.pth"

# The oldest glibc that it may need is that of Ubuntu 22.04. auditwheel refuses a newer one.
# With the compiler named as CMake names it, ccache has the objects of `make build`.
wheel: .venv/requirements-wheel.done
	tools/install_packages.sh $(BUILD_PACKAGES)
	rm -rf dist build-wheel/*.whl
	CXX=$${CXX:-c++} $(BIN)/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build-wheel . \
	  -C build-dir=build-wheel -C cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache
	PATH="$(BIN):$$PATH" auditwheel repair --plat manylinux_2_35_$$(uname -m) -w dist build-wheel/*.whl

TESTS := not slow
test: build wheel test-tools old-pytorch
	build/torch_reduce/bin/unit-tests --gtest_brief=1
	$(BIN)/pytest -m '$(TESTS)' -rs --numprocesses 2 --dist worksteal --durations 25

test-all: TESTS := slow or not slow
test-all: sanitize $(if $(shell command -v micromamba),.venv/pytorch-2.4) test

test-tools: .venv/requirements-test.done
	tools/install_packages.sh $(TEST_PACKAGES)

# The oldest PyTorch that the wheel serves, and the oldest that --python takes.
# Their tests skip on a machine without micromamba.
old-pytorch: $(if $(shell command -v micromamba),.venv/pytorch-2.8 .venv/pytorch-2.3)
.venv/pytorch-%: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge python=3.11 pytorch-cpu=$* numpy

lint: build .venv/requirements-test.done
	tools/install_packages.sh $(LINT_PACKAGES)
	clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	run-clang-tidy-22 -quiet -j $(JOBS) -p build

format: .venv/requirements-test.done
	tools/install_packages.sh $(LINT_PACKAGES)
	clang-format-22 -i $(CXX_FILES)
	$(BIN)/ruff format .

sanitize: build
	$(CONFIGURE) -B build-sanitize $(CCACHE) \
	  -DCMAKE_CXX_FLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all -fno-sanitize=vptr'
	cmake --build build-sanitize -j $(JOBS) --target unit-tests
	build-sanitize/torch_reduce/bin/unit-tests --gtest_brief=1

FUZZ_SECONDS ?= 120
fuzz: .venv/requirements.done
	tools/install_packages.sh $(BUILD_PACKAGES) $(FUZZ_PACKAGES)
	$(CONFIGURE) -B build-fuzz $(CCACHE) -DTORCH_REDUCE_FUZZ=ON -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DCMAKE_CXX_FLAGS='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'
	cmake --build build-fuzz -j $(JOBS) --target fuzz-parsers
	mkdir -p build-fuzz/corpus
	build-fuzz/torch_reduce/bin/fuzz-parsers -max_total_time=$(FUZZ_SECONDS) \
	  -artifact_prefix=build-fuzz/ build-fuzz/corpus tests/fuzz/seeds

$(BIN)/python:
	$(PYTHON) -c 'import ensurepip' || tools/install_packages.sh python3-venv
	$(PYTHON) -m venv .venv

.venv/%.done: %.txt | $(BIN)/python
	$(BIN)/pip install --quiet --requirement $<
	touch $@
