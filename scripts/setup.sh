#!/usr/bin/env bash
# Installs what is missing for each purpose named: build, gtest, pytest or lint.
# System packages are installed on Debian and Ubuntu, and named elsewhere. Python's go into .venv,
# unless there is none and the system's Python has them all.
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

need_python() {
  local requirements=$1 python=.venv/bin/python
  [ -x $python ] || python=python3
  local has_all='import importlib.metadata, re, sys
for name in re.findall(r"^[\w-]+", open(sys.argv[1]).read(), re.M): importlib.metadata.version(name)'
  $python -c "$has_all" "$requirements" 2>/dev/null && return
  if [ ! -x .venv/bin/pip ]; then
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    install_missing
    python3 -m venv .venv
  fi
  echo "Installing $requirements into .venv"
  .venv/bin/pip install --quiet --disable-pip-version-check -r "$requirements"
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
      need_header libopenblas-openmp-dev cblas.h openblas/cblas.h
      ;;
    gtest) need_header libgtest-dev gtest/gtest.h ;;
    pytest) need_python tests/requirements.txt ;;
    lint) need_python scripts/lint-requirements.txt ;;
    *)
      echo "There is no purpose '$purpose'; name build, gtest, pytest or lint." >&2
      exit 2
      ;;
  esac
done
install_missing
