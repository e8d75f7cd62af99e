"""A data set in memory, in the form that the engine takes."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._arrays import (
    capsule_of,
    dtype_name,
    entries_of,
    gpu_of,
    is_cupy,
    is_sparse,
    is_torch,
    on_its_device,
    packed,
    to_numpy,
)
from vicinal.errors import InputError

PARTS = "train", "valid", "test"
PYG_MASKS = "train_mask", "val_mask", "test_mask"


def count_rows(features: Any) -> int:
    shape = features.shape if hasattr(features, "shape") else np.shape(features)
    if len(shape) not in (1, 2) or 0 in shape:
        raise InputError(f"the features must be [nodes, width], not {list(shape)}")
    return int(shape[0])


def host_features(features: Any) -> Any:
    if not is_sparse(features):
        return packed(to_numpy(features, "features"), np.float32).reshape(count_rows(features), -1)
    rows, columns, values = entries_of(features, "features")
    order = np.lexsort((columns, rows))
    offsets = np.searchsorted(rows[order], np.arange(count_rows(features) + 1))
    return (
        packed(offsets, np.int64),
        packed(columns[order], np.int32),
        packed(values[order], np.float32),
        features.shape[1],
    )


def features_in_place(features: Any) -> Any:
    """A capsule of features that the engine can read where they lie on a GPU, or else None."""
    if gpu_of(features) is None or features.ndim != 2 or dtype_name(features) != "float32":
        return None
    with on_its_device(features):
        if is_torch(features):
            library, features = sys.modules["torch"], features.detach().contiguous()
        elif is_cupy(features):
            library = sys.modules["cupy"]
            features = library.ascontiguousarray(features)
        else:
            library = features.__array_namespace__()
        # Mostly zeros train faster as a sparse matrix, and the host names a value that is not
        # finite. Reading these numbers also waits for whatever is still writing the features.
        if 10 * int(library.count_nonzero(features)) <= features.shape[0] * features.shape[1]:
            return None
        return capsule_of(features) if bool(library.isfinite(features).all()) else None


def host_edge_rows(ends: NDArray[np.int32], features: Any) -> tuple[Any, Any, Any]:
    rows, edges = packed(to_numpy(features, "edge_features"), np.float32), ends.shape[1]
    if rows.ndim not in (1, 2) or len(rows) != edges or 0 in rows.shape[1:]:
        raise InputError(
            f"edge_features must have a row for each of {edges} edges: {list(rows.shape)}"
        )
    return (
        packed(ends[0], np.int32),
        packed(ends[1], np.int32),
        rows[:, None] if rows.ndim == 1 else rows,
    )


def host_labels(labels: Any, nodes: int) -> NDArray[np.float32]:
    values = packed(to_numpy(labels, "labels"), np.float32)
    if values.ndim not in (1, 2) or len(values) != nodes:
        raise InputError(f"labels must have a row for each of {nodes} nodes: {list(values.shape)}")
    return values.reshape(nodes, -1)


def split_of_data(data: Any) -> dict[str, Any] | None:
    masks = {part: getattr(data, name, None) for part, name in zip(PARTS, PYG_MASKS, strict=True)}
    return {part: mask for part, mask in masks.items() if mask is not None} or None


def host_split(split: Any, nodes: int) -> NDArray[np.int8]:
    if not isinstance(split, Mapping):
        return np.clip(to_numpy(split, "split", "iu").astype(np.int64), -2, 3).astype(np.int8)
    parts = np.full(nodes, -1, np.int8)
    for name, members in split.items():
        if name not in PARTS:
            raise InputError(f"a split has no part {name!r}; its parts are {', '.join(PARTS)}")
        chosen = members_of(to_numpy(members, f"the split's {name}", "biu"), name, nodes)
        if (taken := chosen[parts[chosen] >= 0]).size > 0:
            raise InputError(f"node {taken[0]} is in two parts of the split; keep it in one")
        parts[chosen] = PARTS.index(name)
    return parts


def members_of(given: NDArray[Any], name: str, nodes: int) -> NDArray[np.int64]:
    """From a mask, or a list of nodes."""
    is_mask = given.dtype == bool
    if given.ndim != 1 or (is_mask and len(given) != nodes):
        raise InputError(
            f"the split's {name} is {list(given.shape)}; give one mask of {nodes}, or node ids"
        )
    ids = np.flatnonzero(given) if is_mask else given.astype(np.int64)
    if ((ids < 0) | (ids >= nodes)).any():
        raise InputError(f"the split's {name} names nodes outside 0 to {nodes - 1}")
    if len(given) == nodes > 2 and not is_mask and ids.max() <= 1:
        raise InputError(f"the split's {name} holds only 0 and 1; make it a mask of booleans")
    return ids
