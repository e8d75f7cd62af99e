"""Features stay with their edges, whatever file holds them."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from pyg_network import load
from safetensors import safe_open
from support.tables import NODES, predicted, save, shuffled

import vicinal as library

GINE = "--model", "gine", "--epochs", 8, "--dropout", 0
COLUMNS = ["amount", "risk"]


@pytest.fixture
def payments():
    """Only the amounts of its in-edges tell a node's class. Some edges are repeated."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=NODES)
    nodes = pd.DataFrame({"id": range(NODES), "a": random.normal(size=NODES), "label": labels})
    targets = np.repeat(range(NODES), 4)
    edges = pd.DataFrame({"source": random.integers(NODES, size=len(targets)), "target": targets})
    edges = pd.concat([edges, edges[::7]], ignore_index=True)
    edges["amount"] = (
        3000 + 2000 * labels[edges.target] + random.normal(0, 500, len(edges))
    ).round(2)
    edges["risk"] = random.random(len(edges)).round(3)
    return nodes.round(4), edges


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("model", ["gine", "transformer", "gatedgcn", "pna"])
def test_a_model_learns_from_the_columns_of_its_edges(vicinal, tmp_path, payments, model):
    nodes, edges = payments
    train = "train", save(tmp_path / "data", nodes, edges=edges), "--model", model, "--lr", 0.02
    train += "--epochs", 60, "--dropout", 0, "--hidden", 8
    report = vicinal(*train)
    assert report["edge_features"] == 2
    assert report["test_accuracy"] > 0.85
    assert vicinal(*train, "--edge-features", "none")["test_accuracy"] < 0.65


@pytest.mark.parametrize("ranks", [1, 3])
def test_pyg_predicts_the_same_from_the_listed_rows(vicinal, tmp_path, payments, ranks):
    nodes, edges = payments
    data, run = save(tmp_path / "data", nodes, edges=shuffled(edges)), tmp_path / "run"
    vicinal.on(ranks)("train", data, *GINE, "--out", run)
    x, rows = (torch.tensor(table.values).float() for table in (nodes[["a"]], edges[COLUMNS]))
    ends = torch.tensor(edges[["source", "target"]].values.T)
    expected = load(run / "model.safetensors")(x, ends, edge_attr=rows).softmax(1).detach()
    found = predicted(vicinal.on(ranks), data, run).rename(index=int).sort_index()
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_every_form_of_the_files_gives_the_same(cpu, tmp_path, payments):
    nodes, edges = payments
    data, run = save(tmp_path / "data", nodes, edges=edges), tmp_path / "run"
    cpu("train", data, *GINE, "--out", run)
    expected, edges = predicted(cpu, data, run), shuffled(edges)
    ends = edges[["source", "target"]]
    forms = [
        {"edges": edges.iloc[:, ::-1].assign(added=1.5, note="x").rename(columns=str.upper)},
        {"edges": ends, "edge_features": edges[COLUMNS[::-1]]},
        {"edges": ends.values.T, "edge_features": edges[COLUMNS].values},
    ]
    for number, tables in enumerate(forms):
        assert_same(predicted(cpu, save(tmp_path / str(number), nodes, **tables), run), expected)
    for number, to in enumerate([(), ("--to", "csv"), ("--to", "tsv"), ("--to", "npy")]):
        cpu("convert", data, tmp_path / f"converted-{number}", *to)
        assert_same(predicted(cpu, tmp_path / f"converted-{number}", run), expected)


def test_training_does_not_depend_on_the_order_of_rows_or_columns(cpu, tmp_path, payments):
    nodes, edges = payments
    losses = set()
    for name, table in {"a": edges, "b": shuffled(edges).iloc[:, ::-1]}.items():
        data = save(tmp_path / name, nodes, edges=table)
        losses.add(cpu("train", data, "--model", "transformer", "--epochs", 8)["train_loss"])
    assert len(losses) == 1


def test_a_reverse_that_is_added_has_the_same_features(cpu, tmp_path, payments):
    nodes, edges = payments
    edges = edges[edges.source < edges.target].drop_duplicates(["source", "target"])
    both = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})])
    data, run = save(tmp_path / "both", nodes, edges=both), tmp_path / "run"
    cpu("train", data, *GINE, "--out", run)
    once = save(tmp_path / "once", nodes, edges=edges)
    assert_same(predicted(cpu, once, run, "--undirected"), predicted(cpu, data, run))


def test_a_run_resumes_to_the_bit_and_only_on_the_same_features(vicinal, tmp_path, payments):
    nodes, edges = payments
    train = "train", save(tmp_path / "data", nodes, edges=edges), "--model", "pna", "--out"
    vicinal(*train, tmp_path / "whole", "--epochs", 6)
    vicinal(*train, tmp_path / "parts", "--epochs", 3)
    vicinal(*train, tmp_path / "parts", "--epochs", 6, "--resume")
    whole, parts = (tmp_path / run / "model.safetensors" for run in ("whole", "parts"))
    assert whole.read_bytes() == parts.read_bytes()
    save(tmp_path / "data", edges=edges.assign(risk=1 - edges.risk))
    assert "edge features" in vicinal.refuses(*train, tmp_path / "parts", "--epochs", 9, "--resume")


def with_gaps(edges):
    return edges.assign(amount=edges.amount.mask(edges.index % 3 == 0))


