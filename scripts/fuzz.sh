#!/usr/bin/env bash
# Fuzzes the targets named, or all, each for FUZZ_SECONDS on a core. Run it through `make fuzz`.
# What they find, and their logs, go to build/fuzz/TARGET.
set -euo pipefail
cd "$(dirname "$0")/.."

fuzz() {
  local folder=build/fuzz/$1
  mkdir -p "$folder/corpus"
  if VICINAL_FUZZ_TARGET=$1 build/fuzz/bin/vicinal_fuzzer "$folder/corpus" "tests/fuzz/seeds/$1" \
    -max_total_time="${FUZZ_SECONDS:-300}" -max_len=8192 -timeout=20 \
    -artifact_prefix="$folder/" 2>"$folder/log"; then
    echo "$1: $(tail -n 1 "$folder/log")"
  else
    echo "$1 failed: see $folder/log" >&2
    return 1
  fi
}
export -f fuzz
export ASAN_OPTIONS=${ASAN_OPTIONS:-malloc_context_size=2}

if (($#)); then printf '%s\n' "$@"; else ls tests/fuzz/seeds; fi |
  xargs -P "$(nproc)" -I{} bash -c 'fuzz {}'
