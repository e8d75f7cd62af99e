"""What `train` and `predict` are given, as the library takes it."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vicinal import _dataset, _native
from vicinal._arrays import existing_path, gpu_of, to_numpy
from vicinal._frames import is_frame, stage
from vicinal.errors import InputError
from vicinal.files import Files, is_files
from vicinal.graph import Graph, graph_for
from vicinal.model import Model


def tables_in(data: Any, features: Any, edge_features: Any, **others: Any) -> Files | None:
    """None unless it is all files and frames."""
    if not is_files(data) or not (features is None or is_frame(features)):
        return None
    loose = {"features": features, "edge_features": edge_features, **others}
    loose = {name: value for name, value in loose.items() if value is not None}
    if not all(map(is_frame, loose.values())):
        if "edge_features" in loose:
            raise InputError("a data set's folder has its own edge features; name others in Files")
        if features is not None:
            return None
        raise InputError("a data set's folder has its own labels and split; give features too")
    return replace(data if isinstance(data, Files) else Files(data), **loose)


def training_arrays(
    data: Any, features: Any, labels: Any, split: Any, edge_features: Any, options: dict[str, Any]
) -> "_native.Data":
    features = getattr(data, "x", None) if features is None else features
    if options["task"] == "link":
        if labels is not None or split is not None:
            raise InputError(
                "links need no labels, and their split is a column of the edges' table"
            )
    else:
        labels = getattr(data, "y", None) if labels is None else labels
        split = _dataset.split_of_data(data) if split is None else split
        if labels is None:
            raise InputError("there are no labels beside this graph; give labels")
    if features is not None:
        graph = graph_for(data, _dataset.count_rows(features))
    elif labels is not None:
        graph = graph_for(data, len(labels))
    else:
        graph = data if isinstance(data, Graph) else Graph(data)
    return (
        graph._rows,
        names_of(graph) if features is None else placed(features, options),
        None if labels is None else _dataset.host_labels(labels, graph.num_nodes),
        None if split is None else _dataset.host_split(split, graph.num_nodes),
        edge_rows(data, graph, edge_features) if _native.reads_edge_features(options) else None,
    )


def predicting_arrays(
    data: Any, model: Model, features: Any, edge_features: Any, options: dict[str, Any]
) -> "_native.Data":
    if model._checkpoint.embeds_nodes:
        if features is not None:
            raise InputError("this model has an embedding for each node; leave out the features")
        graph = data if isinstance(data, Graph) else Graph(data)
        of_nodes = names_of(graph)
    elif features is None:
        raise InputError("the graph has no features; give features, a row for each node")
    else:
        graph = graph_for(data, _dataset.count_rows(features))
        of_nodes = placed(features, options)
    rows = edge_rows(data, graph, edge_features) if model._checkpoint.reads_edge_features else None
    return graph._rows, of_nodes, None, None, rows


def file_of_nodes(nodes: Any, folder: Path) -> Path:
    if is_frame(nodes):
        return stage(nodes, folder, "given/nodes")
    if is_files(nodes):
        return existing_path(nodes)
    ids = np.ravel(nodes.tolist() if hasattr(nodes, "tolist") else list(nodes))
    if ids.dtype == bool:
        raise InputError("nodes is a mask; give the ids, as mask.nonzero() has them")
    np.save(path := folder / "nodes to predict.npy", ids)
    return path


def file_of_pairs(pairs: Any, folder: Path) -> Path:
    if is_frame(pairs):
        return stage(pairs, folder, "given/pairs")
    if is_files(pairs):
        return existing_path(pairs)
    index = to_numpy(pairs, "pairs", "iu")
    if index.ndim != 2 or len(index) != 2:
        raise InputError(f"pairs has the shape {list(index.shape)}; give sources above targets")
    with (path := folder / "pairs.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("source", "target"), *index.T.tolist()])
    return path


def edge_rows(data: Any, graph: Graph, given: Any) -> tuple[Any, Any, Any] | None:
    given = getattr(data, "edge_attr", None) if given is None else given
    return None if given is None else _dataset.host_edge_rows(graph.edge_index, given)


def names_of(graph: Graph) -> list[str]:
    """By which an embedding finds its node again. Rows from 0 need none."""
    return [str(name) for name in graph._names or ()]


def placed(features: Any, options: dict[str, Any]) -> Any:
    """Features on a GPU stay there if they are used as they are. That GPU does the work."""
    gpu = gpu_of(features)
    if options["gpu"] is None:
        options["gpu"] = gpu
    stays = (
        options["device"] != "cpu"
        and options["gpu"] == gpu
        and options["ranks"] == 1
        and options["precision"] in ("fp32", "tf32")
        and not options["normalize_features"]
    )
    return (stays and _dataset.features_in_place(features)) or _dataset.host_features(features)
