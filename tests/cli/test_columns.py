"""What a table's cells are worth as features and as labels."""

import numpy as np
import pandas as pd
import pytest
import torch
from pyg_network import load
from support.datasets import read, write
from support.tables import FEATURES, NODES, accuracy, planted, predicted, save

RING = "0,1\n1,2\n2,3\n3,0\n"


def column_of(cpu, folder, cells):
    table = pd.DataFrame({"id": range(4), "x": cells}).to_csv(index=False, sep=";")
    return list(read(cpu, write(folder, edges_csv=RING, features_csv=table)).features.values())


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["10%", "-2.5%", "0 %", "100%"], [0.1, -0.025, 0, 1]),
        (["$10.50", "-$3.00", "($1,200.25)", "$ 7"], [10.5, -3, -1200.25, 7]),
        (["39 848,5", "1\xa0000\xa0000", "\u22120,5 €", "12"], [39848.5, 1e6, -0.5, 12]),
        (["1'250.5", "CHF 3", "4 CHF", "0"], [1250.5, 3, 4, 0]),
        (["yes", "No", "Y", "n"], [1, 0, 1, 0]),
        (["EU", "NA", "", "EU"], [[1, 0], [0, 1], [0, 0], [1, 0]]),
        (["Oslo", "\uff4fslo", "Rome", "Oslo."], [[1, 0], [1, 0], [0, 1], [1, 0]]),
        (["18-25", "26-40", "18-25", "18-25"], [[1, 0], [0, 1], [1, 0], [1, 0]]),
        (["[1 2]", "[3, 4]", "(5,6)", "7.5, 8"], [[1, 2], [3, 4], [5, 6], [7.5, 8]]),
    ],
)
def test_a_column_is_encoded_by_what_it_holds(cpu, tmp_path, cells, values):
    assert np.allclose(column_of(cpu, tmp_path, cells), np.reshape(values, (4, -1)))


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["1/5/2024", "2/11/2024", "12/1/2023", "7/7/2024"], "--date-order"),
        (["3 kg", "4.5 kg", "80 g", "1 kg"], "dates or measures"),
        (["$3", "$4", "€5", "$6"], "both $ and €"),
        (["[1, 2]", "[3, 4]", "[5]", "[6, 7]"], "line 4: the feature 'x' is '[5]'; write 2 finite"),
        (["Zo\xeb", "Zoe\u0308", "Zo\xeb", "Zo\xeb"], "NFC"),
    ],
)
def test_a_column_that_cannot_be_encoded_is_refused(cpu, tmp_path, cells, words):
    table = pd.DataFrame({"id": range(4), "x": cells, "y": 0.5}).to_csv(index=False)
    assert words in cpu.refuses("info", write(tmp_path, edges_csv=RING, features_csv=table))
    assert cpu("info", tmp_path, "--ignore-columns", "x")["feature_columns"] == ["y"]


def test_a_row_of_units_does_not_take_the_headers_place(cpu, tmp_path):
    table = "id,mass,height\nno,kg,cm\n" + "".join(f"{i},{i}.5,7\n" for i in (2, 0, 3, 1))
    assert "line 2: the feature 'mass' is 'kg'" in cpu.refuses(
        "info", write(tmp_path, edges_csv=RING, features_csv=table)
    )


def test_names_of_columns_match_however_their_words_are_joined(cpu, tmp_path):
    table = "Node ID,x,Train Mask,testMask,Label\n" + "".join(
        f"{i},0.5,{i < 3},{i == 3},1\n" for i in range(4)
    )
    found = cpu("info", write(tmp_path, edges_csv=RING, nodes_csv=table))
    assert (found["feature_columns"], found["train_nodes"], found["test_nodes"]) == (["x"], 3, 1)


def test_one_column_may_end_in_a_separator(cpu, tmp_path):
    write(tmp_path, edges_csv=RING, labels_csv="label,\ncat,\ndog,\nowl,\nox,\n")
    assert list(read(cpu, tmp_path).labels.values()) == ["cat", "dog", "owl", "ox"]


