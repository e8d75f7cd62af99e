"""Rows meet by id, and neither an id nor a label becomes a feature."""

import numpy as np
import pandas as pd
import pytest
from support.datasets import read, write
from support.tables import FEATURES, NODES, accuracy, planted, predicted, save, shuffled

NAMINGS = {
    "from 0": int,
    "from 1": lambda i: i + 1,
    "sparse": lambda i: 7 * i + 1000,
    "words": "n{}".format,
}


def renamed(naming):
    nodes, edges = planted()
    return nodes.assign(id=nodes.id.map(NAMINGS[naming])), edges.map(NAMINGS[naming])


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize(
    ("model", "task"), [("gcn", "class"), ("gat", "regression"), ("appnp", "multilabel")]
)
def test_no_result_depends_on_the_order_of_rows_or_columns(cpu, tmp_path, naming, model, task):
    nodes, edges = renamed(naming)
    labels = nodes[["id", "label"]]
    if task != "class":
        labels = pd.DataFrame({"id": nodes.id, "p": nodes.label > 0, "q": nodes.label < 2}) * 1
    tables = {"edges": edges, "features": nodes[["id", *FEATURES]], "labels": labels}
    mixed = {name: shuffled(table, len(name)).iloc[:, ::-1] for name, table in tables.items()}
    found = []
    for folder in save(tmp_path / "tidy", **tables), save(tmp_path / "mixed", **mixed):
        options = "--model", model, "--task", task, "--epochs", 15
        report = cpu("train", folder, *options, "--out", folder / "run")
        found.append((report["train_loss"], predicted(cpu, folder, folder / "run").to_numpy()))
    assert found[0][0] == found[1][0]
    columns = slice(None, None, 1 if task == "class" else -1)
    np.testing.assert_allclose(found[0][1], found[1][1][:, columns], atol=1e-5)


def test_a_partition_file_follows_the_rows_as_they_were_read(cpu, tmp_path):
    nodes, edges = renamed("words")
    nodes = shuffled(nodes)
    data = save(tmp_path / "data", nodes, edges=edges)
    np.savetxt(tmp_path / "parts", nodes.label, "%d")
    report = cpu("train", data, "--epochs", 1, "--ranks", 3, "--partition", tmp_path / "parts")
    assert report["rows_moved"] == 0


@pytest.mark.parametrize("naming", ["from 0", "from 1"])
@pytest.mark.parametrize("bare", ["features", "labels"])
@pytest.mark.parametrize("form", ["table", "array", "index"])
def test_a_file_without_ids_beside_a_shuffled_table(cpu, tmp_path, naming, bare, form):
    nodes, edges = renamed(naming)
    mixed = shuffled(nodes)
    ids = ["--ids", "from-1"] * (naming == "from 1")

    def without_ids(rows):
        values = rows[FEATURES if bare == "features" else ["label"]].reset_index(drop=True)
        return {"table": values, "array": values.to_numpy(), "index": values.to_csv()}[form]

    save(tmp_path, mixed, edges=edges, **{bare: without_ids(mixed)})
    assert "--row-order table" in cpu.refuses("train", tmp_path, *ids)
    assert accuracy(cpu, tmp_path, "--row-order", "table") > 0.95

    # Row i of an array is node i, as ever.
    save(tmp_path, **{bare: without_ids(nodes)})
    assert accuracy(cpu, tmp_path, *ids, *["--row-order", "ids"] * (form == "table")) > 0.95


