#!/usr/bin/env bash
# Installs what is missing for each purpose named: build, cluster, python, gtest, pytest, models,
# onnxruntime, photonics, namespaces, browser, fuzz, lint. System packages are installed on Debian and
# Ubuntu, and named elsewhere. Python's go into .venv.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=()

need_command() { command -v "$1" >/dev/null || missing+=("$2"); }

# The package is there if a compiler finds one of the headers that follow its name.
need_header() {
  local package=$1 header
  shift
  for header in "$@"; do
    printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$header" |
      "${CXX:-c++}" -E -x c++ - >/dev/null 2>&1 && return
  done
  missing+=("$package")
}

install_missing() {
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Install your system's packages for these (Debian's names), then try again:" \
      "${missing[*]}" >&2
    exit 1
  fi
  local as_root=()
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Run this as root, then try again: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || true # one broken source need not stop the others
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  missing=()
}

# Takes requirements as pip does, one to an argument.
need_python() {
  local has_all='import importlib.metadata, re, sys
for requirement in sys.argv[1:]: importlib.metadata.version(re.match(r"[\w-]+", requirement)[0])'
  if [ ! -x .venv/bin/pip ]; then
    need_command python3 python3
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    install_missing
    python3 -m venv .venv
    # A PyTorch that is already there takes gigabytes, and may be the only one to be had.
    if python3 -c "$has_all" torch torch-geometric 2>/dev/null; then
      python3 -c 'import site; print(*site.getsitepackages(), sep="\n")' \
        >"$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/outer.pth"
    fi
  fi
  .venv/bin/python -c "$has_all" "$@" 2>/dev/null && return
  echo "Installing into .venv: $*"
  .venv/bin/pip install --quiet --disable-pip-version-check --no-compile "$@"
}

need_python_headers() {
  local folder
  folder=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [ -e "$folder/Python.h" ] || missing+=(python3-dev)
}

need_requirements() {
  local requirements
  mapfile -t requirements < <(grep -v '^#' "$1")
  need_python "${requirements[@]}"
}

find_nvcc() { PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v "${CUDACXX:-nvcc}"; }

# NVIDIA's wheels are named after the CUDA release that they were built for.
need_gpu_transports() {
  local nvcc major
  nvcc=$(find_nvcc) || return 0
  major=$("$nvcc" --version | sed -n 's/.*release \([0-9]*\).*/\1/p')
  ((major < 12)) || need_python "nvidia-nccl-cu$major" "nvidia-nvshmem-cu$major==3.4.*"
}

# PyPI has none. The provider serves their release of ONNX Runtime, and later ones.
need_onnxruntime_headers() {
  [ ! -d .venv/onnxruntime/include ] || return 0
  need_python
  micromamba create --quiet --yes --prefix "$PWD/.venv/onnxruntime" --channel conda-forge \
    --no-deps 'onnxruntime-cpp=1.24.2=*_cpu' ||
    echo "Going on without ONNX Runtime's provider, whose headers micromamba would fetch" >&2
}

# pjz calls what JAX has since dropped, so it gets a JAX of its own. It would also build fdtdz.
need_pjz() {
  [ ! -d .venv/pjz/pjz ] || return 0
  need_python
  .venv/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps \
    --target .venv/pjz jax==0.6.2 jaxlib==0.6.2 pjz==0.0.8
}

for purpose in "$@"; do
  case $purpose in
    build)
      need_command "${CXX:-c++}" g++
      need_command cmake cmake
      need_command ninja ninja-build
      need_header libfmt-dev fmt/core.h
      need_header libcli11-dev CLI/CLI.hpp
      need_header nlohmann-json3-dev nlohmann/json.hpp
      need_header zlib1g-dev zlib.h
      need_header libzip-dev zip.h
      need_header libpugixml-dev pugixml.hpp
      # cblas.h alone may be the slow reference BLAS's.
      [[ ${CMAKE_FLAGS:-} == *VICINAL_CBLAS_LIBRARY* ]] ||
        need_header libopenblas-openmp-dev openblas_config.h openblas/openblas_config.h
      (need_python 'pyarrow==27.*') || echo "Going on without Parquet" >&2
      (need_python onednn-devel-cpu-gomp==2023.2.0) || echo "Going on without oneDNN" >&2
      if find_nvcc >/dev/null; then
        (need_python nvidia-cudnn-frontend==1.26.0) || echo "Going on without cuDNN" >&2
      fi
      ;;
    cluster)
      need_command mpirun openmpi-bin
      need_command mpicxx libopenmpi-dev
      need_gpu_transports
      ;;
    python)
      need_python 'nanobind>=3.1,<4' numpy
      need_python_headers
      ;;
    onnxruntime) need_onnxruntime_headers ;;
    photonics)
      need_command mpb mpb
      need_pjz
      ;;
    fuzz) command -v clang++-19 >/dev/null || missing+=(clang-19 libclang-rt-19-dev libomp-19-dev) ;;
    browser) need_command chromium chromium ;;
    namespaces) need_command ip iproute2 ;;
    gtest) need_header libgtest-dev gtest/gtest.h ;;
    pytest) need_requirements tests/requirements.txt ;;
    models) need_requirements tests/models/requirements.txt ;;
    lint) need_requirements scripts/lint-requirements.txt ;;
    *)
      echo "There is no purpose '$purpose'; the top of $0 lists them." >&2
      exit 2
      ;;
  esac
done
install_missing