def test_of_many_categories_the_commonest_count(cpu, tmp_path):
    nodes, edges = planted()
    save(tmp_path, nodes.assign(street=(nodes.id // 2).map("s{}".format)), edges=edges)
    assert cpu("info", tmp_path)["features"] == 3 + 256
    assert "of the 300 categories in 'street'" in cpu.run("info", tmp_path).stderr


@pytest.mark.parametrize("spell", ["{:.0%}", "${:,.2f}", "category"])
def test_the_only_telling_columns_are_used(cpu, tmp_path, spell):
    nodes, edges = planted()
    if spell == "category":
        features = nodes[["id"]].assign(best=nodes[FEATURES].idxmax(axis=1))
    else:
        features = nodes[["id"]].join((nodes[FEATURES] * 3000).map(spell.format))
    features["noise"] = np.random.default_rng(0).normal(size=NODES)
    assert accuracy(cpu, save(tmp_path, nodes, edges=edges, features=features)) > 0.93


@pytest.mark.parametrize("form", ["table", "array"])
@pytest.mark.parametrize(("mean", "deviation"), [(5e4, 2e4), (2020, 3), (40, 12), (0, 1e9)])
def test_a_large_column_drowns_no_other(vicinal, tmp_path, form, mean, deviation):
    nodes, edges = planted()
    nodes["income"] = np.random.default_rng(1).normal(mean, deviation, NODES).round()
    x = nodes[[*FEATURES, "income"]].to_numpy(np.float32)
    data = save(
        tmp_path / "data", nodes, edges=edges, **({"features": x} if form == "array" else {})
    )
    report = vicinal.on(2)("train", data, "--out", tmp_path / "run")
    assert (report["scaled_features"], report["test_accuracy"] > 0.95) == (1, True)

    found = predicted(vicinal, data, tmp_path / "run").rename(int).sort_index()
    scores = load(report["checkpoint"])(torch.tensor(x), torch.tensor(edges.to_numpy().T))
    np.testing.assert_allclose(found, scores.softmax(1).detach(), atol=1e-4)


def test_scaling_is_fitted_on_the_training_nodes_and_can_be_declined(cpu, tmp_path):
    nodes, edges = planted()
    parts = np.array(["train", "valid", "test"])[np.arange(NODES) % 3]
    nodes[FEATURES] = nodes[FEATURES] * 1e-4 + np.where(parts == "train", 0, 1e-5)[:, None]
    save(tmp_path, nodes, edges=edges, split=nodes[["id"]].assign(split=parts))
    report = cpu("train", tmp_path, "--out", tmp_path / "run")
    scale = load(report["checkpoint"]).features
    assert report["test_accuracy"] > 0.95
    np.testing.assert_allclose(scale.mean, nodes[FEATURES][parts == "train"].mean(), rtol=1e-4)
    np.testing.assert_allclose(
        scale.scale, nodes[FEATURES][parts == "train"].std(ddof=0), rtol=1e-4
    )
    assert cpu("train", tmp_path, "--epochs", 1, "--scale-features", "no")["scaled_features"] == 0


@pytest.mark.parametrize("form", ["table", "array"])
@pytest.mark.parametrize("classes", [["EU", "NA", "APAC"], [-1, 0, 1]])
def test_a_class_that_may_mean_no_label_is_settled_by_an_option(cpu, tmp_path, classes, form):
    nodes, edges = planted()
    nodes["label"] = labels = np.array(classes)[nodes.label]
    save(tmp_path, nodes, edges=edges, **({"labels": labels} if form == "array" else {}))
    assert "--unlabelled none" in cpu.refuses("train", tmp_path)
    report = cpu("train", tmp_path, "--unlabelled", "none", "--out", tmp_path / "run")
    assert (report["widths"][-1], report["test_accuracy"] > 0.95) == (3, True)
    found = predicted(cpu, tmp_path, tmp_path / "run")
    assert list(found) == [f"probability_{name}" for name in sorted(map(str, classes))]

    doubtful = "NA" if "NA" in classes else -1
    report = cpu("info", tmp_path, f"--unlabelled={doubtful}")
    assert (report["classes"], report["labelled_nodes"]) == (2, (labels != doubtful).sum())


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["cat", "Cat", "dog", "dog"], "'Cat' and 'cat' may be one class or two"),
        (["0", "1", "?", "1"], "--unlabelled '?'"),
    ],
)
def test_labels_that_may_be_mistyped_are_refused(cpu, tmp_path, cells, words):
    write(tmp_path, edges_csv=RING, labels_csv="label\n" + "\n".join(cells))
    assert words in cpu.refuses("info", tmp_path)


def test_amounts_and_vectors_are_numbers_among_the_labels_too(cpu, tmp_path):
    write(tmp_path, edges_csv=RING, labels_csv="id,label\n0,$2.50\n1,$0.25\n")
    assert read(cpu, tmp_path).labels["1"] == [0.25]
    write(tmp_path, labels_csv='id,label\n0,"1,1,0"\n1,"0,1,1"\n')
    assert cpu("info", tmp_path)["task"] == "multilabel"
