# Each target does its own set-up, into .venv/ and build/.
PYTHON ?= python3
JOBS ?= $(shell nproc)
BIN := $(CURDIR)/.venv/bin
# An installed llama.cpp, for its adapter's example, tests and benchmark.
export LLAMA_PREFIX ?= $(CURDIR)/.venv/llama
OWN_PATH := $(PATH)
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
# With ccache, the package, the C++ tests and the test of installing share one build of the library.
export CMAKE_CXX_COMPILER_LAUNCHER ?= $(shell command -v ccache)
export CCACHE_BASEDIR := $(CURDIR)
# pip and CMake would each choose their own name for the compiler, which ccache tells apart.
export CXX := $(if $(filter default,$(origin CXX)),c++,$(CXX))
# pip does not compile the gigabytes that it installs, so Python must keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

PACKAGE_FILES := CMakeLists.txt pyproject.toml \
  $(shell find bindings cmake include preload python src -type f -not -name '*.pyc')
NATIVE_FILES = $(shell find bench bindings examples include preload src tests \
  -name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu')
LLAMA_FILES := bench/llama.cpp examples/llama/% tests/python/programs/llama_cases.cpp
# The fake GPU needs torch's headers, which the linters do not install.
TIDY_FILES = $(filter-out tests/python/fake_gpu/% tests/python/programs/jax_call.cpp \
  $(if $(wildcard $(LLAMA_PREFIX)/include/llama.h),,$(LLAMA_FILES)),$(NATIVE_FILES))
OPENCL_PACKAGES := ocl-icd-opencl-dev pocl-opencl-icd
TEST_PACKAGES := $(OPENCL_PACKAGES) libgtest-dev libgmock-dev git
PYTHON_TEST_PACKAGES := chromium clang golang-go openmpi-bin prometheus strace tmux
BENCH_PACKAGES := $(OPENCL_PACKAGES) libbenchmark-dev prometheus-cpp-dev libcivetweb-dev \
  libcurl4-openssl-dev zlib1g-dev

CLANG_PACKAGES := clang libclang-rt-dev
ARM_PACKAGES := g++-aarch64-linux-gnu googletest qemu-user
OTHER_PYTHONS := $(patsubst %,build/python-%/bin/python,3.10 3.11 3.12 3.13 3.14)
FUZZ_SECONDS ?= 600
# How far the static analyzer follows each function. Its own default, 225000, takes ten times as long.
ANALYZER_NODES ?= 10000
# The Python tests that also run under ASan.
BINDING_TESTS := $(addprefix tests/python/,record format diagnosis torch_dumps \
  compare/test_compare_runs.py bench \
  device/test_timers.py model/test_model.py model/test_throughput.py peaks/test_peaks.py \
  runtime/test_profiler*.py export/test_export*.py export/test_live_view.py auto/test_auto_loop.py \
  auto/test_auto_counts.py)

WITH_CLANG := -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
WITH_PYTHON := -DSTEPWATCH_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python
WITH_ASAN := -DSTEPWATCH_TESTS=ON $(WITH_PYTHON) -DCMAKE_BUILD_TYPE=Sanitize \
  -DSTEPWATCH_SANITIZE="address;undefined"
FIND_LLAMA = -Dllama_DIR=$(LLAMA_PREFIX)/lib/cmake/llama

# $(call build,FOLDER,CMAKE OPTIONS[,TARGETS])
build = $(BIN)/cmake -S . -B build/$1 -G Ninja --log-level=WARNING $2 && $(BIN)/cmake --build build/$1 \
  $(if $3,--target $3)
ctest = $(BIN)/ctest --test-dir build/$1 --output-on-failure --no-tests=error -j $(JOBS)
# A file's tests stay in one worker, since they share slow fixtures.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=$(JOBS) --dist=loadfile --timeout=900

.PHONY: demo test test-cpp test-python test-gpu test-oldest test-pythons test-parallelism trials reported-jobs \
  hang-trials sanitize build-asan build-tsan sanitize-cpp sanitize-python stress portability wheels \
  test-wheels bench bench-traces bench-stragglers lint lint-cpp lint-python format clean
.NOTPARALLEL:

demo: .venv/package.stamp
	$(BIN)/cmake -S examples -B build/demo -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
	  -Dstepwatch_DIR="$$($(BIN)/stepwatch config --cmake-dir)"
	$(BIN)/cmake --build build/demo
	$(BIN)/stepwatch doctor --measure --device cpu --if-missing
	$(BIN)/stepwatch run -- build/demo/tiny_lm docs/reference/recording.md 2>&1

test: test-cpp test-python

test-cpp: .venv/build.stamp
	scripts/system-packages $(TEST_PACKAGES)
	$(call build,dev,-DSTEPWATCH_TESTS=ON -DSTEPWATCH_BENCH=OFF)
	$(call ctest,dev)

test-python: .venv/package.stamp .venv/test.stamp
	scripts/system-packages $(TEST_PACKAGES) $(PYTHON_TEST_PACKAGES)
	scripts/llama-cpp $(LLAMA_PREFIX)
	$(PYTEST)

# CHECKS="input sync" runs only those.
test-gpu:
	PATH="$(OWN_PATH)" PYTHON=$(PYTHON) scripts/test-gpu $(CHECKS)

test-oldest: .venv/build.stamp
	$(PYTHON) -m venv build/oldest
	build/oldest/bin/pip install --quiet --requirement requirements/build.txt \
	  --requirement requirements/oldest.txt
	build/oldest/bin/pip install --quiet --no-build-isolation --no-deps \
	  --config-settings=build-dir=build/oldest/wheel .
	build/oldest/bin/pytest tests/python/auto/test_auto_observes.py tests/python/auto/test_auto_steps.py \
	  tests/python/auto/test_auto_counts.py tests/python/auto/test_auto_graphs.py \
	  tests/python/auto/test_auto_syncs.py

test-pythons: .venv/package.stamp .venv/test.stamp $(OTHER_PYTHONS)
	OTHER_PYTHONS="$(OTHER_PYTHONS)" $(BIN)/pytest tests/python/system/test_stack_reader.py

build/python-%/bin/python:
	scripts/conda-packages $(CURDIR)/build/python-$* python=$*

test-parallelism: .venv/package.stamp .venv/test.stamp .venv/parallelism.stamp
	$(PYTEST) tests/python/run/test_parallelism.py tests/python/run/check_*.py

trials: .venv/package.stamp .venv/test.stamp .venv/trials.stamp
	$(BIN)/python bench/real_programs.py

reported-jobs: .venv/package.stamp .venv/test.stamp .venv/trials.stamp
	$(BIN)/python bench/reported_jobs.py

# DUMPS=FOLDER also holds torch's dumps of real hangs against their answers.
hang-trials: .venv/package.stamp .venv/test.stamp
	$(if $(DUMPS),@$(BIN)/python bench/real_hangs.py $(DUMPS))
	@OMP_NUM_THREADS=1 $(BIN)/python bench/hang_trials.py

sanitize: sanitize-cpp sanitize-python

build-asan: .venv/build.stamp
	scripts/system-packages $(TEST_PACKAGES)
	$(call build,asan,$(WITH_ASAN))

build-tsan: .venv/build.stamp
	scripts/system-packages $(TEST_PACKAGES)
	$(call build,tsan,-DSTEPWATCH_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize -DSTEPWATCH_SANITIZE=thread)

# PoCL leaks when it compiles a kernel, so a first run fills its cache.
sanitize-cpp: build-asan build-tsan
	ASAN_OPTIONS=detect_leaks=0 $(call ctest,asan) -R '^OpenCl' >/dev/null
	$(call ctest,asan)
	$(call ctest,tsan)

# Python is not built with ASan, so its runtime is preloaded. Python itself leaks at exit. To save
# time, ASan notes no stack for an allocation; remove malloc_context_size to study a fault.
sanitize-python: .venv/package.stamp .venv/test.stamp build-asan
	scripts/system-packages $(PYTHON_TEST_PACKAGES)
	rm -rf build/asan/package && mkdir build/asan/package && cp -r python/stepwatch build/asan/package
	$(BIN)/cmake --install build/asan --prefix build/asan/package/stepwatch >/dev/null
	PYTHONPATH=$(CURDIR)/build/asan/package PYTHONMALLOC=malloc \
	  ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32 \
	  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  $(PYTEST) -m 'not no_asan' $(BINDING_TESTS)

# As under ctest, the tests see none of the peaks that were measured on this machine.
stress: export STEPWATCH_CACHE_DIR := $(CURDIR)/build/no-peaks
stress: .venv/package.stamp .venv/test.stamp
	scripts/system-packages $(TEST_PACKAGES) $(BENCH_PACKAGES) $(CLANG_PACKAGES)
	$(call build,dev,-DSTEPWATCH_TESTS=ON -DSTEPWATCH_BENCH=ON,stepwatch_tests bench_write_ranks)
	STRESS=1 timeout 900 build/dev/tests/cpp/stepwatch_tests --gtest_filter='Stress.*:Damage.*:Capture.*'
	STEPWATCH_CLOCK=kernel timeout 300 build/dev/tests/cpp/stepwatch_tests --gtest_brief=1 \
	  --gtest_filter='Stress.*'
	STRESS=1 timeout 900 $(BIN)/pytest --quiet --capture=no tests/python/runtime/test_stress.py \
	  tests/python/record/test_reference_model.py \
	  tests/python/torch_trace/test_trace_files.py::test_a_trace_with_random_changes_is_read_or_refused
	timeout 900 $(BIN)/python bench/scaling.py build/dev/bench/bench_write_ranks
	$(call build,fuzz,$(WITH_CLANG) -DSTEPWATCH_TESTS=ON -DCMAKE_BUILD_TYPE=Sanitize \
	  -DSTEPWATCH_SANITIZE="address;undefined;fuzzer-no-link",read_fuzzer)
	scripts/fuzz build/fuzz/tests/fuzz/read_fuzzer $(FUZZ_SECONDS)

portability: .venv/build.stamp
	scripts/system-packages $(TEST_PACKAGES) $(CLANG_PACKAGES) $(ARM_PACKAGES)
	$(call build,clang,$(WITH_CLANG) -DSTEPWATCH_TESTS=ON $(WITH_PYTHON) -DSTEPWATCH_UNITY=OFF)
	$(call ctest,clang)
	$(call build,arm,--toolchain cmake/aarch64.cmake -DSTEPWATCH_TESTS=ON)
	$(call ctest,arm)

wheels: .venv/build.stamp .venv/wheels.stamp $(OTHER_PYTHONS)
	scripts/wheels $(OTHER_PYTHONS)

test-wheels: .venv/package.stamp .venv/test.stamp
	test -d dist || $(MAKE) wheels
	$(BIN)/pytest tests/python/project/check_release.py

bench: export STEPWATCH_QUIET := 1
bench: .venv/package.stamp .venv/bench.stamp build/gpt2.gguf
	scripts/system-packages $(BENCH_PACKAGES)
	scripts/llama-cpp $(LLAMA_PREFIX)
	$(call build,dev,-DSTEPWATCH_TESTS=OFF -DSTEPWATCH_BENCH=ON $(FIND_LLAMA))
	@build/dev/bench/bench_sections
	@$(BIN)/python bench/python_sections.py
	@$(BIN)/python bench/python_import.py
	@build/dev/bench/bench_memory
	@build/dev/bench/bench_background
	@build/dev/bench/bench_device
	@$(BIN)/python bench/jax_outputs.py
	@$(BIN)/python bench/auto_step.py
	@$(BIN)/python bench/start_and_exit.py
	@$(BIN)/python bench/own_time.py
	@$(BIN)/python bench/stacks.py
	@$(BIN)/python bench/collective_cost.py
	@$(BIN)/python bench/many_ranks.py build/dev/bench/bench_write_ranks
	@$(BIN)/python bench/many_hung_ranks.py
	@$(BIN)/python bench/exports.py build/dev/bench/bench_write_ranks
	@build/dev/bench/bench_slowdowns
	@build/dev/bench/bench_creeps
	@$(BIN)/python bench/fault_trials.py
	@$(BIN)/python bench/operator_trials.py
	@$(BIN)/python bench/compare_trials.py
	@$(BIN)/python bench/peak_against_torch.py
	@$(BIN)/python bench/modules_against_torch.py
	@test ! -e build/dev/bench/bench_llama || build/dev/bench/bench_llama build/gpt2.gguf
	@test ! -e $(LLAMA_PREFIX)/bin/llama-bench \
	  || $(BIN)/python bench/llama_preload.py $(LLAMA_PREFIX) build/gpt2.gguf

# TRACES=FOLDER also holds real traces against their answers.
bench-traces: .venv/package.stamp
	$(if $(TRACES),@$(BIN)/python bench/real_traces.py $(TRACES))
	$(PYTHON) -m venv build/hta
	build/hta/bin/pip install --quiet --requirement requirements/hta.txt
	@$(BIN)/python bench/large_trace.py --gzip
	@$(BIN)/python bench/large_trace.py --megabytes 200 --hta build/hta/bin/python

# Public traces of large jobs against their published answers: TRACES=FOLDER.
bench-stragglers: .venv/package.stamp .venv/bench.stamp
	@$(BIN)/python bench/straggler_traces.py $(TRACES)

build/gpt2.gguf: | .venv/bench.stamp
	@mkdir -p build
	$(BIN)/python examples/llama/write_gguf.py $@

lint: lint-cpp lint-python

lint-cpp: .venv/build.stamp .venv/lint.stamp
	scripts/system-packages $(TEST_PACKAGES) $(BENCH_PACKAGES) clang-tools-14
	scripts/llama-cpp $(LLAMA_PREFIX)
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE_FILES)
	$(BIN)/cmake -S . -B build/lint -G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	  -DSTEPWATCH_UNITY=ON $(WITH_PYTHON) -DSTEPWATCH_TESTS=ON -DSTEPWATCH_BENCH=ON \
	  -DSTEPWATCH_EXAMPLES=ON $(FIND_LLAMA)
	@echo "Checking that the oldest supported Clang compiles the library."
	@find build/lint/src build/lint/bindings -name 'unity_*.cxx' \
	  | xargs -n 1 -P $(JOBS) clang-check-14 -p build/lint --extra-arg=-w
	@$(BIN)/python scripts/tidy.py build/lint $(ANALYZER_NODES) $(filter %.c %.cpp,$(TIDY_FILES))

# mypy reads the generated stub of the extension from the installed package.
lint-python: .venv/package.stamp .venv/lint.stamp
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

format: .venv/lint.stamp
	@$(BIN)/clang-format -i $(NATIVE_FILES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

clean:
	rm -rf build .venv/package.stamp

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.stamp: requirements/%.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --requirement $<
	@touch $@

.venv/package.stamp: $(PACKAGE_FILES) .venv/build.stamp
	@echo "Building stepwatch; the first time takes a few minutes."
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --config-settings=build-dir=build/wheel .
	@touch $@
