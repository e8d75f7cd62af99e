"""A run that is stopped, killed or out of room loses nothing."""

import os
import random
import shutil
import signal
import time

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.datasets import rows_of
from support.disks import small_disk
from support.runs import FILES, epochs_in, running, wait_for_epoch


def outcome(folder):
    """All but the times."""
    state = {name: array.tobytes() for name, array in load_file(folder / FILES[3]).items()}
    return (folder / FILES[2]).read_bytes(), [row[:-1] for row in rows_of(folder / FILES[1])], state


@pytest.mark.parametrize(
    "options",
    [
        "--model gcn",
        "--model gat --precision fp16",
        "--model gin --layers 3 --norm batch --precision bf16",
        "--model appnp --ranks 2",
        "--model sage --patience 12",
    ],
)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(vicinal, dataset, tmp_path, options):
    def train(name, *more):
        return vicinal("train", dataset, *options.split(), "--out", tmp_path / name, *more)

    whole = train("whole", "--epochs", 40)
    for epochs in 1, 7, 40:
        train("parts", "--epochs", epochs, "--resume")
    again = train("parts", "--resume")
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    for key in "best_epoch", "epochs", "train_loss", "test_accuracy", "skipped_steps":
        assert again[key] == whole[key]


@pytest.mark.parametrize("transport", ["threads", "mpi"])
def test_a_run_goes_on_with_another_rank_count(vicinal, dataset, tmp_path, transport):
    vicinal("train", dataset, "--epochs", 12, "--out", tmp_path / "whole")
    for command, epochs in (vicinal.on(3), 4), (vicinal.on(2, transport), 8), (vicinal, 12):
        command("train", dataset, "--epochs", epochs, "--out", tmp_path / "parts", "--resume")
    ours, theirs = (load_file(tmp_path / name / FILES[3]) for name in ("parts", "whole"))
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5)


@pytest.mark.parametrize(("number", "ranks"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_saves_and_exits(vicinal, dataset, tmp_path, number, ranks):
    train, out = vicinal.on(ranks), tmp_path / "run"
    with running(train, "train", dataset, "--epochs", 10**8, "--out", out) as process:
        assert "another run" in train.refuses("train", dataset, "--out", out, "--overwrite")
        process.send_signal(number)
        assert process.wait(60) == 1
        assert (
            f"{number.name} stopped the run after epoch {epochs_in(out)};" in process.stderr.read()
        )
    epochs = "--epochs", epochs_in(out) + 3
    train("train", dataset, *epochs, "--out", out, "--resume")
    train("train", dataset, *epochs, "--out", tmp_path / "whole")
    assert outcome(out) == outcome(tmp_path / "whole")


def test_a_hundred_kills_damage_no_checkpoint_and_lose_none(cpu, dataset, tmp_path):
    out, moments, done = tmp_path / "run", random.Random(0), 0
    options = "--epochs", 10**8, "--checkpoint-every", 1, "--out", out, "--resume", "--threads", 1
    for _ in range(100):
        with running(cpu, "train", dataset, *options):
            time.sleep(moments.uniform(0, 0.02))
        for path in out.glob("*.safetensors"):
            assert all(np.isfinite(array).all() for array in load_file(path).values())
        before, done = done, epochs_in(out)
        assert done >= before
    assert done > 0
    cpu("train", dataset, "--epochs", done + 2, "--out", out, "--resume")
    cpu("train", dataset, "--epochs", done + 2, "--out", tmp_path / "whole")
    assert outcome(out) == outcome(tmp_path / "whole")
    assert sorted(path.name for path in out.iterdir()) == FILES


@pytest.fixture(params=["disk", "file size"])
def cramped(request, cpu, tmp_path):
    """A folder, and a function that leaves no room in it and gives the command to run there."""
    folder = tmp_path / "disk"
    if request.param == "file size":
        folder.mkdir()
        yield folder, lambda: cpu.under("prlimit", "--fsize=100")
        return

    def fill():
        (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free))
        return cpu

    with small_disk(folder, "256k"):
        yield folder, fill


def test_a_full_disk_damages_nothing(cpu, dataset, tmp_path, cramped):
    folder, fill = cramped
    train = "train", dataset, "--out", folder / "run", "--resume"
    cpu(*train, "--epochs", 5)
    before = {path: path.read_bytes() for path in (folder / "run").iterdir()}
    full = fill()
    done = full.run(*train, "--epochs", 9, "--checkpoint-every", 1)
    assert (done.returncode, done.stderr.count("Training goes on without")) == (1, 1)
    assert "make room" in done.stderr.splitlines()[-1]
    assert "make room" in full.refuses("convert", dataset, folder / "stored", status=1)
    assert {path: path.read_bytes() for path in (folder / "run").iterdir()} == before
    assert {path.name for path in folder.iterdir()} <= {"run", "filler"}

    (folder / "filler").unlink(missing_ok=True)
    cpu(*train, "--epochs", 9)
    cpu("train", dataset, "--epochs", 9, "--out", tmp_path / "whole")
    assert outcome(folder / "run") == outcome(tmp_path / "whole")


def test_only_the_same_run_is_resumed(cpu, dataset, tmp_path):
    out = "--out", tmp_path / "run"
    cpu("train", dataset, "--epochs", 5, *out)
    before = outcome(tmp_path / "run")
    assert "--resume or --overwrite" in cpu.refuses("train", dataset, *out)
    assert "--out" in cpu.refuses("train", dataset, "--resume")
    for options, words in [
        ("--hidden 8", "with --hidden '16', not '8'"),
        ("--model sage", "with --model 'gcn'"),
        ("--normalize-features", "without --normalize-features"),
        ("--undirected", "without --undirected"),
        ("--epochs 4", "has done 5"),
    ]:
        assert words in cpu.refuses("train", dataset, *out, "--resume", *options.split())
    np.save(dataset / "features.npy", np.load(dataset / "features.npy")[::-1])
    assert "on other features" in cpu.refuses("train", dataset, *out, "--resume")
    assert outcome(tmp_path / "run") == before

    os.truncate(tmp_path / "run" / FILES[3], 100)
    assert FILES[3] in cpu.refuses("train", dataset, *out, "--resume")
    (tmp_path / "run" / FILES[3]).unlink()
    assert "without a run to resume" in cpu.refuses("train", dataset, *out, "--resume")


def test_overwriting_leaves_nothing_of_the_earlier_run(cpu, dataset, tmp_path):
    cpu("train", dataset, "--epochs", 2, "--out", out := tmp_path / "run")
    options = "--epochs", 10**8, "--checkpoint-every", 3, "--out", out, "--overwrite"
    with running(cpu, "train", dataset, *options):
        wait_for_epoch(out, 6)
    assert not (out / "curves.svg").exists()
