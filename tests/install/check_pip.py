"""An sdist, a wheel from it, and that wheel in a new environment. `make test-install` runs this.

The wheel is built for the CPU alone and unoptimised, in a fraction of the time. With
VICINAL_FULL_WHEEL=1 it is built as a user's is.
"""

import json
import os
import platform
import re
import subprocess
import sys

import numpy as np
import pandas as pd
from onnx.helper import make_node
from support.onnx_models import save_model
from support.scripts import ROOT, run

QUICK = "-Ccmake.define.VICINAL_CUDA=OFF", "-Ccmake.build-type=None"
PROGRAM = """
import importlib.metadata, importlib.resources, numpy, sys, vicinal
assert importlib.metadata.version("vicinal") == vicinal.__version__
assert (importlib.resources.files(vicinal) / "py.typed").is_file()
model = vicinal.train(sys.argv[1], device="cpu")
print(model.test_accuracy, *vicinal.predict(sys.argv[1], model).shape)
assert vicinal.compile_model("m.onnx", device="cpu")(numpy.ones((2, 3), "f"))["y"].sum() == 24
print(*{line.split()[-1] for line in open("/proc/self/maps") if ".so" in line})
try:
    import vicinal.torch
except ModuleNotFoundError as error:
    print(error)
"""


def test_a_wheel_lacks_the_command_only_if_that_was_asked_for(tmp_path):
    def build(command):
        # A target that compiles nothing: the choice is made as CMake configures.
        options = "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_CLI11=ON", "-Cbuild.targets=help"
        words = sys.executable, "-m", "pip", "wheel", "-v", "--no-deps", *QUICK, *options, ROOT
        settings = {"cwd": tmp_path, "env": os.environ | command, "timeout": 600}
        return subprocess.run(
            words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **settings
        )

    refused = build({})
    assert refused.returncode != 0
    assert "libcli11-dev" in refused.stdout
    assert "Generating done" not in refused.stdout
    assert "Generating done" in build({"VICINAL_COMMAND": "OFF"}).stdout


def test_a_wheel_from_the_sdist_trains_with_nothing_but_what_pip_brings(tmp_path, dataset):
    run(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, ROOT)
    [sdist] = tmp_path.glob("*.tar.gz")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    tools = tmp_path / "venv" / "bin"
    options = () if "VICINAL_FULL_WHEEL" in os.environ else QUICK
    run(tools / "pip", "wheel", "--no-deps", *options, sdist, cwd=tmp_path, timeout=1800)
    run(tools / "pip", "install", "--no-compile", *tmp_path.glob("*.whl"))

    x, w = np.ones((2, 3), np.float32), np.ones((3, 4), np.float32)
    save_model(tmp_path / "m.onnx", [make_node("MatMul", "xw", "y")], {"x": x}, weights={"w": w})
    result, libraries, advice = run(
        tools / "python", "-Ic", PROGRAM, dataset, cwd=tmp_path
    ).splitlines()
    assert result == "1.0 20 2"
    needed = [path for path in libraries.split() if re.search("blas|fmt|dnnl", path)]
    assert "blas" in libraries
    assert ("dnnl" in libraries) == (platform.machine() == "x86_64")
    assert all(path.startswith(str(tmp_path)) for path in needed)
    assert "pip install torch" in advice
    assert json.loads(run(tools / "vicinal", "train", dataset, "--json"))["test_accuracy"] == 1

    pd.read_csv(dataset / "edges.csv").to_parquet(tmp_path / "edges.parquet")
    info = tools / "vicinal", "info", tmp_path / "edges.parquet", "--json"
    assert "install pyarrow" in subprocess.run(info, capture_output=True, text=True).stderr
    run(tools / "pip", "install", "--no-compile", f"{next(tmp_path.glob('*.whl'))}[tables]")
    assert json.loads(run(*info))["edges"] == 20
