"""Frames of pandas, Polars and Arrow give what their files give."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import tasks

import vicinal

LIBRARIES = {"pandas": pd.DataFrame.copy, "polars": pl.from_pandas, "pyarrow": pa.table}
QUICK = {"epochs": 4, "device": "cpu"}

pytestmark = pytest.mark.filterwarnings("ignore:.*is not taken for a feature")


@pytest.mark.parametrize("library", LIBRARIES)
def test_frames_train_and_predict_as_the_command_does(cpu, tmp_path, library):
    nodes, edges = tasks.relation_tables()
    frames = {"nodes": LIBRARIES[library](nodes), "edges": LIBRARIES[library](edges)}
    data, run = tasks.relations(tmp_path / "data"), tmp_path / "run"
    model = vicinal.train(frames, **QUICK)
    assert model.train_loss == cpu("train", data, "--epochs", 4, "--out", run)["train_loss"]
    assert vicinal.train(frames["edges"], frames["nodes"], **QUICK).train_loss == model.train_loss

    expected = tasks.table_from(cpu, data, run)
    table = vicinal.predict(frames, model, table=True, device="cpu")
    assert type(table) is type(frames["nodes"])
    assert list(np.array(table["label"])) == list(expected.label)
    probabilities = vicinal.predict(frames, model, device="cpu")
    assert np.allclose(probabilities, expected.filter(like="probability_"))


def test_types_are_keys(cpu, tmp_path):
    tables = tasks.shop_tables()
    frames = {
        "nodes": {name: tables[f"nodes__{name}"] for name in ("user", "item")},
        "edges": {tuple(key.split("__")[1:]): own for key, own in tables.items() if "edges" in key},
    }
    expected = cpu("train", tasks.shop(tmp_path), "--epochs", 4)["train_loss"]
    assert vicinal.train(frames, **QUICK).train_loss == expected


def test_links_of_frames_and_of_arrays():
    nodes, edges = tasks.communities()
    ends, x = edges.to_numpy().T, nodes.iloc[:, 1:].to_numpy(np.float32)
    frames, pairs = {"nodes": nodes, "edges": edges}, edges.head(9)
    model = vicinal.train(frames, task="link", undirected=True, scale_features=False, **QUICK)
    scores = vicinal.predict(frames, model, pairs=pairs, device="cpu")
    rows = vicinal.predict(frames, model, embeddings=True, device="cpu")
    assert np.allclose(scores, rows[ends[:, :9]].prod(0).sum(1), atol=1e-5)
    top = vicinal.predict(frames, model, top=3, device="cpu")
    assert len(top) == 3 * len(nodes)
    assert top.merge(edges).empty

    model = vicinal.train(ends, x, task="link", undirected=True, epochs=30, device="cpu")
    assert model.test_roc_auc > 0.8
    assert vicinal.predict(ends, model, x, pairs=ends[:, :9], device="cpu").shape == (9,)


def test_a_graph_of_a_frame_has_its_names():
    graph = vicinal.Graph(pd.DataFrame({"from": ["ann", "bob"], "to": ["bob", "cy"]}))
    assert np.array(graph.node_names)[graph.edge_index].tolist() == [["ann", "bob"], ["bob", "cy"]]


def test_errors_name_the_frame_and_the_row():
    nodes, edges = tasks.relation_tables()
    with pytest.raises(vicinal.InputError, match=r"^edges row 4: .*unknown_edges"):
        vicinal.train({"nodes": nodes, "edges": edges.assign(target=edges.target * 999)}, **QUICK)
    with pytest.raises(vicinal.InputError, match=r"^nodes: .*column a"):
        vicinal.train({"nodes": nodes.assign(a=[1, "two"] * 100), "edges": edges}, **QUICK)
    with pytest.raises(TypeError, match="edges is a list"):
        vicinal.train({"edges": [(0, 1)]}, **QUICK)


def test_categorical_columns_are_categories_whatever_they_hold():
    nodes, edges = tasks.relation_tables()
    nodes = nodes.assign(band=pd.cut(nodes.a, 3), shop=pd.Categorical(nodes.id % 4))
    words = nodes.assign(
        band=nodes.band.astype(str), shop=nodes.shop.map("no. {}".format).astype(str)
    )
    typed, plain = (
        vicinal.train({"nodes": own, "edges": edges}, **QUICK) for own in (nodes, words)
    )
    assert typed.train_loss == plain.train_loss
    assert nodes.band.cat.categories.inferred_type == "interval"


def test_some_nodes_by_their_ids_after_sampled_training():
    nodes, edges = tasks.relation_tables()
    frames = {"nodes": nodes, "edges": edges}
    model = vicinal.train(frames, fanout=np.array([2, 2]), **QUICK)
    whole = vicinal.predict(frames, model, device="cpu")
    for some in [9, 4], np.array([[9], [4]]), nodes.iloc[[9, 4]]:
        assert np.allclose(
            vicinal.predict(frames, model, nodes=some, device="cpu"), whole[[9, 4]], atol=1e-6
        )
    with pytest.raises(vicinal.InputError, match="mask"):
        vicinal.predict(frames, model, nodes=nodes.id < 2)
