"""A rank's part of the attributes of a PyG `Data`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal._arrays import is_sparse
from vicinal.errors import InputError


def taken(values: Any, places: Tensor, count: int, device: torch.device | None) -> Tensor:
    if is_sparse(values) or len(values) != count:
        raise InputError(f"an array to share out must be dense, with {count} rows")
    if isinstance(values, Tensor):
        return values[places].to(device)
    return torch.from_numpy(np.asarray(values)[places.numpy()]).to(device)


def holds_integers(values: Any) -> bool:
    """In an array or a list, at any depth. A single number is no list of ids."""
    if isinstance(values, Tensor):
        is_whole = not (values.is_floating_point() or values.is_complex())
        return is_whole and values.dtype != torch.bool and values.dim() > 0
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "iu" and values.ndim > 0
    if isinstance(values, Mapping):
        return any(map(holds_integers, values.values()))
    return isinstance(values, list | tuple | set | range) and any(
        type(one) is int or isinstance(one, np.integer) or holds_integers(one) for one in values
    )


def shared_attribute(
    data: Any, name: str, nodes: Tensor, edges: Tensor, device: torch.device | None
) -> Any:
    """The rows at these places, if it has one for each node or edge, and otherwise all of it."""
    values = data[name]
    places = nodes if data.is_node_attr(name) else edges if data.is_edge_attr(name) else None
    may_be_ids = name.endswith(("index", "idx")) or (places is None and name != "y")
    if may_be_ids and holds_integers(values):
        raise InputError(
            f"data.{name} seems to hold ids of the whole graph, which a share's rows do not have; "
            "make it a mask, or keep it apart from the data"
        )
    if isinstance(values, Tensor):
        count = data.num_nodes if places is nodes else data.num_edges
        return values.to(device) if places is None else taken(values, places, count, device)
    if places is None:
        return values
    rows = places.numpy()
    return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]
