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
