"""PyG's loaders of sampled neighbourhoods, which here need neither pyg-lib nor torch_sparse."""

import inspect
from contextlib import suppress
from typing import Any

from torch import Tensor
from torch_geometric import loader
from torch_geometric.loader.base import DataLoaderIterator

from vicinal.errors import VicinalError
from vicinal.torch._contents import Reading
from vicinal.torch._planner import Planner, planners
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


class Planning:
    """Gives each batch the topologies that fused layers asked of the batch before. So a model that
    is not fused, or runs on another device, pays for one batch alone."""

    def __init__(self) -> None:
        self._last: dict[Any, Planner] = {}

    def __call__(self, batch: Any) -> Any:
        for store in getattr(batch, "edge_stores", ()):
            edges, last = store.get("edge_index"), self._last.get(store._key)
            wanted = {(False, False)} if last is None else last.asked
            if type(edges) is not Tensor or not wanted or None in store.size():
                continue
            planner = self._last[store._key] = planners.get(Reading(edges, [edges]), Planner)
            for flipped, renews_loops in wanted:
                sources, targets = store.size()[:: -1 if flipped else 1]
                with suppress(VicinalError):  # a layer that reads these edges will name the fault
                    planner.topology(edges, (sources, targets, flipped), renews_loops)
        return batch


class NeighborLoader(loader.NeighborLoader):  # type: ignore[misc]
    """Takes the arguments of `torch_geometric.loader.NeighborLoader`, and gives its batches."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(**with_sampler(loader.NeighborLoader, given, named))

    def _get_iterator(self) -> Any:
        return DataLoaderIterator(super()._get_iterator(), Planning())


class LinkNeighborLoader(loader.LinkNeighborLoader):  # type: ignore[misc]
    """Takes the arguments of `torch_geometric.loader.LinkNeighborLoader`, and gives its batches."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(**with_sampler(loader.LinkNeighborLoader, given, named))

    def _get_iterator(self) -> Any:
        return DataLoaderIterator(super()._get_iterator(), Planning())
