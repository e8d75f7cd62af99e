"""--fanout for every task, and predicting some nodes alone."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from support import tasks
from support.disks import small_disk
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


@pytest.mark.parametrize("name", SAMPLED)
@pytest.mark.parametrize("ranks", [1, 3])
def test_every_task_scores_in_pieces_as_it_does_at_once(cpu, tmp_path, name, ranks):
    train, key, _ = sampled(tmp_path / "data", name)
    whole = cpu.on(ranks)(*train, "--epochs", 3)
    # On a CPU this only makes the pieces small.
    pieces = cpu.on(ranks)(*train, "--epochs", 3, "--gpu-memory", "1KB")
    assert (whole["scored_in_pieces"], pieces["scored_in_pieces"]) == (False, True)
    assert pieces[key] == pytest.approx(whole[key], abs=1e-4)


@pytest.mark.parametrize("model", ["gcn", "sage", "gat", "pna", "rgcn"])
def test_edges_are_predicted_in_pieces_as_they_are_at_once(cpu, tmp_path, model):
    data, run = tasks.labelled_edges(tmp_path / "data"), tmp_path / "run"
    cpu("train", data, "--model", model, "--jump", "--epochs", 3, "--out", run)
    outputs = []
    for limit in "1KB", "100GB":
        out = tmp_path / f"{limit}.npy"
        report = cpu("predict", data, "--checkpoint", run, "--gpu-memory", limit, "--out", out)
        assert report["in_pieces"] == (limit == "1KB")
        outputs.append(np.load(out))
    assert np.allclose(*outputs, atol=1e-5)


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


@pytest.mark.parametrize(
    ("ranks", "transport", "precision"),
    [
        (1, "threads", "fp32"),
        (1, "threads", "bf16"),
        (2, "threads", "fp32"),
        (2, "nvshmem", "fp32"),
    ],
)
def test_features_beyond_the_gpu_train_to_the_same_bits(gpu, tmp_path, ranks, transport, precision):
    gpu = gpu.on(ranks, transport)
    nodes = 40_000
    random = np.random.default_rng(0)
    np.save(tmp_path / "edges.npy", random.integers(nodes, size=(2, 5 * nodes)))
    np.save(tmp_path / "features.npy", random.standard_normal((nodes, 1024), dtype=np.float32))
    np.save(tmp_path / "labels.npy", random.integers(3, size=nodes))
    train = "train", tmp_path, "--fanout", "2,2", "--batch-size", 400, "--precision", precision
    plain = gpu(*train, "--epochs", 1)
    tight = gpu(*train, "--epochs", 1, "--gpu-memory", "240MB")
    assert (plain["features_in"], tight["features_in"]) == ("device", "pinned")
    assert 0 < tight["cached_rows"] <= nodes
    assert tight["train_loss"] == plain["train_loss"]
    assert tight["valid_accuracy"] == pytest.approx(plain["valid_accuracy"], abs=5e-3)


def without_features(folder, nodes):
    random = np.random.default_rng(0)
    np.save(folder / "edges.npy", random.integers(nodes, size=(2, 3 * nodes)))
    np.save(folder / "labels.npy", np.where(np.arange(nodes) < 3000, np.arange(nodes) % 3, -1))
    return "train", folder, "--fanout", "2,2", "--hidden", 128, "--epochs", 2


def test_embeddings_beyond_the_host_train_to_the_same_bits(vicinal, tmp_path):
    data, cache = tmp_path / "data", tmp_path / "cache"
    data.mkdir()
    train = without_features(data, 100_000)
    limit = ("--gpu-memory", "150MB") if vicinal.device == "cuda" else ()
    small = vicinal.under("prlimit", "--rss=500000000", "env", f"XDG_CACHE_HOME={cache}")
    plain = vicinal(*train, "--out", tmp_path / "plain")
    tight = small(*train, *limit, "--out", tmp_path / "tight")
    assert (plain["embeddings_mapped"], tight["embeddings_mapped"]) == (False, True)
    assert tight["train_loss"] == plain["train_loss"]
    assert (tight["cached_embeddings"] > 0) == bool(limit)
    ours, theirs = (load_file(tmp_path / run / "model.safetensors") for run in ("tight", "plain"))
    assert all((ours[name] == theirs[name]).all() for name in theirs)
    assert not list(cache.rglob("table-*"))
    full = small.under(*small.wrapper, "XDG_CACHE_HOME=/dev/null")
    assert "set XDG_CACHE_HOME" in full.refuses(*train, *limit, status=1)


def test_a_model_beyond_memory_and_disk_is_refused_before_it_fills_the_disk(cpu, tmp_path):
    (data := tmp_path / "data").mkdir()
    train = *without_features(data, 100_000), "--out", tmp_path / "run"
    with small_disk(tmp_path / "cache", 200_000_000) as cache:
        small = cpu.under("prlimit", "--rss=500000000", "env", f"XDG_CACHE_HOME={cache}")
        # The table would fit, but not with its moments and copies.
        refusal = small.refuses(*train, status=1)
        assert "256.0 MB fit neither" in refusal
        assert "it can spare 190.0 MB" in refusal
        # On the whole graph, no disk would help.
        whole = "train", data, "--hidden", 10_000, "--out", tmp_path / "run"
        assert str(cache) not in small.refuses(*whole, status=1)


def test_embeddings_beyond_the_gpu_train_to_the_same_bits(gpu, tmp_path):
    nodes = 200_000
    train = without_features(tmp_path, nodes)
    plain, tight = gpu(*train), gpu(*train, "--gpu-memory", "200MB")
    assert plain["peak_bytes"] > 5 * nodes * 128 * 4
    assert plain["cached_embeddings"] == 0 < tight["cached_embeddings"] < nodes
    assert tight["train_loss"] == plain["train_loss"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_embeddings_learn_on_samples(vicinal, tmp_path, ranks):
    nodes, edges = planted()
    data = save(tmp_path, nodes, edges=edges, features=None)
    whole = vicinal("train", data, "--epochs", 4)
    report = vicinal.on(ranks)("train", data, "--epochs", 4, "--fanout", "all,all")
    assert report["learned_embeddings"]
    assert report["unplanned_steps"] == 0
    assert report["train_loss"] == pytest.approx(whole["train_loss"], rel=1e-3)


def test_a_profile_of_samples_changes_no_bit(vicinal, tmp_path, data):
    train = "train", data, "--fanout", "3,2", "--batch-size", 100, "--epochs", 3
    profiled = vicinal(*train, "--profile", tmp_path / "page.html")
    assert profiled["train_loss"] == vicinal(*train)["train_loss"]
    assert "sample" in (tmp_path / "page.html").read_text()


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
