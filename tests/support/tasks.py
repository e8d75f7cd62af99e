"""A small data set of each task, as tables."""

import json

import numpy as np
import pandas as pd
import torch
from safetensors import safe_open

from support.tables import save

GROUPS = 8


def communities(nodes=240, degree=8, seed=0):
    """Distinct pairs, each listed once and within a group; and features that hint at the group."""
    random = np.random.default_rng(seed)
    sources = np.repeat(range(nodes), degree)
    targets = (sources + GROUPS * random.integers(1, nodes // GROUPS, len(sources))) % nodes
    pairs = np.unique(np.sort([sources, targets], axis=0), axis=1)
    features = np.eye(GROUPS)[np.arange(nodes) % GROUPS] + random.normal(0, 0.5, (nodes, GROUPS))
    table = pd.DataFrame(features.round(3), columns=list("abcdefgh"))
    table.insert(0, "id", range(nodes))
    return table, pd.DataFrame({"source": pairs[0], "target": pairs[1]})


def with_split(table, seed=9):
    parts = np.random.default_rng(seed).choice(["train"] * 3 + ["valid", "test"], len(table))
    return table.assign(split=parts)


def links(folder):
    nodes, edges = communities()
    return save(folder, nodes=None, edges=with_split(edges), features=nodes)


def labelled_edges(folder):
    """An edge's class takes both its own amount and its source's group."""
    nodes, edges = communities()
    amounts = np.random.default_rng(1).normal(size=len(edges)).round(2)
    labels = (amounts > 0) ^ (edges.source % 2 == 0)
    edges = with_split(edges.assign(amount=amounts, label=labels.astype(int)))
    return save(folder, edges=edges, features=nodes)


def graph_tables(count=90):
    """Rings, and rings with a hub. Only their edges tell them apart."""
    random, nodes, edges = np.random.default_rng(0), [], []
    for graph in range(count):
        first, size = len(nodes), random.integers(6, 12)
        nodes += [(first + i, graph, round(random.normal(1, 0.1), 3)) for i in range(size)]
        edges += [(first + i, first + (i + 1) % size) for i in range(size)]
        edges += [(first, first + i) for i in range(2, size - 1) if graph % 2]
    edges += [edge[::-1] for edge in edges]
    return (
        pd.DataFrame(nodes, columns=["id", "graph", "x"]),
        pd.DataFrame(edges, columns=["source", "target"]),
        with_split(pd.DataFrame({"graph": range(count), "label": np.arange(count) % 2})),
    )


def write(folder, **tables):
    """`edges__a__r__b` is edges/a__r__b.csv."""
    for name, table in tables.items():
        path = folder / f"{name.replace('__', '/', 1)}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(path, index=False)
    return folder


def graphs(folder):
    nodes, edges, labels = graph_tables()
    return write(folder, nodes=nodes, edges=edges, graphs=labels)


def relation_tables(nodes=200):
    """A node's class is the relation of the edges that reach it."""
    random = np.random.default_rng(0)
    labels, targets = random.integers(3, size=nodes), np.repeat(range(nodes), 3)
    table = pd.DataFrame(random.normal(size=(nodes, 4)).round(3), columns=list("abcd"))
    table = with_split(table.assign(id=range(nodes), label=labels))
    sources = random.integers(nodes, size=len(targets))
    names = np.array(["cites", "likes", "owns"])[labels[targets]]
    return table, pd.DataFrame({"source": sources, "relation": names, "target": targets})


def relations(folder):
    nodes, edges = relation_tables()
    return write(folder, nodes=nodes, edges=edges)


def shop_tables(users=120, items=40):
    """A user's class is the department of what they buy. Both types count their ids from 0."""
    random = np.random.default_rng(0)
    buyers = np.repeat(range(users), 6)
    bought = (buyers % 4 + 4 * random.integers(items // 4, size=len(buyers))) % items
    people = pd.DataFrame({"id": range(users), "age": random.normal(size=users).round(2)})
    friends = random.integers(users, size=(2, 200))
    return {
        "nodes__user": with_split(people.assign(label=people.id % 4)),
        "nodes__item": pd.DataFrame(
            {"id": range(items), "department": list("wxyz") * (items // 4)}
        ),
        "edges__user__buys__item": pd.DataFrame({"user": buyers, "item": bought}).drop_duplicates(),
        "edges__user__knows__user": pd.DataFrame({"source": friends[0], "target": friends[1]}),
    }


def shop(folder):
    return write(folder, **shop_tables())


def purchases(folder):
    edges = with_split(shop_tables()["edges__user__buys__item"])
    return write(folder, edges__user__buys__item=edges)


def triples(folder):
    _, edges = communities()
    edges.insert(1, "relation", np.where(edges.source % 2, "/near", "/far"))
    edges[["source", "target"]] = edges[["source", "target"]].map("/m/{}".format)
    folder.mkdir(exist_ok=True)
    for part, rows in with_split(edges).groupby("split"):
        rows.iloc[:, :3].to_csv(folder / f"{part}.txt", sep="\t", header=False, index=False)
    return folder


def timed_links(folder):
    nodes, edges = communities()
    days = pd.to_timedelta(np.random.default_rng(2).integers(300, size=len(edges)), "D")
    return save(folder, edges=edges.assign(day=pd.Timestamp("2024-01-01") + days), features=nodes)


# How each is made and trained, its metric, and the least that it must reach.
TASKS = {
    "links": (links, ["--undirected"], "roc_auc", 0.8),
    "timed links": (timed_links, ["--task", "link", "--time-column", "day"], "roc_auc", 0.8),
    "triples": (
        triples,
        ["--model", "rgcn", "--metric", "roc-auc", "--hidden", 16],
        "roc_auc",
        0.7,
    ),
    "purchases": (purchases, ["--model", "lightgcn", "--lr", 0.03], "recall_at_20", 0.9),
    "edges": (labelled_edges, [], "accuracy", 0.85),
    "graphs": (graphs, ["--model", "gin", "--batch-size", 20, "--lr", 0.01], "accuracy", 0.8),
    "relations": (relations, [], "accuracy", 0.9),
    "each relation": (relations, ["--model", "gin", "--dropout", 0, "--lr", 0.03], "accuracy", 0.7),
    "types": (shop, ["--model", "hgt"], "accuracy", 0.9),
}


def metadata_of(run):
    with safe_open(run / "model.safetensors", "np") as file:
        return file.metadata()


def relation_names(run):
    return [relation["name"] for relation in json.loads(metadata_of(run)["schema"])["relations"]]


def ends_of(edges):
    return torch.tensor(edges[["source", "target"]].to_numpy().T)


def rows_of(table, columns):
    return torch.tensor(table[list(columns)].to_numpy(), dtype=torch.float32)


def table_from(command, data, run, *options):
    out = run.parent / "predicted.csv"
    command("predict", data, "--checkpoint", run, "--out", out, "--overwrite", *options)
    return pd.read_csv(out)
