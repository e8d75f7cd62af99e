"""A model knows its inputs, and a converted data set keeps its meanings."""

import json

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from support.datasets import read, rows_of
from support.tables import FEATURES, NODES, planted, predicted, save, shuffled

BRIEF = "--epochs", 20


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)


@pytest.fixture
def towns():
    nodes, edges = planted()
    noise = np.random.default_rng(1)
    nodes["town"] = noise.choice(["Oslo", "Rome", "Lima"], NODES)
    nodes["income"] = noise.normal(5e4, 1e4, NODES).round(2)
    return nodes, edges


@pytest.mark.parametrize("options", [(), ("--feature-columns", "c,town,a")])
def test_predict_finds_the_features_by_name(vicinal, tmp_path, towns, options):
    nodes, edges = towns
    data, run = save(tmp_path / "data", nodes, edges=edges), tmp_path / "run"
    vicinal("train", data, *BRIEF, *options, "--out", run)
    expected = predicted(vicinal, data, run, *options)

    later = shuffled(nodes).iloc[:, ::-1].assign(added=1.5).rename(columns=str.upper)
    later = save(tmp_path / "later", edges=edges, features=later.drop(columns="LABEL"))
    vicinal("convert", later, tmp_path / "stored")
    for folder in data, later, tmp_path / "stored":
        assert_same(predicted(vicinal, folder, run), expected)


def test_a_missing_column_is_named_and_another_may_stand_in(cpu, tmp_path):
    nodes, edges = planted()
    data, run = save(tmp_path / "data", nodes, edges=edges), tmp_path / "run"
    cpu("train", data, *BRIEF, "--out", run)
    expected = predicted(cpu, data, run)
    save(data, nodes.rename(columns={"b": "beta"}))
    refuse = "predict", data, "--checkpoint", run, "--out", tmp_path / "p.csv"
    assert "no column 'b', which the model reads" in cpu.refuses(*refuse)
    assert_same(predicted(cpu, data, run, "--feature-columns", "c,beta,a"), expected)

    save(data, features=nodes[["id", *FEATURES]].to_csv(index=False, header=False))
    assert "--feature-columns" in cpu.refuses(*refuse)
    assert_same(predicted(cpu, data, run, "--feature-columns", "2,3,4"), expected)


@pytest.mark.parametrize("converts", [False, True])
def test_categories_keep_their_places_and_a_new_one_counts_as_empty(cpu, tmp_path, towns, converts):
    nodes, edges = towns
    data, run = save(tmp_path / "data", nodes, edges=edges), tmp_path / "run"
    cpu("train", data, *BRIEF, "--out", run)
    save(data, nodes.replace({"town": {"Lima": ""}}))
    expected = predicted(cpu, data, run)
    save(data, nodes.replace({"town": {"Lima": "Suva"}}))
    if converts:
        cpu("convert", data, data := tmp_path / "stored")
    assert_same(predicted(cpu, data, run), expected)


@pytest.mark.parametrize("header", [True, False])
def test_predict_reads_the_edges_as_training_did(cpu, tmp_path, header):
    nodes, edges = planted()
    noise = np.random.default_rng(2).integers(1, 99, (2, len(edges)))
    edges = pd.DataFrame(
        {"to": edges.target, "weight": noise[0], "by": edges.source, "n": noise[1]}
    )
    data, run = save(tmp_path / "data", nodes), tmp_path / "run"
    save(data, edges=edges.to_csv(index=False, header=header))
    options = "--source-column", 3, "--target-column", 1, "--weight-column", 4
    cpu("train", data, *BRIEF, *options, "--out", run)
    expected = predicted(cpu, data, run, *options)
    assert_same(predicted(cpu, data, run), expected)
    if header:
        save(data, edges=edges.iloc[:, ::-1])
        assert_same(predicted(cpu, data, run), expected)
        save(data, edges=edges.drop(columns="n"))
        refuse = "predict", data, "--checkpoint", run, "--out", tmp_path / "p.csv"
        assert "the edge weights 'n'" in cpu.refuses(*refuse)


def test_a_model_without_weights_or_direction_reads_none(cpu, tmp_path):
    nodes, edges = planted()
    once = edges[edges.source < edges.target].drop_duplicates()
    both = pd.concat([once, once.set_axis(["target", "source"], axis=1)])
    data, run = save(tmp_path / "data", nodes, edges=both), tmp_path / "run"
    assert cpu("train", data, *BRIEF, "--out", run)["direction"] == "undirected"
    expected = predicted(cpu, data, run)
    save(data, edges=once.assign(weight=np.arange(len(once)) % 7))
    assert_same(predicted(cpu, data, run), expected)
    assert not np.allclose(predicted(cpu, data, run, "--directed"), expected, atol=1e-3)


def test_predict_remembers_how_the_files_are_spelt(cpu, tmp_path):
    nodes, edges = planted()
    data = save(
        tmp_path / "data", edges=edges + 1, features=nodes[FEATURES], labels=nodes[["label"]]
    )
    trained = cpu("train", data, "--ids", "from-1", "--out", tmp_path / "run")
    found = predicted(cpu, data, tmp_path / "run").rename(int).sort_index()
    assert trained["test_accuracy"] > 0.95
    assert list(found.index) == list(range(1, NODES + 1))
    assert (found.to_numpy().argmax(1) == nodes.label).mean() > 0.95


