# The front door. CMake does the building: see CMakePresets.json.

PYTHON = .venv/bin/python
# More for CMake, as in: make CMAKE_FLAGS=-DVICINAL_CUDA=OFF
CMAKE_FLAGS ?=

# Where there is no GPU, a first demo does not wait for the CUDA kernels. Any other target adds them.
CUDA_CHOICE = -UVICINAL_CUDA
demo: CUDA_CHOICE = \
  $(if $(wildcard build/CMakeCache.txt)$(shell nvidia-smi -L 2>/dev/null | grep ^GPU),,-DVICINAL_CUDA=OFF)

.PHONY: all cluster demo python tests test test-install test-models test-sanitize test-gpu-sanitize fuzz lint format clean
.NOTPARALLEL:

all:
	@scripts/setup.sh build
	cmake --preset release $(CUDA_CHOICE) $(CMAKE_FLAGS)
	cmake --build --preset release --target vicinal

# The same, with MPI and, given CUDA, NCCL and NVSHMEM.
cluster:
	@scripts/setup.sh build cluster
	cmake --preset release $(CUDA_CHOICE) -DVICINAL_REQUIRE_TRANSPORTS=ON $(CMAKE_FLAGS)
	cmake --build --preset release --target vicinal

demo: all
	rm -rf build/demo
	build/bin/vicinal generate arxiv build/demo/data --scale 0.1
	build/bin/vicinal train build/demo/data --hidden 64 --epochs 100 --out build/demo

python:
	@scripts/setup.sh build python pytest onnxruntime
	cmake --preset python $(CUDA_CHOICE) $(CMAKE_FLAGS)
	cmake --build --preset release --target vicinal _native
	scripts/install-in-venv.sh

tests:
	@scripts/setup.sh build gtest python pytest cluster onnxruntime photonics
	cmake --preset python $(CUDA_CHOICE) -DVICINAL_TESTS=ON $(CMAKE_FLAGS)
	cmake --build --preset release
	scripts/install-in-venv.sh

test: tests
	build/bin/vicinal_tests --gtest_brief=1
	$(PYTHON) -m pytest

# Builds everything once more, as pip does for a user.
test-install: tests
	$(PYTHON) -m pytest tests/install/check_cmake.py tests/install/check_pip.py

# Downloads from Hugging Face.
test-models: python
	@scripts/setup.sh models
	$(PYTHON) -m pytest tests/models/check_public.py

test-sanitize:
	@scripts/setup.sh build gtest python pytest
	cmake --preset sanitize
	cmake --build --preset sanitize
	build/sanitize/bin/vicinal_tests --gtest_brief=1 --gtest_filter='-Large.*:*/cuda'
	VICINAL_BIN=build/sanitize/bin $(PYTHON) -m pytest tests/cli tests/gnn -r fE \
	  -k 'not gpu and not learnt'

# The test of running out of memory makes a CUDA call fail on purpose. racecheck must see cuBLAS's
# kernels too: on Hopper, its narrow products fault if they are filtered out. It is too slow for 675
# epochs of every model and for the grids' physics, whose kernels other tests run briefly.
SANITIZED = --error-exitcode 1 build/bin/vicinal_tests --gtest_brief=1 \
  --gtest_filter=*/cuda-Large.*:*TooMuchMemory*
test-gpu-sanitize: tests
	VICINAL_REQUIRE_GPU=1 compute-sanitizer --tool memcheck $(SANITIZED)
	VICINAL_REQUIRE_GPU=1 compute-sanitizer --tool racecheck $(SANITIZED):*EveryModelLearns*:GridPhysics.*

fuzz:
	@scripts/setup.sh build gtest fuzz
	cmake --preset fuzz
	cmake --build --preset fuzz
	scripts/fuzz.sh

lint: tests
	@scripts/setup.sh lint
	scripts/lint.sh

format:
	@scripts/setup.sh lint
	scripts/lint.sh --format

clean:
	rm -rf build
