"""No command loses an old result by failing."""

import signal

import numpy as np
import pytest
from support.runs import FILES, epochs_in, running, wait_for_epoch


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def finished(cpu, dataset, tmp_path):
    cpu("train", dataset, "--epochs", 3, "--out", tmp_path / "run")
    return tmp_path / "run"


# At the middle sizes, some of the files fit and others do not.
@pytest.mark.parametrize("size", [100, 2000, 5000, 9000, 20_000])
@pytest.mark.parametrize("options", ["--overwrite", "--resume", "--overwrite --checkpoint-every 1"])
def test_a_write_that_fails_leaves_the_old_run_whole(cpu, dataset, finished, size, options):
    before = contents(finished)
    cramped = cpu.under("prlimit", f"--fsize={size}")
    done = cramped.run("train", dataset, "--epochs", 400, "--out", finished, *options.split())
    assert (done.returncode, "make room" in done.stderr) == (1, True)
    assert contents(finished) == before


def test_a_run_that_diverges_leaves_the_old_one_in_its_place(cpu, dataset, finished):
    before = contents(finished)
    options = "--model", "gat", "--layers", 10, "--rate", 750, "--weight-decay", 0, "--dropout", 0
    message = cpu.refuses("train", dataset, *options, "--out", finished, "--overwrite", status=1)
    assert str(finished / "failed-run" / "model.safetensors") in message
    assert "model.safetensors" in contents(finished / "failed-run")
    assert contents(finished) == before


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_old_run_waits_until_the_new_one_has_ended(cpu, dataset, finished, number):
    before = contents(finished)
    options = "--epochs", 10**8, "--checkpoint-every", 2, "--out", finished, "--overwrite"
    for _ in range(2):
        with running(cpu, "train", dataset, *options) as process:
            wait_for_epoch(finished, 6)
            process.send_signal(number)
            process.wait(60)
        assert contents(finished / "replaced-run") == before
    cpu("train", dataset, "--epochs", epochs_in(finished) + 1, "--out", finished, "--resume")
    assert sorted(path.name for path in finished.iterdir()) == FILES


@pytest.mark.parametrize("out", ["g.csv", "g_beg_pos.bin", "y.npy"])
def test_a_file_and_the_names_beside_it_change_together(cpu, tmp_path, out):
    def words(names):
        ends = np.random.default_rng(0).choice(names, (400, 2))
        np.savetxt(tmp_path / "edges.csv", ends, "%s", ",", header="from,to", comments="")
        rows = "".join(f"{name},{i}.5\n" for i, name in enumerate(names))
        (tmp_path / "features.csv").write_text("id,x\n" + rows)
        command = ["aggregate", tmp_path, "--out"] if out == "y.npy" else ["convert", tmp_path]
        return *command, tmp_path / "out" / out, "--overwrite"

    cpu(*words(["a", "b"]))
    before = contents(tmp_path / "out")
    cpu.under("prlimit", "--fsize=100").refuses(*words(["c", "d", "e"]), status=1)
    assert contents(tmp_path / "out") == before
