#!/usr/bin/env bash
# Puts the built package and command into .venv. Run it through `make python`.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
rm -rf "$packages/vicinal"
for component in python command; do
  cmake --install build --component $component --prefix "$packages/vicinal" >/dev/null
done
ln -sfr "$packages/vicinal/bin/vicinal" .venv/bin/vicinal
