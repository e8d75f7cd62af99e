"""Each command as a user runs it."""

import csv
import os
import pty
import subprocess

import numpy as np
import pytest
import scipy.io
import scipy.sparse


def test_train_reports_and_predict_agrees(vicinal, dataset, tmp_path):
    trained = vicinal("train", dataset, "--epochs", 50, "--dropout", 0, "--out", tmp_path / "run")
    assert trained["device"] == vicinal.device
    assert trained["test_accuracy"] == trained["valid_accuracy"] == 1
    assert trained["train_loss"] < 0.5
    assert trained["epoch_ms"] > 0

    checkpoint = tmp_path / "run" / "model.safetensors"
    (dataset / "labels.csv").unlink()
    vicinal("predict", dataset, "--checkpoint", checkpoint, "--out", tmp_path / "p.csv")
    vicinal("predict", dataset, "--checkpoint", checkpoint, "--out", tmp_path / "p.npy")
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    probabilities = np.load(tmp_path / "p.npy")
    assert [(int(row["node"]), int(row["label"])) for row in rows] == [
        (i, i // 10) for i in range(20)
    ]
    assert [float(row["probability"]) for row in rows] == pytest.approx(
        probabilities.max(1), abs=1e-6
    )


def test_the_same_seed_writes_the_same_bytes(vicinal, dataset, tmp_path):
    def model(name, seed):
        vicinal("train", dataset, "--seed", seed, "--epochs", 9, "--out", tmp_path / name)
        return (tmp_path / name / "model.safetensors").read_bytes()

    assert model("a", 7) == model("b", 7) != model("c", 8)


def test_a_data_set_without_a_split_gets_one_and_says_so(cpu, dataset):
    (dataset / "split.csv").unlink()
    done = cpu.run("train", dataset)
    assert "no split" in done.stderr
    assert "test 100.0%" in done.stdout


def test_progress_is_plain_lines_in_a_pipe_and_a_bar_on_a_terminal(cpu, dataset):
    piped = cpu.run("train", dataset, "--epochs", 20).stderr
    assert "epoch 20/20  loss" in piped
    assert "\r" not in piped
    assert "\x1b" not in piped

    ours, theirs = pty.openpty()
    words = cpu.words("train", dataset, "--epochs", 20)
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=theirs, check=True, timeout=60)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "#] epoch 20/20" in shown
    assert shown.endswith("\n")


EDGES = np.array([[0, 0, 1, 3], [1, 2, 2, 4]])  # node 4 is a target only
WRITERS = {
    "g.csv": lambda path: np.savetxt(path, EDGES.T, fmt="%d", delimiter=","),
    "g.txt": lambda path: np.savetxt(path, EDGES.T),
    "rows.npy": lambda path: np.save(path, EDGES),
    "pairs.npy": lambda path: np.save(path, EDGES.T.astype(">u2")),
    "g.mtx": lambda path: scipy.io.mmwrite(
        path, scipy.sparse.coo_array((np.ones(4), EDGES), (5, 5))
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_directed_graph_points_the_same_way_in_each_format(vicinal, tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.save(tmp_path / "x.npy", 10.0 ** np.arange(5))
    options = "--features", tmp_path / "x.npy", "--out", tmp_path / "y.npy", "--overwrite"
    vicinal("aggregate", tmp_path / name, *options, "--reduce", "sum")
    assert np.load(tmp_path / "y.npy").ravel().tolist() == [0, 1, 11, 0, 1000]
    vicinal("aggregate", tmp_path / name, *options, "--reduce", "max", "--undirected")
    assert np.load(tmp_path / "y.npy").ravel().tolist() == [100, 100, 10, 10000, 1000]

    described = vicinal("info", tmp_path / name)
    assert (described["nodes"], described["edges"], described["symmetric"]) == (5, 4, False)


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "i1", ">i8", "u1", "?"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_features_of_any_type_and_order_read_as_numpy_reads_them(cpu, tmp_path, dtype, order):
    features = (np.arange(6).reshape(2, 3) * 3 - 6).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", features)
    (tmp_path / "g.csv").write_text("0,0\n1,1\n")
    cpu(
        "aggregate",
        tmp_path / "g.csv",
        "--features",
        tmp_path / "x.npy",
        "--out",
        tmp_path / "y.npy",
    )
    assert np.array_equal(np.load(tmp_path / "y.npy"), features)


@pytest.mark.parametrize("shape", ["reddit", "proteins", "products", "orkut", "arxiv", "rmat"])
def test_every_generated_shape_can_be_learnt(cpu, tmp_path, shape):
    scale = {"reddit": 0.02, "proteins": 0.03, "arxiv": 0.05}.get(shape, 0.003)
    made = cpu("generate", shape, tmp_path / "data", "--scale", scale)
    assert np.load(tmp_path / "data" / "edges.npy").shape == (2, made["edges"])
    assert cpu("info", tmp_path / "data")["nodes"] == made["nodes"]
    labels = np.load(tmp_path / "data" / "labels.npy")
    by_guessing = np.bincount(labels).max() / len(labels)
    trained = cpu("train", tmp_path / "data", "--hidden", 64, "--epochs", 80, "--dropout", 0)
    assert trained["test_accuracy"] > by_guessing + (1 - by_guessing) / 4
