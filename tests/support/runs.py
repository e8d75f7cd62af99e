"""The folder of a run, and a run that is under way."""

import contextlib
import json
import subprocess
import time

from safetensors import safe_open

FILES = ["curves.svg", "metrics.csv", "model.safetensors", "resume.safetensors"]


def epochs_in(folder):
    try:
        with safe_open(folder / FILES[3], "np") as file:
            return len(json.loads(file.metadata()["history"]))
    except FileNotFoundError:
        return 0


def wait_for_epoch(folder, epoch):
    deadline = time.monotonic() + 60
    while epochs_in(folder) < epoch:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def running(command, *arguments):
    """From its first epoch on."""
    with subprocess.Popen(
        command.words(*arguments), stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        try:
            assert any(line.startswith("epoch") for line in process.stderr)
            yield process
        finally:
            process.kill()
