"""cmake --install, used from another folder. `make test-install` runs this."""

import json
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
