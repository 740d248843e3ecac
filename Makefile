# A thin front for CMake and the test tools. Each target does its own set-up.

VENV := build/venv
PYTEST := $(VENV)/bin/pytest
# Most tests wait for a server or a timer, so more of them run at once than there are CPUs.
AT_ONCE := --numprocesses 4 --dist worksteal
TOOLS := build/tools
DESCRIPTORS := clients/python/exparse/protos/descriptors.binpb
FUZZ_SECONDS := 60
WHEEL_PYTHON := 3.11
WHEEL_ENV := build/wheel-$(WHEEL_PYTHON)
SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.cc' '*.h')

export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)
export CMAKE_CXX_COMPILER_LAUNCHER := ccache
export CCACHE_BASEDIR := $(CURDIR)
export PATH := $(PATH):$(CURDIR)/$(TOOLS)/bin

.NOTPARALLEL:
.PHONY: build demo test all configure extension package wheel descriptors reference manifests tag format lint sanitize fuzz coverage \
	test-shared test-integration test-tensorflow test-torch test-training test-cluster test-floors test-conda test-deploy \
	test-tensorflow-quick test-arm no-unity soak bench clean

build: configure  ## The release binary, build/exparse
	cmake --build build --target exparse

demo: extension  ## Parses a sample in process and through a server, and prints the tensors
	cmake --build build --target exparse exparse-load
	$(VENV)/bin/python examples/demo.py build

test: all $(VENV)/.done  ## The C++ and Python tests
	ctest --test-dir build --output-on-failure --parallel 4
	$(PYTEST) $(AT_ONCE)

package: build wheel $(VENV)/.done  ## A Debian package and both wheels, in build/dist
	scripts/install-packages build package
	cmake --build build --target exparse_client
	cpack --config build/CPackConfig.cmake -B build/dist
	$(VENV)/bin/pip wheel --quiet --no-deps --wheel-dir build/dist ./clients/python

# With -lgcc the binaries have their own float16 conversions, which an older system's libgcc lacks.
wheel: $(WHEEL_ENV)/.done  ## The whole package for manylinux and WHEEL_PYTHON, in build/dist
	rm -rf $(WHEEL_ENV)/wheel
	micromamba run --prefix $(CURDIR)/$(WHEEL_ENV) sh -ec '\
		pip wheel --quiet --no-deps --no-build-isolation -C build-dir=$(WHEEL_ENV)-build \
			-C cmake.define.CMAKE_CXX_STANDARD_LIBRARIES=-lgcc --wheel-dir $(WHEEL_ENV)/wheel . && \
		python scripts/bundle_wheel.py $(WHEEL_ENV)/wheel/*.whl build/dist'

tag:  ## Gives the manifests the version of the package, after a change to that
	scripts/update-manifests --tag

descriptors:  ## Updates the Python client after a change to protos/
	protoc -I protos --include_imports -o $(DESCRIPTORS) exparse/v1/service.proto exparse/v1/record.proto

reference: $(VENV)/.done  ## Updates docs/reference/python.md after a change to a public name or its docstring
	$(VENV)/bin/python scripts/api_reference.py > docs/reference/python.md

manifests:  ## Updates deploy/kubernetes after a change to its configs or to the alert rules
	scripts/update-manifests

format: $(VENV)/.done
	scripts/install-packages clang
	clang-format-19 -i $(SOURCES)
	$(VENV)/bin/ruff format .

lint: all $(VENV)/.done $(TOOLS)/.done
	scripts/install-packages clang
	clang-format-19 --dry-run --Werror $(SOURCES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	buf lint
	scripts/tidy

no-unity: $(VENV)/.done  ## Compiles each file by itself, which finds the includes that a unity build hides
	scripts/install-packages build clang
	cmake --preset no-unity -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python
	cmake --build build/no-unity

sanitize: $(VENV)/.done  ## AddressSanitizer with UndefinedBehaviorSanitizer, then ThreadSanitizer
	scripts/install-packages build clang
	cmake --preset asan
	cmake --build build/asan --target exparse exparse-load \
		core_test analysis_test io_test engine_test service_test client_test replay_test
	ctest --test-dir build/asan --output-on-failure --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)
	EXPARSE_TEST_BUILD=build/asan $(PYTEST) $(AT_ONCE) tests/service tests/clients/test_decoding.py -k 'not resident'
	cmake --preset tsan
	cmake --build build/tsan --target core_test io_test engine_test
	build/tsan/core_test --gtest_brief=1 --gtest_filter='ThreadTest.*:Seeds/*/0'
	build/tsan/io_test --gtest_brief=1
	build/tsan/engine_test --gtest_brief=1

fuzz:  ## Runs each of FUZZ_TARGETS, by default all, for FUZZ_SECONDS
	scripts/install-packages build clang
	cmake --preset fuzz
	cmake --build build/fuzz --target fuzzer
	scripts/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

coverage:  ## Line coverage of core, from its tests
	scripts/install-packages build clang
	cmake --preset coverage
	cmake --build build/coverage --target core_test
	cd build/coverage && ./core_test --gtest_brief=1 && llvm-profdata-19 merge default.profraw -o merged
	llvm-cov-19 report build/coverage/core_test -instr-profile build/coverage/merged core

