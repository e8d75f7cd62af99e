"""Each format, as NumPy, SciPy, NetworkX and the data sets' authors write it."""

import gzip
import io
import tempfile
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from support.datasets import edges_of, read, write

ENDS = np.array([[0, 0, 1, 3], [1, 2, 2, 4]])
WEIGHTS = [0.5, 2, -3, 4]
MATRIX = scipy.sparse.coo_array((WEIGHTS, ENDS), (5, 5))
X = np.arange(10, dtype=np.float32).reshape(5, 2) ** 2
Y = np.array([1, 0, 2, 1, 0])
PARTS = {"0": "train", "1": "train", "2": "valid", "4": "test"}
MASKS = np.array([[1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 0, 1]], bool)


def by_node(array):
    return {str(node): row for node, row in enumerate(array.tolist())}


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def parts(prefix, matrix):
    rows = scipy.sparse.csr_array(matrix)
    return {prefix + name: getattr(rows, name) for name in ("data", "indices", "indptr", "shape")}


def with_wide_sizes(file):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        np.savez_compressed(file, edge_index=ENDS, edge_weight=WEIGHTS)


GRAPHS = {
    "csr": saved(scipy.sparse.save_npz, MATRIX.tocsr()),
    "csc": saved(scipy.sparse.save_npz, MATRIX.tocsc(), compressed=False),
    "coo": saved(scipy.sparse.save_npz, MATRIX),
    "apart": saved(np.savez, SRC=ENDS[0], DST=ENDS[1].astype(">u2"), weight=WEIGHTS),
    "zip64": saved(with_wide_sizes),
    "mtx": saved(scipy.io.mmwrite, MATRIX),
    "mtx array": saved(scipy.io.mmwrite, MATRIX.toarray()),
    "networkx": saved(lambda file: nx.write_edgelist(nx.DiGraph(MATRIX), file)),
    "savetxt": saved(np.savetxt, np.c_[ENDS.T[:, ::-1], WEIGHTS], header="dst src weight"),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_is_known_by_its_content(cpu, tmp_path, name, pack):
    (tmp_path / "graph").write_bytes(pack(GRAPHS[name]))
    assert read(cpu, tmp_path / "graph").edges == edges_of(*ENDS, WEIGHTS)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("symmetry", "sign"), [("symmetric", 1), ("skew-symmetric", -1)])
def test_a_symmetric_matrix_is_mirrored(cpu, tmp_path, symmetry, sign, dense):
    whole = (MATRIX + sign * MATRIX.T + scipy.sparse.eye_array(5) * (sign > 0)).toarray()
    scipy.io.mmwrite(
        tmp_path / "g.mtx", whole if dense else scipy.sparse.coo_array(whole), symmetry=symmetry
    )
    assert read(cpu, tmp_path / "g.mtx").edges == edges_of(*whole.nonzero(), whole[whole != 0])


def test_metis_is_known_by_its_content_and_its_node_weights_are_passed_over(cpu, tmp_path):
    write(tmp_path, g_txt="% a path\n4 2 011 2\n9 9 2 5\n9 9 1 5 3 7\n% note\n9 9 2 7\n9 9\n")
    found = read(cpu, tmp_path / "g.txt")
    assert (len(found.nodes), found.edges) == (
        4,
        edges_of([0, 1, 1, 2], [1, 0, 2, 1], [5, 5, 7, 7]),
    )


ARCHIVES = {
    "heterophilous": {"edges": ENDS.T, "node_features": X, "node_labels": Y}
    | {
        f"{part}_masks": [~mask, mask]
        for part, mask in zip(["train", "val", "test"], MASKS, strict=True)
    },
    "pyg": {"edge_index": ENDS, "x": X, "y": Y[:, None], "train_mask": np.c_[~MASKS[0], MASKS[0]]}
    | {"val_mask": MASKS[1], "test_mask": MASKS[2].astype(int)},
    "gnn-benchmark": parts("adj_", MATRIX != 0)
    | parts("attr_", X)
    | {"labels": Y, "meta": np.array([{}])}
    | {"idx_train": [[3, 3], [0, 1]], "idx_val": [2], "idx_test": [4]},
    "dotted": parts("adj_matrix.", MATRIX != 0)
    | parts("labels_", np.eye(3)[Y])
    | {"attr_matrix": X}
    | {"train_idx": [[3, 3], [0, 1]], "valid_idx": [2], "test_idx": [4]},
}


@pytest.mark.parametrize("layout", ARCHIVES)
def test_a_data_set_in_one_archive(cpu, tmp_path, layout):
    np.savez_compressed(tmp_path / "data.npz", **ARCHIVES[layout])
    found = read(cpu, tmp_path / "data.npz", "--split-index", 1, "--directed")
    assert read(cpu, tmp_path / "data.npz", "--split-index", 1).edges == edges_of(
        *(np.c_[ENDS, ENDS[::-1]] if layout == "heterophilous" else ENDS)
    )
    assert found[1:] == (edges_of(*ENDS), by_node(X), by_node(Y), PARTS)
    assert "0 to 1" in cpu.refuses("info", tmp_path / "data.npz", "--split-index", 2)


