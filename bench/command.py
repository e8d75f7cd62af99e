"""Runs the `vicinal` command."""

import json
import subprocess
from pathlib import Path
from typing import Any

COMMAND = Path(__file__).resolve().parents[1] / "build" / "bin" / "vicinal"


def run_vicinal(command: Path, *arguments: object) -> Any:
    words = [str(command), *map(str, arguments), "--json"]
    done = subprocess.run(words, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise SystemExit(done.returncode)
    return json.loads(done.stdout)
