"""An analyst's tables: three classes, three telling features, and edges within the classes."""

import numpy as np
import pandas as pd

from support.datasets import rows_of

NODES = 600
FEATURES = ["a", "b", "c"]


def planted(seed=0):
    """The nodes, with id, a, b, c and label; and the edges, of which the last node has some."""
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=NODES)
    nodes = pd.DataFrame(np.eye(3)[labels] + random.normal(0, 0.5, (NODES, 3)), columns=FEATURES)
    nodes = nodes.round(4).assign(label=labels)
    nodes.insert(0, "id", range(NODES))
    sources = np.repeat(range(NODES), 5)
    members = [np.flatnonzero(labels == label) for label in range(3)]
    targets = [random.choice(members[labels[source]]) for source in sources]
    return nodes, pd.DataFrame({"source": sources, "target": targets})


def shuffled(table, seed=1):
    return table.sample(frac=1, random_state=seed)


def save(folder, nodes=None, **tables):
    """Each as NAME.csv. `nodes` gives the features and labels that are not given."""
    folder.mkdir(exist_ok=True)
    if nodes is not None:
        usual = {"features": nodes.drop(columns="label"), "labels": nodes[["id", "label"]]}
        tables = usual | tables
    for name, table in tables.items():
        for old in folder.glob(f"{name}.*"):
            old.unlink()
        if isinstance(table, np.ndarray):
            np.save(folder / f"{name}.npy", table)
        elif table is not None:
            text = table if isinstance(table, str) else table.to_csv(index=False)
            (folder / f"{name}.csv").write_text(text)
    return folder


def accuracy(command, *arguments):
    return command("train", *arguments)["test_accuracy"]


def predicted(command, data, run, *options):
    """Each node's probabilities, by its id."""
    out = run.parent / f"{run.name}-predicted.csv"
    command("predict", data, "--checkpoint", run, "--out", out, "--overwrite", *options)
    header, *rows = rows_of(out)
    table = pd.DataFrame(rows, columns=header).set_index("node").sort_index()
    return table.filter(regex="^(probability|value)_").astype(float)
