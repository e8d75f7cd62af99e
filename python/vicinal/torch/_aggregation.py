"""A layer's `aggr`: the four that need no more than a name, or else PyG's module."""

from typing import Any

import torch
from torch import Tensor

from vicinal.torch._segments import segment_reduce

# By the names of PyG's strings and modules.
REDUCTIONS = {"add": "sum", "sum": "sum", "mean": "mean", "max": "max", "min": "min"}


def reduction_of(aggr: object) -> str | None:
    if not isinstance(aggr, str) and not type(aggr).__module__.startswith("torch_geometric"):
        return None
    name = aggr if isinstance(aggr, str) else type(aggr).__name__
    return REDUCTIONS.get(name.lower().removesuffix("aggregation"))


class Reductions:
    """Side by side. It is called as PyG's modules are, but has no part in a `state_dict`."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def __call__(
        self,
        x: Tensor,
        index: Tensor,
        ptr: Tensor | None = None,
        dim_size: Any = None,
        dim: int = -2,
    ) -> Tensor:
        axis, count = dim % x.dim(), int(index.max()) + 1 if dim_size is None else dim_size
        rows = x.movedim(axis, 0) if axis else x
        parts = [segment_reduce(rows, index, count, name) for name in self.names]
        out = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
        return out.movedim(0, axis) if axis else out

    def reset_parameters(self) -> None:
        """It has none."""

    def get_out_channels(self, width: int) -> int:
        return width * len(self.names)


def aggregation_of(aggr: Any, options: dict[str, Any]) -> Any:
    parts = aggr if isinstance(aggr, (list, tuple)) else [aggr]
    names = [name for name in map(reduction_of, parts) if name]
    if not options and len(names) == len(parts) > 0:
        return Reductions(names)
    try:
        from torch_geometric.nn.resolver import aggregation_resolver
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"aggr={aggr!r} needs PyG: pip install torch_geometric"
        ) from error
    return aggregation_resolver(aggr, **options)