@pytest.mark.parametrize("labelled", ["nodes", "edges"])
def test_repeats_with_gaps_are_read_again_as_training_saw_them(cpu, tmp_path, payments, labelled):
    nodes, edges = payments[0], with_gaps(payments[1])
    if labelled == "edges":
        edges = pd.concat([edges, edges.assign(amount=edges.amount.shift(1))])
        data = save(tmp_path / "data", edges=edges.assign(label=edges.target % 2))
    else:
        data = save(tmp_path / "data", nodes, edges=edges)
    train = "train", data, "--model", "gine", "--undirected", "--out"
    cpu(*train, tmp_path / "whole", "--epochs", 4)
    cpu(*train, tmp_path / "parts", "--epochs", 2)
    cpu(*train, tmp_path / "parts", "--epochs", 4, "--resume")
    whole, parts = (tmp_path / run / "model.safetensors" for run in ("whole", "parts"))
    assert whole.read_bytes() == parts.read_bytes()


def test_a_gap_among_merged_repeats_gets_the_mean_of_the_others(cpu, tmp_path, payments):
    nodes, edges = payments
    edges = edges[edges.source < edges.target].drop_duplicates(["source", "target"])
    edges = pd.concat([edges.assign(amount=7.0), edges[::2].assign(amount=np.nan)])
    data, run = save(tmp_path / "data", nodes, edges=edges), tmp_path / "run"
    cpu("train", data, *GINE, "--undirected", "--out", run)
    with safe_open(run / "model.safetensors", "np") as model:
        assert json.loads(model.metadata()["schema"])["edge_features"][0]["fill"] == [7]


def test_what_does_not_fit_is_named_and_troubles_no_other_model(cpu, tmp_path, payments):
    nodes, edges = payments
    data, run = save(tmp_path / "data", nodes, edges=edges), tmp_path / "run"
    cpu("train", data, *GINE, "--out", run)
    save(data, edges=edges.drop(columns="risk"))
    assert "'risk'" in cpu.refuses(
        "predict", data, "--checkpoint", run, "--out", tmp_path / "p.csv"
    )

    save(data, edges=edges.assign(risk=edges.risk.mask(edges.index == 900, np.inf)))
    assert "line 902: the feature 'risk' is 'inf'" in cpu.refuses("train", data, *GINE)
    assert "'risk'" in cpu.run("convert", data, tmp_path / "stored").stderr
    assert cpu("train", data, *GINE, "--edge-feature-columns", "amount")["edge_features"] == 1
    assert cpu("train", data, "--epochs", 1)["edge_features"] == 0

    save(data, edges=edges[["source", "target"]], edge_features=edges[COLUMNS].values[1:])
    assert f"{len(edges) - 1} rows for {len(edges)} edges" in cpu.refuses("train", data, *GINE)


def test_amounts_are_numbers_and_a_constant_word_is_reported(cpu, tmp_path, payments):
    nodes, edges = payments
    plain = cpu("train", save(tmp_path / "plain", nodes, edges=edges), *GINE)
    shown = edges.assign(amount=edges.amount.map("${:,.2f}".format), channel="card")
    train = "train", save(tmp_path / "shown", nodes, edges=shown), *GINE
    assert cpu(*train)["train_loss"] == plain["train_loss"]
    assert "'channel' is not taken for a feature" in cpu.run(*train).stderr
    save(
        tmp_path / "shown",
        edges=shown.assign(amount=shown.amount.mask(edges.index == 900, "€5.00")),
    )
    assert "'amount' has amounts in both" in cpu.refuses(*train)


def test_python_takes_them_as_pyg_does(cpu, tmp_path, payments):
    from torch_geometric.data import Data

    nodes, edges = payments
    x, y = torch.tensor(nodes[["a"]].values).float(), torch.tensor(nodes.label.values)
    ends, rows = (torch.tensor(edges[names].values) for names in (["source", "target"], COLUMNS))
    data = Data(x, ends.T, rows.float(), y)
    model = library.train(data, model="gine", epochs=8, lr=0.02, device="cpu")
    model.save(tmp_path / "model.safetensors")
    expected = (
        load(tmp_path / "model.safetensors")(x, ends.T, edge_attr=rows.float()).softmax(1).detach()
    )
    np.testing.assert_allclose(library.predict(data, model), expected, atol=1e-4)
    np.testing.assert_allclose(
        library.predict(ends.T, model, x, edge_features=rows), expected, atol=1e-4
    )
    with pytest.raises(library.InputError, match="2 features for each edge"):
        library.predict(ends.T, model, x)


@pytest.mark.parametrize("model", ["gine", "transformer", "gatedgcn", "pna", "gcn2"])
def test_memory_does_not_grow_by_edges_times_width(vicinal, tmp_path, model):
    def peak(edges):
        ends = np.random.default_rng(0).integers(NODES, size=(2, edges))
        data = save(
            tmp_path / "data",
            edges=ends,
            labels=np.arange(NODES) % 2,
            features=np.ones((NODES, 64)),
        )
        models = "--models", f"{model}-2x64" if model != "transformer" else "transformer-2x2x32"
        # A larger GPU would spend some memory on overlap.
        options = "--edge-width", 2, "--gpu-memory", "200MB"
        return vicinal("bench", "epoch", data, *models, *options)["results"][0]["peak_bytes"]

    assert peak(30_000) - peak(10_000) < 20_000 * 64
