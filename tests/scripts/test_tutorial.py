"""The tutorial's code prints what its page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import BIN

ROOT = Path(__file__).parents[2]
NUMBER = r"\d[\d,]*(?:\.\d+)?"


def shape_and_numbers(line):
    numbers = [float(text.replace(",", "")) for text in re.findall(NUMBER, line)]
    return re.sub(NUMBER, "0", line), numbers


def test_the_tutorial(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(BIN), str(Path(sys.executable).parent), os.environ["PATH"]])
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    assert [kind for kind, _ in blocks].count("text") >= 5
    for kind, text in blocks:
        if kind != "text":
            words = [sys.executable, "-c", text] if kind == "python" else ["bash", "-ec", text]
            output = subprocess.check_output(words, cwd=tmp_path, env=os.environ | {"PATH": path})
            printed = dict(map(shape_and_numbers, output.decode().splitlines()))
            continue
        for shape, numbers in map(shape_and_numbers, text.splitlines()):
            # Another processor rounds in another order.
            assert printed[shape] == pytest.approx(numbers, rel=0.06)
