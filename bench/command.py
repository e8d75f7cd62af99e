"""Runs the `vicinal` command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

COMMAND = Path(__file__).resolve().parents[1] / "build" / "bin" / "vicinal"


def run_vicinal(command: Path, *arguments: object) -> Any:
    words = [str(command), *map(str, arguments), "--json"]
    done = subprocess.run(words, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise SystemExit(done.returncode)
    return json.loads(done.stdout)


def measured(*words: object) -> tuple[str, float, int]:
    """What it printed, its seconds, and the peak bytes of its largest process."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, text=True) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status != 0 or process.stdout is None:
            sys.exit(f"{words[0]} failed")
        return process.stdout.read(), seconds, 1024 * usage.ru_maxrss
