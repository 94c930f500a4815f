# make run        set up, build, download a small chat model and print its answer
#                 MODEL=folder or org/name   PROMPT=text   HUB=modelscope   ARGS='--device cpu'
# make test       the covering set of tests
# make test-full  every combination, and then the C++ tests under the sanitizers
# make test-sim   the op and model tests on every profile of the simulator
# make test-amd   AMD's real machine code in the emulator, which `make test` includes
# make test-gpu   the op and model tests on a real card (ANYWARP_TEST_DEVICE chooses which)
# make test-aarch64  the C++ tests, cross-compiled and run under qemu-user
# make test-rocm-releases  compiles a model's kernels with Debian's ROCm 5.7 and 7.2
# make test-agents  real agents against the server, offline; Codex and Claude Code if they are on the PATH
# make soak       20,000 mixed requests to a server, 200 at a time, watching its memory
# make wheel      the manylinux_2_28 wheel and those of compat/cupy and compat/tilelang, in dist/
# make bundle     those and their dependencies' in dist/bundle, for machines with no network   EXTRAS=nvidia
# make test-bundle  installs the bundle offline on glibc 2.28, and runs a model
# make setup      only the system packages, .venv and AMD's compiler

MODEL =
PROMPT = In two sentences, why is the sky blue?
HUB = huggingface
export MODEL PROMPT HUB

# Test processes at once. Each has threads and compilers of its own, hence the limit.
JOBS = $(shell test "$$(nproc)" -lt 4 && nproc || echo 4)

CONFIGURE = cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release --log-level=WARNING
PYTEST = scripts/with_compilers.sh .venv/bin/python -m pytest

.PHONY: run build setup build-tests test test-full test-sim test-amd test-gpu test-agents soak clean

run: build
	@model=$${MODEL:-$$(.venv/bin/python scripts/setup_model.py "$$HUB")} && \
	.venv/bin/anywarp run "$$model" --hub "$$HUB" -p "$$PROMPT" --max-tokens 512 \
	  --chat-template-kwargs '{"enable_thinking": false}' $(ARGS)

build:
	@scripts/setup.sh run >&2
	@test -f build/build.ninja || $(CONFIGURE) >&2
	@cmake --build build >&2

setup:
	@scripts/setup.sh dev

build-tests: setup
	$(CONFIGURE) -DANYWARP_BUILD_TESTS=ON
	cmake --build build

test test-full test-sim test-amd test-gpu: export ANYWARP_CACHE_DIR = $(CURDIR)/build/kernel-cache
test test-full test-sim test-amd test-gpu test-agents soak: export ANYWARP_LIBRARY = $(CURDIR)/build/libanywarp.so
test-full: export ANYWARP_TEST_FULL = 1
test-gpu: export ANYWARP_TEST_DEVICE ?= gpu
test-gpu: JOBS = 1
test-gpu: PYTEST += $(patsubst %,tests/python/test_%.py,parity trained quantized doctor batching mixtures placement real_widths families)
test-gpu: PYTEST += $(patsubst %,tests/python/test_%.py,kv_cache small_experts speculative draft_heads sparse published pooling tune chat_styles moving_experts)
test-gpu: PYTEST += $(addprefix tests/python/,arrays kernels images/test_towers.py compat/test_llaisys.py)
test-gpu: PYTEST += $(addprefix tests/python/ranks/,test_splitting.py test_pipelines.py test_replicas.py)

test test-full test-gpu: build-tests
	scripts/with_compilers.sh scripts/ctest_shards.sh build $(JOBS)
	$(PYTEST) --numprocesses $(JOBS) --dist worksteal
	$(if $(filter test-full,$@),env -u ANYWARP_TEST_FULL scripts/sanitize.sh)

test-sim: export ANYWARP_TEST_ALL_PROFILES = 1
test-sim: build-tests
	GTEST_FILTER='Simulator.*:*/sim_*' scripts/ctest_shards.sh build $(JOBS)
	$(PYTEST) --numprocesses $(JOBS) --dist worksteal tests/python/test_parity.py -k 'sim:'

test-amd: build-tests
	build/amd_emulator_tests --gtest_brief=1
	$(PYTEST) --numprocesses $(JOBS) --dist worksteal tests/python/amd

test-agents: setup build
	.venv/bin/python -m pip install --quiet openai-agents 'pydantic-ai-slim[anthropic,openai]'
	unshare --net --map-root-user sh -c 'ip link set lo up && $(PYTEST) --capture=no tests/agents'

soak: setup build
	ANYWARP_TEST_SOAK=1 $(PYTEST) --capture=no tests/python/server/test_soak.py

.PHONY: test-aarch64 test-rocm-releases wheel bundle test-bundle
test-aarch64:
	scripts/test_aarch64.sh $(JOBS)

test-rocm-releases: build
	scripts/rocm_releases.sh

wheel:
	scripts/wheel.sh

bundle: wheel
	rm -rf dist/bundle
	.venv/bin/python scripts/bundle.py dist/anywarp-*.whl dist/bundle $(EXTRAS)

test-bundle: bundle
	$(PYTEST) tests/bundle

clean:
	rm -rf build dist .venv .toolchains