def test_a_run_resumes_on_the_same_table_in_another_order(cpu, tmp_path, towns):
    nodes, edges = towns
    nodes["id"], edges = nodes.id.map("n{}".format), edges.map("n{}".format)
    data, chosen = (
        save(tmp_path / "data", nodes, edges=edges),
        ("--feature-columns", "income,a,town"),
    )
    cpu("train", data, *BRIEF, *chosen, "--out", tmp_path / "whole")
    cpu("train", data, "--epochs", 7, *chosen, "--out", parts := tmp_path / "parts")
    save(data, shuffled(nodes).iloc[:, ::-1], edges=shuffled(edges))
    cpu("train", data, *BRIEF, "--out", parts, "--resume")
    assert predicted(cpu, data, parts).equals(predicted(cpu, data, tmp_path / "whole"))

    save(data, nodes.rename(columns={"a": "b", "b": "a"}))
    assert "on other features" in cpu.refuses("train", data, "--out", parts, "--resume")


LABELS = {
    "regression": (lambda y: {"stars": y + 1}, "--task regression"),
    "names that may mean none": (
        lambda y: {"region": y.map(dict(enumerate(["EU", "NA", "-1"])))},
        "--unlabelled none",
    ),
    "one of many labels": (
        lambda y: {"cat": (y == 0) + 0, "ant": (y > 0) + 0},
        "--task multilabel",
    ),
}


@pytest.mark.parametrize("to", [None, "csv", "tsv", "snap", "mtx", "metis", "mgg", "npy"])
@pytest.mark.parametrize("kind", LABELS)
def test_a_converted_data_set_trains_the_same_model(cpu, tmp_path, towns, to, kind):
    nodes, edges = towns
    make_labels, options = LABELS[kind]
    options = [*options.split(), "--undirected"]
    if to != "npy":
        edges["calls"] = np.arange(len(edges)) % 5 + 1
        options += ["--weight-column", "calls"]
    nodes["pair"] = [f"[{i % 3}, {i % 7}]" for i in range(NODES)]
    labels = pd.DataFrame({"id": nodes.id, **make_labels(nodes.label)})
    data = save(tmp_path / "data", nodes, edges=edges, labels=labels)
    cpu(
        "convert",
        data,
        converted := tmp_path / "converted",
        *options,
        *(["--to", to] if to else []),
    )
    if to:
        assert rows_of(converted / "features.csv")[0] == [
            "node",
            *FEATURES,
            "town",
            "income",
            "pair",
        ]
        assert rows_of(converted / "labels.csv")[0][1:] == list(labels)[1:]

    assert read(cpu, converted) == read(cpu, data, *options)
    cpu("train", data, *options, "--epochs", 3, "--out", tmp_path / "a")
    cpu("train", converted, "--epochs", 3, "--out", tmp_path / "b")
    assert predicted(cpu, data, tmp_path / "b", *options[2:]).equals(
        predicted(cpu, converted, tmp_path / "a")
    )


def test_a_checkpoint_says_what_it_reads(cpu, tmp_path, towns):
    nodes, edges = towns
    report = cpu(
        "train", save(tmp_path, nodes, edges=edges), "--epochs", 1, "--out", tmp_path / "run"
    )
    with safe_open(report["checkpoint"], "np") as file:
        version, schema = file.metadata()["vicinal_format"], json.loads(file.metadata()["schema"])
    assert version == "2"
    assert [column["name"] for column in schema["features"]] == [*FEATURES, "town", "income"]
    assert schema["features"][3]["categories"] == ["Lima", "Oslo", "Rome"]


def test_nodes_without_features_get_embeddings_that_follow_their_ids(vicinal, tmp_path):
    nodes, edges = planted()
    nodes["id"], edges = nodes.id.map("n{}".format), edges.map("n{}".format)
    data, run = save(tmp_path / "data", nodes, edges=edges, features=None), tmp_path / "run"
    report = vicinal("train", data, "--undirected", "--out", run)
    assert (report["learned_embeddings"], report["widths"][0]) == (True, NODES)
    assert report["test_accuracy"] > 0.9
    expected = predicted(vicinal, data, run)

    newcomers = pd.DataFrame({"source": ["x"], "target": ["y"]})
    later = save(tmp_path / "later", edges=pd.concat([newcomers, shuffled(edges)]))
    assert_same(predicted(vicinal, later, run).drop(["x", "y"]), expected)
    save(later, edges=newcomers)
    refuse = "predict", later, "--checkpoint", run, "--out", tmp_path / "p.csv"
    assert "an embedding for none" in vicinal.refuses(*refuse)


def test_features_under_another_name_are_not_passed_over(cpu, tmp_path):
    nodes, edges = planted()
    save(tmp_path, nodes, edges=edges, features=None, users=nodes[["id", *FEATURES]])
    assert "users.csv: this may hold the features" in cpu.refuses("train", tmp_path)
    assert cpu("train", tmp_path, "--epochs", 1, "--features", "none")["learned_embeddings"]