def test_predict_misses_the_table_that_gave_the_rows_their_order(cpu, tmp_path):
    nodes, edges = planted()
    data = save(tmp_path / "data", shuffled(nodes), edges=edges, features=shuffled(nodes)[FEATURES])
    cpu("train", data, "--row-order", "table", "--out", tmp_path / "run")
    found = predicted(cpu, data, tmp_path / "run").rename(int).sort_index()
    assert (found.to_numpy().argmax(1) == nodes.label).mean() > 0.95
    refuse = (
        "predict",
        save(data, labels=None),
        "--checkpoint",
        tmp_path / "run",
        "--out",
        tmp_path / "p.csv",
    )
    assert "there is none; add that, or --row-order ids" in cpu.refuses(*refuse)


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("layout", ["last", "after the index", "after a count from 1"])
def test_the_column_of_ids_is_known_by_what_it_holds(cpu, tmp_path, naming, layout):
    nodes, edges = renamed(naming)
    table = shuffled(nodes).rename(columns={"id": "user"}).reset_index(drop=True)
    features = {
        "last": table[[*FEATURES, "user"]],
        "after the index": table[["user", *FEATURES]].to_csv(),
        "after a count from 1": table.assign(no=range(1, NODES + 1))[["no", "a", "user", "b", "c"]],
    }[layout]
    save(tmp_path, nodes, edges=edges, features=features)
    options = []
    if naming.startswith("from"):  # they might be ranks
        assert "'user' may hold the nodes' ids" in cpu.refuses("train", tmp_path)
        options = ["--id-column", "user"]
    report = cpu("train", tmp_path, *options)
    assert (report["widths"][0], report["test_accuracy"] > 0.95) == (3, True)


@pytest.mark.parametrize("naming", ["from 0", "words"])
def test_the_ids_of_labels_are_found_beyond_the_first_column(cpu, tmp_path, naming):
    nodes, edges = renamed(naming)
    labels = shuffled(nodes).assign(year=2020).rename(columns={"id": "user"})
    save(tmp_path, nodes, edges=edges, labels=labels[["label", "year", "user"]])
    options = ["--id-column", "user"] * (naming == "from 0")
    assert not options or "'user' may hold the nodes' ids" in cpu.refuses("train", tmp_path)
    assert accuracy(cpu, tmp_path, *options) > 0.95


def test_an_index_or_a_second_id_is_no_feature(cpu, tmp_path):
    nodes, edges = planted()
    extra = {
        "Unnamed: 0": range(NODES),
        "position": np.random.default_rng(0).permutation(NODES) + 5000,
        "customer_id": nodes.id * 13,
        "email": nodes.id.map("u{}@example.org".format),
        "source": "export",
        "timeset": "",
    }
    save(tmp_path, nodes.assign(**extra), edges=edges)
    assert cpu("info", tmp_path)["feature_columns"] == FEATURES


@pytest.mark.parametrize("edges_as", ["table", "array"])
@pytest.mark.parametrize("features_as", ["table", "array", "index"])
def test_ids_that_may_count_from_0_or_1_are_refused(cpu, tmp_path, edges_as, features_as):
    nodes, edges = planted()
    edges = edges[(edges < NODES - 1).all(axis=1)] + 1
    x = nodes[FEATURES]
    save(
        tmp_path,
        edges=edges if edges_as == "table" else edges.to_numpy(),
        features={"table": x, "array": x.to_numpy(), "index": x.to_csv()}[features_as],
        labels=nodes[["label"]],
    )
    assert "--ids from-1" in cpu.refuses("train", tmp_path)
    assert accuracy(cpu, tmp_path, "--ids", "from-1") > 0.95
    assert cpu("info", tmp_path, "--ids", "rows")["nodes"] == NODES
    save(tmp_path, labels=nodes[["id", "label"]])  # which has a node 0
    assert cpu("info", tmp_path)["ids"] == "rows"


def with_random_labels():
    nodes, edges = planted()
    return nodes.assign(label=np.random.default_rng(5).integers(2, size=NODES)), edges


@pytest.mark.parametrize("form", ["numbers", "words", "array", "regression"])
def test_a_copy_of_the_labels_is_left_out(cpu, tmp_path, form):
    nodes, edges = with_random_labels()
    if form == "words":
        nodes["label"] = nodes.label.map({0: "legit", 1: "fraud"})
    if form == "regression":
        nodes["label"] = np.random.default_rng(0).random(NODES).round(3)
    features = nodes.rename(columns={"label": "is_fraud"})
    save(
        tmp_path, nodes, edges=edges, features=features.to_numpy() if form == "array" else features
    )
    report = cpu("train", tmp_path, "--model", "sage", "--out", tmp_path / "run")
    assert report["widths"][0] == 3
    assert report["test_rmse"] > 0.25 if form == "regression" else report["test_accuracy"] < 0.65
    assert len(predicted(cpu, tmp_path, tmp_path / "run")) == NODES


