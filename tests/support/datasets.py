"""What Vicinal makes of files, in plain Python."""

import csv
import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Read(NamedTuple):
    """All is by the nodes' ids, as text."""

    nodes: list
    edges: list  # sorted: (source, target) or (source, target, weight)
    features: dict
    labels: dict
    split: dict


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def unguarded(cell):
    return re.sub(r"^'(?='*[-=+@\t\r\n])", "", cell)


def read(command, *arguments):
    """Has it converted, and reads the arrays as docs/formats.md describes them."""
    with tempfile.TemporaryDirectory() as folder:
        command("convert", *arguments, folder)
        return read_stored(Path(folder))


def read_stored(folder):
    manifest = json.loads((folder / "vicinal.json").read_text())
    arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    nodes = [str(manifest["first_id"] + row) for row in range(manifest["nodes"])]
    if manifest["named"]:
        nodes = [unguarded(name) for [name] in rows_of(folder / "names.csv")[1:]]

    def rows(matrix):
        return np.repeat(range(len(nodes)), np.diff(arrays[f"{matrix}_offsets"]))

    def by_node(name):
        return dict(zip(nodes, arrays[name].tolist(), strict=True)) if name in arrays else {}

    ends = [[nodes[row] for row in side] for side in (arrays["in_indices"], rows("in"))]
    weights = [arrays["in_values"].tolist()] if manifest["weighted"] else []
    if manifest["sparse_features"]:
        arrays["features"] = np.zeros((len(nodes), manifest["sparse_features"]), np.float32)
        arrays["features"][rows("feature"), arrays["feature_indices"]] = arrays["feature_values"]
    names = manifest["class_names"]
    return Read(
        nodes,
        sorted(zip(*ends, *weights, strict=True)),
        by_node("features"),
        {node: names[y] if names else y for node, y in by_node("labels").items() if y != -1},
        {node: ["train", "valid", "test"][p] for node, p in by_node("split").items() if p >= 0},
    )


def edges_of(*columns):
    """As `Read` has them, from sources, targets and perhaps weights."""
    sources, targets, *weights = columns
    return sorted(zip(map(str, sources), map(str, targets), *weights, strict=True))


def write(folder, **files):
    """edges_csv="…" writes edges.csv, and an array is saved by NumPy."""
    for name, content in files.items():
        path = folder / ".".join(name.rsplit("_", 1))
        if isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
