"""Finds the plan for a graph, or makes it. Plans live as long as the graph's tensor or Graph."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from vicinal.graph import Graph, by_key
from vicinal.torch._halo import Halo
from vicinal.torch._plan import Plan, Request
from vicinal.torch._runtime import is_capturing
from vicinal.torch._stamp import Stamp, whole
from vicinal.torch._structure import Structure, refuse_in_capture

# A replay reads a plan's memory, and nothing tells us when the last one is over.
captured: set[Plan] = set()
by_tensor = WeakIdKeyDictionary()
by_matrix = WeakIdKeyDictionary()
halos: WeakKeyDictionary[Graph, Halo] = WeakKeyDictionary()


class Planner:
    """The plans of one list of edges, which it does not hold."""

    def __init__(self, halo: Halo | None = None) -> None:
        self._halo = halo
        self._structures: dict[tuple[object, ...], list[Structure]] = {}
        self._unweighted: dict[Request, Plan] = {}
        self._weighted = WeakIdKeyDictionary()

    def plan(
        self, ends: Tensor, weights: Tensor | None, request: Request, lasting: bool, compiled: bool
    ) -> Plan:
        structures = self._structures_for(ends, request)
        for structure in structures:
            structure.note_use(lasting)
        capturing = is_capturing(ends.device)
        if weights is None:
            plans = self._unweighted
        else:
            # Weights may change between replays, so a capture does their work anew.
            plans = {} if capturing else self._plans_with(weights, compiled)
        if (plan := plans.get(request)) is None:
            with torch.no_grad():
                plan = Plan(request, structures, oriented(ends, request), weights, self._halo)
            if not capturing:
                plans[request] = plan
        if capturing:
            captured.add(plan)
        return plan

    def _plans_with(self, weights: Tensor, compiled: bool) -> dict[Request, Plan]:
        known: tuple[Stamp, dict[Request, Plan]] | None = self._weighted.get(weights)
        if known is None or not known[0].fits([weights], compiled):
            known = self._weighted[weights] = Stamp([weights], compiled), {}
        return known[1]

    def _structures_for(self, ends: Tensor, request: Request) -> list[Structure]:
        sources, targets, renews = request.sources, request.targets, request.loops != "keep"
        key = sources, targets, request.flipped, renews, request.exchanges
        if key not in self._structures:
            ends = oriented(ends, request)
            structures = []
            if self._halo and request.exchanges:
                remote, ends = ends.tensor_split([self._halo.remote_edges], dim=1)
                remote = torch.stack([remote[0] - targets, remote[1]])
                structures.append(Structure(remote, self._halo.rows, targets, False))
            self._structures[key] = [*structures, Structure(ends, sources, targets, renews)]
        return self._structures[key]


def oriented(ends: Tensor, request: Request) -> Tensor:
    return whole(ends.flip(0) if request.flipped else ends)


def planner_of(ends: Tensor, compiled: bool) -> Planner:
    known: tuple[Stamp, Planner] | None = by_tensor.get(ends)
    if known is None or not known[0].fits([ends], compiled):
        refuse_in_capture(ends.device)
        known = by_tensor[ends] = Stamp([ends], compiled), Planner()
    return known[1]


class PlacedGraph:
    """A Graph on one device."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        refuse_in_capture(device)
        index, weights = graph._list
        with torch.inference_mode(False):
            self.ends = torch.from_numpy(index).to(device)
            self.weights = None if weights is None else torch.from_numpy(weights).to(device)
        self.planner = Planner(halos.get(graph))


def placed(key: int, device: torch.device) -> PlacedGraph:
    graph = by_key[key]
    if device not in graph._plans:
        graph._plans[device] = PlacedGraph(graph, device)
    found: PlacedGraph = graph._plans[device]
    return found


def edges_of_matrix(adj_t: Tensor) -> tuple[Tensor, Tensor]:
    """The edge_index and weights of a sparse matrix whose rows are targets. While it stays the same
    they are the same two tensors, and so keep their plans."""
    if adj_t.dim() != 2 or adj_t.dense_dim() != 0:
        raise TypeError(f"a sparse adj_t must be a matrix of numbers, not {list(adj_t.shape)}")
    if adj_t.layout == torch.sparse_csr:
        pattern = [adj_t.crow_indices(), adj_t.col_indices()]
    elif adj_t.layout == torch.sparse_csc:
        pattern = [adj_t.ccol_indices(), adj_t.row_indices()]
    elif adj_t.layout == torch.sparse_coo:
        adj_t = adj_t.coalesce()
        pattern = [adj_t.indices()]
    else:
        raise TypeError(f"a sparse adj_t must be COO, CSR or CSC, not {adj_t.layout}")
    values = adj_t.values()
    known: tuple[Stamp, Tensor, Tensor] | None = by_matrix.get(adj_t)
    if known is None or not known[0].fits([*pattern, values.detach()], compiled=False):
        refuse_in_capture(adj_t.device)
        stamp = Stamp([*pattern, values.detach()], compiled=False)
        known = by_matrix[adj_t] = stamp, listed(adj_t.layout, pattern), values.detach()
    return known[1], values if values.requires_grad else known[2]


def listed(layout: torch.layout, pattern: list[Tensor]) -> Tensor:
    if layout == torch.sparse_coo:
        return pattern[0].flip(0)
    offsets, indices = pattern
    entries = torch.arange(len(indices), dtype=offsets.dtype, device=offsets.device)
    major = torch.searchsorted(offsets[1:].contiguous(), entries, right=True, out_int32=True)
    minor = indices.clamp(-1, 2**31 - 1).int()
    return torch.stack([minor, major] if layout == torch.sparse_csr else [major, minor])