@pytest.mark.parametrize(
    "recode", [{0: 1, 1: 0}, {0: "yes", 1: "no"}, {0: "open", 1: "closed"}, {0: 0.25, 1: 9}]
)
def test_the_labels_under_other_names_are_refused(cpu, tmp_path, recode):
    nodes, edges = with_random_labels()
    save(tmp_path, nodes.assign(target=nodes.label.map(recode)), edges=edges)
    assert "'target' follows from the labels" in cpu.refuses("train", tmp_path)
    assert accuracy(cpu, tmp_path, "--model", "sage", "--ignore-columns", "target") < 0.65
    assert accuracy(cpu, tmp_path, "--model", "sage", "--feature-columns", "a,target") > 0.95


def test_an_array_that_holds_shuffled_ids_is_refused(cpu, tmp_path):
    nodes, edges = planted()
    save(tmp_path, nodes, edges=edges, features=shuffled(nodes)[["id", *FEATURES]].to_numpy())
    assert "column 1 may hold the nodes' ids" in cpu.refuses("train", tmp_path)


@pytest.mark.parametrize("word", ["Total", "Grand Total", "Summe"])
@pytest.mark.parametrize("naming", ["from 0", "words"])
def test_a_row_of_totals_is_no_node(cpu, tmp_path, naming, word):
    nodes, edges = renamed(naming)
    clean = read(cpu, save(tmp_path, nodes, edges=edges))
    sums = ",".join(map(str, nodes[FEATURES].sum()))
    save(tmp_path, features=nodes[["id", *FEATURES]].to_csv(index=False) + f"{word},{sums}\n")
    if naming == "words" or word == "Summe":
        assert f"'{word}' may be a row of totals" in cpu.refuses("info", tmp_path)
    else:
        assert read(cpu, tmp_path) == clean


def test_totals_under_edges_are_no_edge_but_a_firm_may_be_called_so(cpu, tmp_path):
    assert (
        cpu("info", write(tmp_path, edges_csv="from,to,w\n0,1,2\n1,2,3\nTotal,,5\n"))["edges"] == 2
    )
    assert "totals" in cpu.refuses(
        "info", write(tmp_path, edges_csv="from,to\na,b\nb,c\nTotal,2\n")
    )
    assert cpu("info", write(tmp_path, edges_csv="from,to\na,b\nTotal,b\n"))["nodes"] == 3


PARTS = np.array(["train", "valid", "test"])[np.arange(NODES) % 3]


@pytest.mark.parametrize("place", ["splits.csv", "labels", "features", "masks", "lists", "arrays"])
def test_a_split_is_used_wherever_it_lies(cpu, tmp_path, place):
    nodes, edges = planted()
    tables = {
        "splits.csv": {"splits": nodes[["id"]].assign(split=PARTS)},
        "labels": {"labels": nodes[["id", "label"]].assign(fold=PARTS)},
        "features": {"features": nodes[["id", *FEATURES]].assign(split=PARTS)},
        "masks": {
            "labels": nodes[["id", "label"]].assign(**{f"{p}_mask": p == PARTS for p in PARTS[:3]})
        },
        "lists": {part: nodes.id[part == PARTS].to_csv() for part in PARTS[:3]},
        "arrays": {f"{part}_idx": np.flatnonzero(part == PARTS) for part in PARTS[:3]},
    }
    found = read(cpu, save(tmp_path, nodes, edges=edges, **tables[place]))
    assert (list(found.split.values()), len(found.features["0"])) == (list(PARTS), 3)
    assert cpu("train", tmp_path, "--epochs", 1, "--split", "none")["split"] == "stratified"


def test_a_file_that_may_be_the_split_is_not_passed_over(cpu, tmp_path):
    nodes, edges = planted()
    save(tmp_path, nodes, edges=edges, my_split_v2=nodes[["id"]].assign(split=PARTS))
    assert "my_split_v2.csv: this may hold the split" in cpu.refuses("train", tmp_path)


def test_a_labelled_node_needs_no_edge_but_most_must_have_one(cpu, tmp_path):
    write(tmp_path, edges_csv="from,to\n10,20\n20,30\n", labels_csv="id,label\n40,1\n10,0\n30,1\n")
    assert read(cpu, tmp_path).nodes == ["10", "20", "30", "40"]
    write(tmp_path, edges_csv="from,to\n010,020\n020,030\n")
    assert "most of its nodes have no edge" in cpu.refuses("info", tmp_path)
