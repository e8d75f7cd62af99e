#!/usr/bin/env bash
# Checks all code, or with --format rewrites it. Run it through `make lint` or `make format`.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH

mapfile -t sources < <(find cli examples python src tests -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')

if [ "${1:-}" = --format ]; then
  clang-format -i "${sources[@]}"
  ruff check --select I --fix --quiet
  ruff format --quiet
  exit
fi

clang-format --dry-run --Werror "${sources[@]}"
ruff format --check
ruff check
mypy
python3 scripts/includes.py
python3 scripts/tidy.py build
