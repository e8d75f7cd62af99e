"""Processes that read a data set between them end with what threads do that read it whole."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from support.tables import save, shuffled

# Text is divided by the megabyte.
NODES, EDGES = 40_000, 300_000
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, timeout=300)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.fixture(scope="module")
def tables():
    """Directed and weighted, with repeats, whose order a float32 sum would show."""
    random = np.random.default_rng(0)
    nodes = pd.DataFrame(random.normal(size=(NODES, 8)), columns=list("hgfedcba")).round(6)
    nodes.insert(0, "id", range(NODES))
    nodes["label"] = (nodes["a"] > 0).astype(int)
    ends = random.integers(NODES, size=(EDGES // 3, 2))
    edges = pd.DataFrame(np.tile(ends, (3, 1)), columns=["source", "target"])
    edges.iloc[0] = 0, NODES - 1
    return nodes, edges.assign(weight=random.random(EDGES).round(6))


def with_names(table, *columns):
    return table.assign(**{column: "n" + table[column].astype(str) for column in columns})


def write_graph(name, path, edges):
    sources, targets, weights = (edges[column].to_numpy() for column in edges)
    matrix = scipy.sparse.coo_array((weights, (sources, targets)), (NODES, NODES))
    if name.endswith((".csv", ".csv.gz")):
        edges.to_csv(path, index=False)
    elif name == "edges.parquet":
        edges.to_parquet(path, row_group_size=70_000)
    elif name == "parted.parquet":
        path.mkdir()
        for part in range(2):
            edges.iloc[part::2].to_parquet(path / f"part.{part}.parquet", index=False)
    elif name == "edges.arrow":
        edges.to_feather(path)
    elif name == "edges.npy":
        np.save(path, np.stack([sources, targets], 1))
    elif name == "edges.npz":
        np.savez(path, edge_index=np.stack([sources, targets]), edge_weight=weights)
    elif name == "scipy.npz":
        scipy.sparse.save_npz(path, matrix.tocsr())
    else:
        scipy.io.mmwrite(path, matrix)


def sums_agree(cpu, folder, *words):
    outs = [folder / f"{transport}.npy" for transport in ("threads", "mpi")]
    for out in outs:
        cpu.on(3, out.stem)("aggregate", *words, "--exchange", "pipelined", "--out", out)
    return np.array_equal(*map(np.load, outs))


@pytest.mark.parametrize(
    "name",
    [
        *("edges.csv.gz", "edges.parquet", "parted.parquet", "edges.arrow"),
        *("edges.npy", "edges.npz", "scipy.npz", "edges.mtx"),
    ],
)
def test_each_format_gives_the_same_bits(cpu, tables, tmp_path, name):
    nodes, edges = tables
    write_graph(name, tmp_path / name, edges)
    np.save(tmp_path / "x.npy", np.asfortranarray(nodes[list("abc")]))
    assert sums_agree(cpu, tmp_path, tmp_path / name, "--features", tmp_path / "x.npy")


@pytest.mark.parametrize("name", ["stored", "g.graph", "g_beg_pos.bin"])
def test_so_does_each_that_is_in_rows(cpu, tables, tmp_path, name):
    nodes, edges = tables
    listed = save(tmp_path / "listed", edges=edges[["source", "target"]])
    cpu(
        "convert",
        listed,
        tmp_path / name,
        "--ids",
        "rows",
        *(["--undirected"] if name == "g.graph" else []),
    )
    np.save(tmp_path / "x.npy", nodes[list("abc")].to_numpy(np.float32))
    words = tmp_path / name, "--features", tmp_path / "x.npy"
    assert sums_agree(cpu, tmp_path, *words, *(["--undirected"] if name == "stored" else []))


def trained(command, data, run, *options):
    report = command(
        "train", data, "--epochs", 2, "--exchange", "pipelined", "--out", run, *options
    )
    return {key: report[key] for key in ("edges", "direction", "train_loss", "test_accuracy")}


def test_tables_with_names_gaps_categories_and_a_leak_train_alike(cpu, tables, tmp_path):
    nodes, edges = tables
    nodes = with_names(shuffled(nodes), "id")
    nodes["b"] = 1000 * nodes["b"].where(nodes["c"] < 1)
    nodes["colour"] = np.where(nodes["d"] > 0, "red", "green")
    nodes["target"] = nodes["label"]
    data = save(tmp_path / "data", edges=with_names(edges, "source", "target"))
    nodes.to_csv(data / "nodes.csv", index=False)
    threads, processes = cpu.on(3), cpu.on(3, "mpi")
    assert trained(processes, data, tmp_path / "parts") == trained(
        threads, data, tmp_path / "whole"
    )
    # A run is resumed only on data with the same fingerprint.
    threads("train", data, "--epochs", 3, "--out", tmp_path / "parts", "--resume")
    for name, command in ("whole", threads), ("parts", processes):
        words = "--checkpoint", tmp_path / "whole", "--out", tmp_path / f"{name}.csv"
        command("predict", data, *words, "--exchange", "pipelined")
    assert (tmp_path / "parts.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_a_name_in_the_last_part_makes_all_ids_names(cpu, tables, tmp_path):
    nodes, edges = tables
    edges = edges[["source", "target"]].astype(str)
    edges.iloc[-12:, 0] = [f"name{i}" for i in range(12)]
    data = save(tmp_path / "data", edges=edges, labels=nodes[["id", "label"]])
    runs = [
        trained(cpu.on(3, way), data, tmp_path / way, "--model", "gat")
        for way in ("threads", "mpi")
    ]
    assert runs[0] == runs[1]


def with_edge_features(edges):
    random = np.random.default_rng(1)
    amounts = pd.Series(random.normal(500, 100, len(edges)).round(2), edges.index)
    channels = random.choice(["web", "shop", "phone"], len(edges))
    return edges.assign(channel=channels, amount=amounts.where(amounts < 650))


def save_kind(kind, folder, nodes, edges):
    """Gives what `train` needs beside the folder."""
    nodes, edges = nodes.iloc[:, [0, 1, 2, 8, 9]], edges[["source", "target"]].iloc[: EDGES // 2]
    named = with_names(shuffled(nodes), "id"), with_names(edges, "source", "target")
    unlabelled = nodes.drop(columns="label")
    relations = np.array(["likes", "buys", "sees"])[edges["source"] % 3]
    if kind.startswith("sparse"):
        save(folder, labels=nodes[["id", "label"]], edges=edges)
        matrix = scipy.sparse.random_array((NODES, 300), density=0.01, random_state=0)
        save_matrix = scipy.io.mmwrite if kind == "sparse mtx" else scipy.sparse.save_npz
        save_matrix(folder / f"features.{kind[-3:]}", matrix)
        return ["--ignore-columns", 7]
    if kind == "edge features":
        save(folder, named[0], edges=with_edge_features(named[1]))
        return ["--model", "gine", "--undirected"]
    if kind == "array of edge features":
        save(folder, nodes, edges=edges.to_numpy(), edge_features=edges.to_numpy() % 7 * 1.5)
        return ["--model", "transformer"]
    if kind == "links":
        save(folder, features=named[0].drop(columns="label"), edges=named[1])
        return ["--task", "link", "--undirected", "--metric", "roc-auc"]
    if kind == "labels on edges":
        labelled = with_edge_features(edges).assign(label=edges["target"] % 2, time=edges.index)
        save(folder, features=unlabelled, edges=labelled)
        return ["--time-column", "time"]
    if kind == "relations":
        save(folder, nodes, edges=edges.assign(relation=relations))
        return []
    if kind == "rgcn without relations":
        save(folder, nodes, edges=edges)
        return ["--model", "rgcn"]
    if kind == "triples":
        folder.mkdir()
        triples = with_names(edges % 500, "source", "target").assign(relation=relations)
        for part, rows in (
            ("train", slice(200, None)),
            ("valid", slice(100)),
            ("test", slice(100, 200)),
        ):
            own = triples[["source", "relation", "target"]].iloc[rows]
            own.to_csv(folder / f"{part}.txt", sep="\t", header=False, index=False)
        return ["--hidden", 8]
    if kind.startswith("types"):
        bought = named[1].assign(target=edges["target"] % 999)
        if kind == "types with labels on edges":
            bought = with_edge_features(bought).assign(label=edges["source"] % 2)
        folder.mkdir()
        save(folder / "nodes", user=named[0] if kind == "types" else named[0].drop(columns="label"))
        save(folder / "edges", user__buys__item=bought, user__knows__user=named[1].iloc[::2])
        return ["--model", "hgt"] if kind == "types" else []
    within = edges.assign(target=edges["source"] // 100 * 100 + edges["target"] % 100)
    graphs = pd.DataFrame({"graph": range(NODES // 100)}).assign(label=lambda it: it.index % 2)
    if kind == "graphs":
        members = unlabelled.assign(graph=nodes["id"] // 100)
        save(folder, edges=with_edge_features(within), graphs=graphs)
        members.to_csv(folder / "nodes.csv", index=False)
    else:
        folder.mkdir()
        files = {"A": within + 1, "graph_indicator": nodes["id"] // 100 + 1}
        files |= {"graph_labels": graphs["label"], "node_labels": nodes["id"] % 5}
        for name, table in (files | {"edge_labels": within["source"] % 3}).items():
            table.to_csv(folder / f"TU_{name}.txt", header=False, index=False)
    return ["--model", "gine"]


@pytest.mark.parametrize(
    "kind",
    [
        *("sparse mtx", "sparse npz", "edge features", "array of edge features"),
        *("links", "labels on edges", "relations", "rgcn without relations", "triples"),
        *("types", "types with labels on edges", "graphs", "TUDataset"),
    ],
)
def test_each_kind_of_data_set_trains_resumes_and_predicts_alike(cpu, tables, tmp_path, kind):
    options = ["--hidden", 8] * (kind != "triples") + ["--exchange", "pipelined"]
    options += save_kind(kind, data := tmp_path / "data", *tables)
    found = []
    for way in "threads", "mpi":
        command, run = cpu.on(3, way), tmp_path / way
        report = command("train", data, "--epochs", 1, "--out", run, *options)
        asked = ["--embeddings"] * (kind in ("links", "triples"))
        words = "--checkpoint", run, "--out", run / "out.npy", "--exchange", "pipelined", *asked
        command("predict", data, *words)
        found.append((report["train_loss"], np.load(run / "out.npy")))
    assert found[0][0] == found[1][0]
    np.testing.assert_array_equal(found[0][1], found[1][1])
    cpu("train", data, "--epochs", 1, "--out", tmp_path / "mpi", "--resume", *options)


@pytest.mark.parametrize("kind", ["sparse mtx", "edge features"])
def test_so_do_those_once_they_are_converted(cpu, tables, tmp_path, kind):
    options = save_kind(kind, tmp_path / "data", *tables)
    cpu("convert", tmp_path / "data", data := tmp_path / "stored")
    runs = [trained(cpu.on(3, way), data, tmp_path / way, *options) for way in ("threads", "mpi")]
    assert runs[0] == runs[1]


@pytest.mark.parametrize("kind", ["types", "graphs", "array of edge features"])
def test_a_fault_in_those_is_told_as_one_process_tells_it(cpu, tables, tmp_path, kind):
    options = save_kind(kind, data := tmp_path / "data", *tables)
    if kind == "array of edge features":
        rows = np.load(data / "edge_features.npy")
        rows[[len(rows) // 2, -1]] = np.nan
        np.save(data / "edge_features.npy", rows)
    else:
        path = data / ("edges.csv" if kind == "graphs" else "edges/user__buys__item.csv")
        edges = pd.read_csv(path)
        edges.loc[[len(edges) // 2, len(edges) - 1], "source"] = 5 if kind == "graphs" else "gone"
        edges.to_csv(path, index=False)
    alone = cpu.refuses("train", data, *options)
    told = cpu.on(3, "mpi").refuses("train", data, *options)
    assert told == alone.replace(": ", ": rank 0: ", 1)


@pytest.mark.parametrize("fault", ["edges", "features", "row order", "ids"])
def test_the_first_fault_is_told_as_one_process_tells_it(cpu, tables, tmp_path, fault):
    nodes, edges = (table.copy() for table in tables)
    others = {}
    if fault == "edges":
        edges.loc[[EDGES // 2, EDGES - 5], "target"] = NODES
    elif fault == "features":
        nodes.loc[[NODES // 2, NODES - 5], "a"] = np.inf
    elif fault == "ids":
        # So wide that its column of ids reaches beyond the rows that all have at hand.
        wide = np.zeros((NODES, 120), np.float32)
        wide[:, 7] = np.random.default_rng(0).permutation(NODES)
        others = {"features": wide}
    else:
        # The edges join nodes of like features, if those are in the order of the labels' table.
        nodes = shuffled(nodes)
        ranked = nodes.sort_values("a")["id"].to_numpy()
        edges = pd.DataFrame({"source": ranked[:-1], "target": ranked[1:]})
        others = {"features": nodes[["a", "b"]].to_numpy()}
    data = save(tmp_path / "data", nodes, edges=edges, **others)
    alone = cpu.refuses("train", data)
    assert cpu.on(3, "mpi").refuses("train", data) == alone.replace(": ", ": rank 0: ", 1)


def test_no_process_holds_the_whole_input(cpu, tmp_path):
    def peak_bytes(command, data):
        words = command.words("train", data, "--epochs", 1, "--model", "mlp", "--dropout", 0)
        # A child of pytest's would start from its peak.
        done = subprocess.run([sys.executable, "-c", PEAK, *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return 1024 * int(done.stdout.split()[-1])

    data = tmp_path / "data"
    cpu("generate", "arxiv", data, "--scale", 0.5)
    narrow = peak_bytes(cpu.on(8, "mpi"), data)
    np.save(data / "features.npy", np.tile(np.load(data / "features.npy"), 6))
    added = peak_bytes(cpu.on(8, "mpi"), data) - narrow
    assert added < 0.6 * (data / "features.npy").stat().st_size
