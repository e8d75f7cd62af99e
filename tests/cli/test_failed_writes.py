"""A write that fails under --overwrite leaves all of the old result, and none of the new."""

import json

import numpy as np
from onnx.helper import make_node
from support.onnx_models import save_model
from support.scenes import speck


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_all_or_nothing(cpu, folder, old, new):
    """Lets files grow to just under the size of each in turn. `folder` holds nothing else."""
    cpu(*new)
    sizes = sorted(map(len, contents(folder).values()))
    cpu(*old, "--overwrite")
    before = contents(folder)
    for size in sizes:
        done = cpu.under("prlimit", f"--fsize={size * 3 // 4}").run(*new, "--overwrite")
        assert (done.returncode, "writing failed" in done.stderr) == (1, True), done.stderr
        assert contents(folder) == before
    cpu(*new, "--overwrite")
    assert contents(folder) != before


def test_the_outputs_of_a_model(cpu, tmp_path):
    x = np.ones(1000, np.float32)
    nodes = [make_node("Neg", "x", "a"), make_node("Concat", "xxx", "b", axis=0)]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": x}, ["a", "b"])
    np.save(tmp_path / "old.npy", x)
    np.save(tmp_path / "new.npy", 2 * x)
    run = "run", model, "--out", tmp_path / "out", "--input"
    assert_all_or_nothing(
        cpu, tmp_path / "out", (*run, tmp_path / "old.npy"), (*run, tmp_path / "new.npy")
    )


def test_the_results_of_a_scene(cpu, tmp_path):
    def run(name, **changes):
        (tmp_path / name).write_text(json.dumps(speck(**changes)))
        return "fdtd", tmp_path / name, "--out", tmp_path / "results" / "out"

    assert_all_or_nothing(cpu, tmp_path / "results", run("old.json", shapes=[]), run("new.json"))


def test_the_files_of_a_profile(cpu, dataset, tmp_path):
    train = "train", dataset, "--profile", tmp_path / "out" / "page.html", "--epochs"
    assert_all_or_nothing(cpu, tmp_path / "out", (*train, 2), (*train, 40))


def test_the_page_of_ceilings(cpu, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("old")
    limited = cpu.under("prlimit", "--fsize=2000")
    assert "writing failed" in limited.refuses("roofline", "--out", page, "--overwrite", status=1)
    assert contents(tmp_path) == {page: b"old"}