test-shared: all $(VENV)/.done  ## The conformance cases and real files in ../shared
	$(PYTEST) $(AT_ONCE) -m shared

test-integration: all $(VENV)/.done $(TOOLS)/.done  ## Prometheus, Chromium, HAProxy, grpcurl, Go, Java, packages
	scripts/install-packages integration languages package
	$(PYTEST) $(AT_ONCE) -m integration

test-tensorflow-quick: build extension build/venv-oracle/.done  ## Random specs and records against a live TensorFlow
	build/venv-oracle/bin/pytest -m tensorflow tests/clients

test-tensorflow: build extension build/venv-oracle/.done build/venv-peers/.done  ## Against TensorFlow and tfx-bsl
	build/venv-oracle/bin/pytest -m tensorflow
	build/venv-peers/bin/pytest -m 'tensorflow or peers' --ignore tests/migrate -k 'not moving_off'

test-torch: build extension build/venv-torch/.done  ## The conversion to PyTorch, and its dataset
	build/venv-torch/bin/pytest -m torch

test-training: build extension build/venv-training/.done  ## TFDS, JAX and Grain
	scripts/offline build/venv-training/bin/pytest -m training

test-cluster: build extension build/venv-cluster/.done  ## Ray and Spark, on local clusters
	scripts/install-packages spark
	scripts/offline build/venv-cluster/bin/pytest -m cluster

test-floors: build build/floors/.done  ## The Python client on the oldest releases that it declares
	build/floors/bin/pytest $(AT_ONCE) tests/clients

test-conda: $(VENV)/.done  ## The tests, built against current gRPC as the image is
	test -d build/conda-env || micromamba create --yes --quiet --prefix $(CURDIR)/build/conda-env --file environment.yml
	micromamba run --prefix $(CURDIR)/build/conda-env sh -c 'cmake -S . -B build/conda -G Ninja && cmake --build build/conda'
	build/conda-env/bin/ctest --test-dir build/conda --output-on-failure --parallel 4
	EXPARSE_TEST_BUILD=build/conda $(PYTEST) $(AT_ONCE)

test-deploy: build wheel $(VENV)/.done build/venv-peers/.done  ## Builds and runs the image and the wheel, and validates the manifests
	scripts/install-packages deploy
	test -d build/kubernetes || micromamba create --yes --quiet --prefix $(CURDIR)/build/kubernetes \
		-c conda-forge kubernetes-server kubernetes-client etcd
	$(PYTEST) -m deploy

test-arm: build/arm-root/.done  ## The tests of core and io, cross-compiled for 64-bit Arm and run under qemu
	cmake --preset arm
	cmake --build build/arm --target core_test io_test
	ctest --test-dir build/arm --output-on-failure --parallel $(CMAKE_BUILD_PARALLEL_LEVEL) --tests-regex '^(core|io)_test'

soak: all $(VENV)/.done  ## Failover, overload and a 10-minute soak
	scripts/install-packages integration
	$(PYTEST) -m soak -s

bench: all build/venv-peers/.done build/venv-torch/.done  ## One table: exparse beside its peers
	scripts/offline build/venv-peers/bin/python loadtest/bench.py build $(BENCH_FLAGS)
	scripts/offline build/venv-torch/bin/python loadtest/object_store.py build 5

clean:
	rm -rf build clients/python/exparse/_native.*.so

all: extension
	cmake --build build

extension: configure $(VENV)/.done  ## The parser in process, for every environment under build/
	@grep -q EXPARSE_PYTHON:BOOL=ON build/CMakeCache.txt || \
		cmake build -DEXPARSE_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python
	cmake --build build --target _native

configure:
	@scripts/install-packages build
	@test -f build/build.ninja || cmake --preset release

$(VENV)/.done: requirements/develop.txt clients/python/pyproject.toml
	scripts/make-venv $(@D) $<

build/venv-%/.done: requirements/%.txt clients/python/pyproject.toml
	scripts/make-venv $(@D) $<

build/floors/.done: requirements/floors.txt clients/python/pyproject.toml
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) -c conda-forge pip \
		python=$$(sed -n 's/^requires-python = ">=\(.*\)"/\1/p' clients/python/pyproject.toml)
	$(@D)/bin/pip install --quiet --requirement $< --editable ./clients/python \
		$$(sed -n '/^dependencies = /,/]/p' clients/python/pyproject.toml | \
			grep -oE '[A-Za-z0-9_.-]+>=[0-9.]+' | sed 's/>=/==/')
	touch $@

$(WHEEL_ENV)/.done: environment.yml requirements/wheel.txt
	rm -rf $(@D) $(@D)-build
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --file environment.yml pip python=$(WHEEL_PYTHON)
	$(@D)/bin/pip install --quiet --requirement requirements/wheel.txt
	touch $@

build/arm-root/.done: scripts/make-arm-root
	scripts/install-packages build arm
	scripts/make-arm-root $(@D)

$(TOOLS)/.done:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) -c conda-forge buf grpcurl
	touch $@
