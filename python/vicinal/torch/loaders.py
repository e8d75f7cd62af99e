"""PyG's loaders of sampled neighbourhoods, which here need neither pyg-lib nor torch_sparse."""

import inspect
from typing import Any

from torch_geometric import loader

from vicinal.torch._sampler import Sampler

OF_SAMPLER = [
    "replace",
    "subgraph_type",
    "disjoint",
    "temporal_strategy",
    "time_attr",
    "weight_attr",
    "is_sorted",
    "directed",
    "num_workers",
]


def with_sampler(pygs: type, given: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    """The arguments by name, with a `neighbor_sampler` that those describe."""
    arguments = inspect.signature(pygs).bind(*given, **named).arguments
    arguments |= arguments.pop("kwargs", {})
    if arguments.get("neighbor_sampler") is None:
        options = {name: arguments[name] for name in OF_SAMPLER if name in arguments}
        arguments["neighbor_sampler"] = Sampler(
            arguments["data"], arguments["num_neighbors"], **options
        )
    return arguments


class NeighborLoader(loader.NeighborLoader):  # type: ignore[misc]
    """Takes the arguments of `torch_geometric.loader.NeighborLoader`, and gives its batches."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(**with_sampler(loader.NeighborLoader, given, named))


class LinkNeighborLoader(loader.LinkNeighborLoader):  # type: ignore[misc]
    """Takes the arguments of `torch_geometric.loader.LinkNeighborLoader`, and gives its batches."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(**with_sampler(loader.LinkNeighborLoader, given, named))
