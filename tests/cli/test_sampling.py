"""--fanout for every task, and predicting some nodes alone."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from support import tasks
from support.tables import planted, save

SAMPLED = [name for name in tasks.TASKS if name != "graphs"]


@pytest.fixture
def data(tmp_path):
    nodes, edges = planted()
    nodes = nodes.assign(a=1000 * nodes.a, id=nodes.id.map("n{}".format))
    return save(tmp_path / "data", nodes, edges=edges.map("n{}".format))


def sampled(folder, name, fanout=4):
    make, options, metric, least = tasks.TASKS[name]
    fanouts = ",".join([str(fanout)] * (1 if name == "triples" else 2))
    return ["train", make(folder), *options, "--fanout", fanouts], f"test_{metric}", least


@pytest.mark.parametrize("name", SAMPLED)
def test_every_task_learns_on_samples(vicinal, tmp_path, name):
    train, key, least = sampled(tmp_path / "data", name)
    report = vicinal(
        *train, "--batch-size", 40 if "relation" in name or name == "types" else 256, "--epochs", 50
    )
    assert report["steps_per_epoch"] > 1
    assert report[key] > least


@pytest.mark.parametrize("name", ["edges", "relations", "each relation", "types"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_all_neighbors_in_one_batch_are_the_whole_graph(vicinal, tmp_path, name, ranks):
    train, _, _ = sampled(tmp_path / "data", name, -1)
    whole = vicinal(*train[:-2], "--epochs", 4)
    report = vicinal.on(ranks)(*train, "--epochs", 4)
    assert report["train_loss"] == pytest.approx(whole["train_loss"], rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        ["--normalize-features"],
        ["--class-weights", "1,2,3"],
        ["--model", "pna"],
        ["--norm", "batch", "--layers", 1, "--output-map"],
    ],
)
def test_ranks_read_features_and_statistics_as_one_rank_does(cpu, data, options):
    train = "train", data, *options, "--epochs", 3, "--fanout", "3" if "batch" in options else "3,3"
    assert cpu.on(2)(*train)["train_loss"] == pytest.approx(cpu(*train)["train_loss"], rel=0.02)


def test_processes_train_on_samples_too(cpu, data):
    train = "train", data, "--fanout", "3,3", "--batch-size", 100, "--epochs", 3
    assert cpu.on(2, "mpi")(*train)["train_loss"] == pytest.approx(cpu.on(2)(*train)["train_loss"])


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_it_resumes_to_the_bit_on_any_threads(vicinal, tmp_path, data, precision):
    plain = "train", data, "--precision", precision, "--epochs"
    samples = "--fanout", "3,2", "--batch-size", 100
    vicinal(*plain, 2, *samples, "--threads", 1, "--out", tmp_path / "run")
    again = "--resume", "--out", tmp_path / "run"
    assert "--fanout '3,2'" in vicinal.refuses(*plain, 5, *again)
    resumed = vicinal(*plain, 5, *samples, *again)
    assert resumed["train_loss"] == vicinal(*plain, 5, *samples)["train_loss"]
    assert resumed["train_loss"] != vicinal(*plain, 5, *samples, "--seed", 1)["train_loss"]


def test_the_fan_outs_give_the_depth_unless_that_is_given(cpu, data):
    train = "train", data, "--epochs", 1, "--fanout"
    assert len(cpu(*train, "3,2,2")["widths"]) == 4
    assert len(cpu(*train, "3,2,2", "--model", "appnp")["widths"]) == 3
    assert "is for 3 hops, but the model takes 2" in cpu.refuses(*train, "3,2,2", "--layers", 2)
    assert "'0'" in cpu.refuses(*train, "3,0")
    assert {
        trial["options"]["layers"] for trial in cpu(*train, "3,2", "--search", 5)["search"]
    } == {2}


def test_a_file_that_shrinks_under_its_mapping_is_named(cpu, tmp_path):
    cpu("generate", "arxiv", tmp_path, "--scale", 0.02)
    words = cpu.words("train", tmp_path, "--fanout", "2,2", "--epochs", 10**6)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if line.startswith("epoch"))
        os.truncate(tmp_path / "features.npy", 0)
        try:
            assert run.wait(60) == 1
        finally:
            run.kill()
        assert "features.npy: it shrank" in run.stderr.read()


def test_a_run_that_does_not_fit_names_the_samples_that_do(gpu, tmp_path):
    gpu("generate", "arxiv", tmp_path / "data")
    train = (
        "train",
        tmp_path / "data",
        "--layers",
        3,
        "--hidden",
        512,
        "--epochs",
        1,
        "--gpu-memory",
        "600MB",
    )
    advice = gpu.refuses(*train, status=1).rpartition("with ")[2].split()
    assert gpu(*train, *advice)["scored_in_pieces"]


@pytest.mark.parametrize("options", [[], ["--embeddings"]])
def test_some_nodes_get_what_they_get_among_all(vicinal, tmp_path, data, options):
    run, listed = tmp_path / "run", tmp_path / "some.txt"
    vicinal("train", data, "--epochs", 5, "--layers", 3, "--out", run)
    listed.write_text("n77\nn3\nn512\n")
    whole = tasks.table_from(vicinal, data, run, *options).set_index("node")
    some = tasks.table_from(vicinal, data, run, *options, "--nodes", listed).set_index("node")
    pd.testing.assert_frame_equal(
        some, whole.loc[["n77", "n3", "n512"]], atol=1e-5, check_dtype=False
    )
    predict = "predict", data, "--checkpoint", run, "--nodes", listed, "--out", tmp_path / "p.npy"
    vicinal(*predict, *options)
    assert np.allclose(np.load(tmp_path / "p.npy"), some.filter(like="_"), atol=1e-6)
    for text, words in {
        "node\nn77\nm3\n": "some.txt line 3: 'm3' is no node",
        "m3\nn77\n": "line 1: 'm3' is no node",
        "n7\nn3\nn7\n": "'n7' is listed again",
        "n7,n3,n9\n": "which column",
        "rank,customer\n1,n7\n2,n3\n": "which column",
    }.items():
        listed.write_text(text)
        assert words in vicinal.refuses(*predict, "--overwrite")


def test_listed_nodes_are_of_the_labelled_type(cpu, tmp_path):
    data, run = tasks.shop(tmp_path / "data"), tmp_path / "run"
    cpu("train", data, "--epochs", 3, "--out", run)
    (tmp_path / "some.csv").write_text("id\n7\n2\n")
    whole = tasks.table_from(cpu, data, run).set_index("node")
    some = tasks.table_from(cpu, data, run, "--nodes", tmp_path / "some.csv").set_index("node")
    pd.testing.assert_frame_equal(some, whole.loc[[7, 2]], atol=1e-5)
