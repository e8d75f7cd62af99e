"""cmake --install, used from another folder. `make test-install` runs this."""

import json
import re
import shutil

from support.command import BIN, MPIRUN
from support.scripts import ROOT, figures, run


def test_the_command_the_headers_and_the_package_work_after_a_move(tmp_path, dataset):
    run("cmake", "--install", BIN.parent, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    for path in (prefix / "lib" / "cmake").rglob("*.cmake"):
        assert str(ROOT) not in path.read_text()

    train = prefix / "bin" / "vicinal", "train", dataset, "--device", "cpu", "--json"
    assert json.loads(run(*train, cwd=tmp_path))["test_accuracy"] == 1
    assert json.loads(run(*MPIRUN, "-np", 2, *train, cwd=tmp_path))["transport"] == "mpi"

    source = shutil.copytree(ROOT / "examples" / "cpp", tmp_path / "example")
    run("cmake", "-S", source, "-B", source, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", source)
    assert figures(run(source / "train_gcn", dataset)) == [1]
    assert run(source / "own_layer", dataset).startswith("accuracy 1\n")

    headers = {str(path.relative_to(prefix / "include")) for path in prefix.rglob("*.hpp")}
    public = re.findall(r"^## `<(.*)>`", (ROOT / "docs" / "cpp.md").read_text(), re.M)
    assert public
    assert headers >= {*public}
    assert not any("runtime" in header or "spmm" in header for header in headers)
    for header in {*public} - {"vicinal/core/cuda.hpp"}:
        flags = "-std=c++20", "-fsyntax-only", "-DVICINAL_WITH_CUDA=0", "-I", prefix / "include"
        run("c++", *flags, prefix / "include" / header)
