"""PyG's NeighborSampler on the engine's, to which a graph of many types is one graph."""

import warnings
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack
from torch_geometric import Index
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import HeteroSamplerOutput, NeighborSampler, SamplerOutput
from torch_geometric.sampler.base import SubgraphType

from vicinal import _native
from vicinal.errors import InputError, NodeIdError
from vicinal.torch._runtime import runtime_of, stream_of

ALWAYS = torch.iinfo(torch.int64).min
# What stands for the one type of node, and of edge, of a Data.
NODES, EDGES = "", ("", "", "")


class Drawn(NamedTuple):
    """The edges are between places among the nodes."""

    node_ends: list[int]
    edge_ends: list[int]
    nodes: Tensor
    roots: Tensor
    sources: Tensor
    targets: Tensor
    entries: Tensor
    relations: Tensor


class Sampler(NeighborSampler):  # type: ignore[misc]
    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        num_workers: int = 0,
        **options: Any,
    ) -> None:
        if not isinstance(data, Data | HeteroData):
            raise InputError("the data is no Data or HeteroData; give one of those")
        require_known_nodes(data)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*pyg-lib")
            super().__init__(data, num_neighbors, **options)
        if self.temporal_strategy not in ("uniform", "last"):
            raise InputError(
                f"temporal_strategy is '{self.temporal_strategy}'; give uniform or last"
            )
        # A forked worker cannot use a GPU.
        self._device = torch.device("cpu") if num_workers else device_of_edges(data)
        self.perm: Any = on_device(self.perm, self._device)
        typed = self.is_hetero
        self._counts: dict[str, int] = self.num_nodes if typed else {NODES: self.num_nodes}
        if sum(self._counts.values()) >= 2**31:
            raise InputError("the graph has more nodes than the limit of 2147483647")
        self._starts = torch.tensor([0, *self._counts.values()]).cumsum(0)
        self._relations = self.edge_types if typed else [EDGES]
        self._node_times = self._times_of_nodes(data, time_attr)
        self._join_relations(data, time_attr, weight_attr)
        if self.disjoint and self.subgraph_type == SubgraphType.induced:
            raise InputError("an induced subgraph cannot be disjoint or by time; leave out one")

    def _start_of(self, kind: str) -> Tensor:
        return self._starts[list(self._counts).index(kind)]

    def _times_of_nodes(self, data: Any, name: str | None) -> Tensor | None:
        stores = {kind: data[kind] if self.is_hetero else data for kind in self._counts}
        times = {
            kind: whole_times(store[name])
            for kind, store in stores.items()
            if name is not None and name in store and store.is_node_attr(name)
        }
        if not times:
            return None
        if self.is_hetero and any(name in store for store in data.edge_stores):
            raise InputError(f"both nodes and edges have '{name}'; keep the times of one")
        self.node_time = times if self.is_hetero else times[NODES]
        return torch.cat(
            [times.get(kind, torch.full([count], ALWAYS)) for kind, count in self._counts.items()]
        )

    def _join_relations(self, data: Any, time_attr: str | None, weight_attr: str | None) -> None:
        """Into one list by target, which keeps each edge's relation and its place in that."""
        columns: dict[str, list[Tensor]] = {}
        stores = [data[relation] if self.is_hetero else data for relation in self._relations]
        for name in time_attr if self._node_times is None else None, weight_attr:
            if name is not None and not any(name in store for store in stores):
                raise InputError(f"the data has no attribute '{name}'; name one that it has")
        for number, (relation, store) in enumerate(zip(self._relations, stores, strict=True)):
            key = "__".join(relation)
            offsets, sources, order = (
                (self.colptr_dict[key], self.row_dict[key], self.perm[relation])
                if self.is_hetero
                else (self.colptr, self.row, self.perm)
            )
            offsets, sources = (
                (it.as_tensor() if isinstance(it, Index) else it).cpu() for it in (offsets, sources)
            )
            places = torch.arange(len(sources))
            listed = places if order is None else order.cpu()
            own = {
                "targets": torch.repeat_interleave(offsets.diff().long())
                + self._start_of(relation[2]),
                "sources": (sources + self._start_of(relation[0])).int(),
                "relations": torch.full_like(places, number, dtype=torch.int32),
                "places": places,
            }
            if self._node_times is not None:
                own["times"] = self._node_times[own["sources"]]
            elif time_attr is not None:
                has_times = time_attr in store
                own["times"] = (
                    whole_times(store[time_attr])[listed]
                    if has_times
                    else torch.full_like(places, ALWAYS)
                )
                self.edge_time = own["times"]  # by which PyG knows that it is by time
            if weight_attr is not None:
                own["weights"] = (
                    store.get(weight_attr, torch.ones(len(places))).detach().cpu().float()[listed]
                )
            for name, values in own.items():
                columns.setdefault(name, []).append(values)
        if not all((weights >= 0).all() for weights in columns.get("weights", ())):
            raise InputError(f"'{weight_attr}' is negative or NaN for an edge; give weights from 0")
        targets, order = torch.cat(columns.pop("targets")).sort(stable=True)
        self._offsets = torch.searchsorted(targets, torch.arange(int(self._starts[-1]) + 1))
        self._edges = {name: torch.cat(parts)[order] for name, parts in columns.items()}
        self._places = self._edges.pop("places").to(self._device)

    @cached_property
    def _samplers(self) -> list[_native.Sampler]:
        """As asked, and for induced subgraphs of all neighbours."""
        edges, device = self._edges, self._device
        graph = runtime_of(device), stream_of(device), self._offsets, edges["sources"]
        relations = edges["relations"] if self.is_hetero else None
        chances = edges.get("weights"), edges.get("times")
        ways = self.replace, self.temporal_strategy == "last"
        samplers = [_native.Sampler(*graph, relations, *chances, *ways)]
        if self.subgraph_type == SubgraphType.induced:
            samplers.append(_native.Sampler(*graph, relations, None, None, False, False))
        return samplers

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_samplers"}

    def _fanouts(self) -> list[list[int]]:
        if not self.is_hetero:
            return [[fanout] for fanout in self.num_neighbors.get_values()]
        each = self.num_neighbors.get_values(self._relations)
        return [list(hop) for hop in zip(*map(each.get, self._relations), strict=True)]

    def _draw(
        self, sampler: _native.Sampler, seeds: Tensor, times: Tensor | None, fanouts: Any
    ) -> Drawn:
        key, threads = int(torch.randint(2**62, ())), torch.get_num_threads()
        node_ends, edge_ends, *lists = sampler.draw(
            stream_of(self._device), seeds, times, self.disjoint, fanouts, key, threads
        )
        tensors: Any = (it if it is None else from_dlpack(it).long() for it in lists)
        return Drawn(node_ends, edge_ends, *tensors)

    def _seeds(
        self, seed: dict[str, Tensor], seed_time: dict[str, Tensor] | None
    ) -> tuple[Tensor, Tensor | None]:
        for kind, ids in seed.items():
            if len(ids) > 0 and (ids.min() < 0 or ids.max() >= self._counts[kind]):
                raise InputError(f"a seed is no node; give ids from 0 to {self._counts[kind] - 1}")
        seeds = torch.cat([ids.cpu() + self._start_of(kind) for kind, ids in seed.items()]).int()
        if "times" not in self._edges:
            return seeds, None
        if seed_time is not None:
            return seeds, torch.cat([whole_times(seed_time[kind]) for kind in seed])
        if self._node_times is None or (self._node_times[seeds] == ALWAYS).any():
            raise InputError("the seeds have no times of their own; give input_time")
        return seeds, self._node_times[seeds]

    def _sample(self, seed: Any, seed_time: Any = None, **_: Any) -> Any:
        if not self.is_hetero:
            seed, seed_time = {NODES: seed}, None if seed_time is None else {NODES: seed_time}
        drawn = self._draw(self._samplers[0], *self._seeds(seed, seed_time), self._fanouts())
        is_induced = self.subgraph_type == SubgraphType.induced
        if is_induced:
            around = self._draw(self._samplers[1], drawn.nodes.cpu().int(), None, [[-1]])
            kept = around.sources < len(drawn.nodes)
            drawn = Drawn(*drawn[:4], *(of_edges[kept] for of_edges in around[4:]))
        parts = self._by_type(drawn) if self.is_hetero else self._of_one_type(drawn)
        if not self.disjoint:
            del parts["batch"]
        if is_induced:
            del parts["num_sampled_edges"]
        return (HeteroSamplerOutput if self.is_hetero else SamplerOutput)(**parts)

    def _of_one_type(self, drawn: Drawn) -> dict[str, Any]:
        return {
            "node": drawn.nodes,
            "batch": drawn.roots,
            "num_sampled_nodes": [b - a for a, b in pairwise([0, *drawn.node_ends])],
            "row": drawn.sources,
            "col": drawn.targets,
            "edge": drawn.entries,
            "num_sampled_edges": [b - a for a, b in pairwise(drawn.edge_ends)],
        }

    def _by_type(self, drawn: Drawn) -> dict[str, Any]:
        """The fields of PyG's output, each for every type of node or of edge."""
        ends, _, nodes, roots, sources, targets, entries, relations = drawn
        names = "node", "batch", "num_sampled_nodes", "row", "col", "edge", "num_sampled_edges"
        parts: dict[str, dict[Any, Any]] = {name: {} for name in names}
        places, starts = torch.arange(len(nodes), device=nodes.device), self._starts.to(nodes)
        hops = torch.bucketize(places, nodes.new_tensor(ends), right=True)
        kinds, rows = torch.bucketize(nodes, starts[1:], right=True), torch.empty_like(nodes)
        for number, kind in enumerate(self._counts):
            own = (kinds == number).nonzero()[:, 0]
            rows[own] = places[: len(own)]
            parts["node"][kind] = nodes[own] - starts[number]
            parts["batch"][kind] = roots[own] if self.disjoint else None
            parts["num_sampled_nodes"][kind] = hops[own].bincount(minlength=len(ends)).tolist()
        for number, relation in enumerate(self._relations):
            own = (relations == number).nonzero()[:, 0]
            parts["row"][relation], parts["col"][relation] = rows[sources[own]], rows[targets[own]]
            parts["edge"][relation] = self._places[entries[own]]
            parts["num_sampled_edges"][relation] = (
                hops[targets[own]].bincount(minlength=len(ends) - 1).tolist()
            )
        return parts


def on_device(order: Any, device: torch.device) -> Any:
    """PyG's order of the edges, or of each relation's. It is None where they came sorted."""
    if isinstance(order, dict):
        return {relation: on_device(own, device) for relation, own in order.items()}
    return order if order is None else order.to(device)


def device_of_edges(data: Any) -> torch.device:
    lists = (store.get("edge_index", store.get("adj_t")) for store in data.edge_stores)
    return next((edges.device for edges in lists if isinstance(edges, Tensor)), torch.device("cpu"))


def require_known_nodes(data: Any) -> None:
    for store in data.edge_stores:
        edges = store.get("edge_index")
        for ids, count in () if edges is None else zip(edges, store.size(), strict=True):
            if len(ids) > 0 and (ids.min() < 0 or ids.max() >= count):
                raise NodeIdError(f"an edge ends at no node; give ids from 0 to {count - 1}")


def whole_times(times: Tensor) -> Tensor:
    if times.is_floating_point():
        raise InputError("the times are floats; give whole numbers, as PyG takes them")
    return times.cpu().long()