@pytest.mark.parametrize("binary", [False, True])
def test_ogbs_folder(cpu, tmp_path, binary):
    (raw := tmp_path / "raw").mkdir()
    (split := tmp_path / "split" / "time").mkdir(parents=True)
    tables = {split / "train": [0, 1], split / "valid": [2], split / "test": [4]}
    if binary:
        np.savez(raw / "data.npz", edge_index=ENDS, node_feat=X, num_nodes_list=[5])
        np.savez(raw / "node-label.npz", node_label=Y[:, None].astype(float))
    else:
        tables |= {raw / "edge": ENDS.T, raw / "node-feat": X, raw / "node-label": Y}
        tables |= {raw / "num-node-list": [5], raw / "num-edge-list": [4]}
    for path, rows in tables.items():
        np.savetxt(f"{path}.csv.gz", rows, "%s", ",")
    for folder in tmp_path, raw:
        assert read(cpu, folder)[1:] == (edges_of(*ENDS), by_node(X), by_node(Y), PARTS)


def test_loose_files_and_columns_by_name(cpu, tmp_path):
    write(
        tmp_path,
        links_csv="since,Cited,Citing,score\n2001,b,a,0.5\n",
        papers_csv="title,key,year,topic,fold\nOn B,b,1999,x,test\nOn A,a,2001,y,train\n",
    )
    options = [f"--{name}={tmp_path / 'papers.csv'}" for name in ("features", "labels", "split")]
    columns = {"source": "citing", "target": "Cited", "weight": 4, "id": "key", "split": "fold"}
    options += [f"--{name}-column={column}" for name, column in columns.items()]
    options += [f"--edges={tmp_path / 'links.csv'}", "--label-columns=topic"]
    assert read(cpu, *options) == read(cpu, *options, "--feature-columns=year")
    assert read(cpu, *options)[1:] == (
        [("a", "b", 0.5)],
        {"a": [2001], "b": [1999]},
        {"a": "y", "b": "x"},
        {"a": "train", "b": "test"},
    )


@pytest.mark.parametrize(
    "ids", [np.array([2**63 + 1, 2**63 + 2, 5], "u8"), np.array(["é", "b", "字"])]
)
def test_arrays_of_names(cpu, tmp_path, ids):
    write(tmp_path, edges_npy=np.stack([ids, np.roll(ids, 1)]))
    assert read(cpu, tmp_path).edges == edges_of(ids, np.roll(ids, 1))
    write(tmp_path, names_npy=ids, labels_npy=np.array(["cat", "", "ox"], "S"))
    write(tmp_path, edges_npy=np.array([[0, 1]]))
    found = read(cpu, tmp_path)
    assert (found.edges, found.labels) == (
        edges_of(ids[:1], ids[1:2]),
        {str(ids[0]): "cat", str(ids[2]): "ox"},
    )


names = st.text(st.characters(exclude_categories=["Cs"], min_codepoint=1), min_size=1, max_size=6)


@pytest.mark.parametrize("to", ["csv", "tsv", "snap", "mtx", "metis", "mgg", "npy"])
@given(st.data(), st.lists(names, min_size=1, max_size=6), st.booleans(), st.booleans())
def test_what_convert_writes_reads_back_the_same(cpu, to, data, words, named, weighted):
    nodes = [f"{word}{i}x".strip(" \t\xa0") for i, word in enumerate(words)]
    ends = st.integers(0, len(nodes) - 1)
    weights = st.integers(1, 9) if to in ("metis", "mgg") else st.floats(-1e9, 1e9, width=32)
    edges = np.array(data.draw(st.lists(st.tuples(ends, ends, weights), min_size=1, max_size=9))).T
    arrays = {"edge_index": edges[:2], "x": np.linspace(0, 1, len(nodes)), "y": np.ones(len(nodes))}
    if weighted := weighted and to != "npy":
        arrays["edge_weight"] = edges[2]
    ending = {"snap": ".txt", "metis": ".graph", "mgg": "_beg_pos.bin"}.get(to, f".{to}")
    again = ["--edge-array", "2xE"]
    with tempfile.TemporaryDirectory() as place:
        folder = write(Path(place), in_npz=saved(np.savez, **arrays), names_npy=np.array(nodes))
        given = [folder / "in.npz", *["--undirected"] * (to == "metis")]
        given += ["--names", folder / "names.npy"] * named
        cpu(
            "convert",
            *given,
            file := folder / f"out{ending}{data.draw(st.sampled_from(['', '.gz']))}",
        )
        cpu("convert", *given, folder / "whole", "--to", to)
        expected = read(cpu, *given)
        assert read(cpu, file, *again)[:2] == expected[:2]
        assert read(cpu, folder / "whole") == expected


def test_what_convert_writes_is_read_by_others(cpu, tmp_path):
    write(tmp_path, in_npz=GRAPHS["csr"])
    for name in "g.mtx.gz", "g.txt":
        cpu("convert", tmp_path / "in.npz", tmp_path / name)
    assert np.array_equal(scipy.io.mmread(tmp_path / "g.mtx.gz").toarray(), MATRIX.toarray())
    graph = nx.read_weighted_edgelist(tmp_path / "g.txt", create_using=nx.DiGraph)
    assert sorted(graph.edges(data="weight")) == edges_of(*ENDS, WEIGHTS)
    for name, cause in ("g.graph", "symmetric"), ("g.npy", "weights"), ("g_beg_pos.bin", "whole"):
        assert cause in cpu.refuses("convert", tmp_path / "in.npz", tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 3
