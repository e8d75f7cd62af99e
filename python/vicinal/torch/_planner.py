"""Finds the plan for a graph, or makes it. Plans live as long as the graph's tensor or Graph."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from vicinal.graph import Graph, by_key
from vicinal.torch._halo import Halo
from vicinal.torch._plan import Plan, Request
from vicinal.torch._runtime import is_capturing
from vicinal.torch._stamp import ByTensor, Stamp
from vicinal.torch._structure import Structure, refuse_in_capture


class Planner:
    """The plans of one list of edges, which it does not hold."""

    def __init__(self, halo: Halo | None = None) -> None:
        self._halo = halo
        self._structures: dict[tuple[object, ...], list[Structure]] = {}
        self._unweighted: dict[Request, Plan] = {}
        self._weighted: ByTensor[tuple[Stamp, dict[Request, Plan]]] = ByTensor()

    def plan(
        self,
        ends: Tensor,
        weights: Tensor | None,
        request: Request,
        lasting: bool,
        compiled: bool,
        stored: bool = False,
    ) -> Plan:
        structures = self._structures_for(ends, request)
        for structure in structures:
            if not structure.is_final:
                structure.note_use(lasting)
        capturing = is_capturing(structures[0].device)
        if weights is None:
            plans = self._unweighted
        elif capturing or not (stored or self._may_keep(weights, request)):
            plans = {}  # weights may change between replays, so a capture does their work anew
        else:
            plans = self._plans_with(weights, compiled and not stored)
        if (plan := plans.get(request)) is None:
            plan = Plan(request, structures, ends, weights, self._halo)
            if not capturing:
                plans[request] = plan
        if capturing:
            captured.add(plan)
        return plan

    def _may_keep(self, weights: Tensor, request: Request) -> bool:
        """A fused optimiser changes weights without counting. Ranks normalise together, so none may
        skip that because its own weights are the same."""
        return not (weights.requires_grad or (self._halo and request.weighing.normalizes))

    def _plans_with(self, weights: Tensor, compiled: bool) -> dict[Request, Plan]:
        known = self._weighted.get(weights)
        if known is None or not known[0].fits([weights], compiled):
            known = self._weighted.put(weights, (Stamp([weights], compiled), {}))
        return known[1]

    def _structures_for(self, ends: Tensor, request: Request) -> list[Structure]:
        key = request[:4], request.weighing.loops != "keep"
        if key not in self._structures:
            sources, targets, ends = request.sources, request.targets, request.oriented(ends)
            structures = []
            if self._halo and request.exchanges:
                remote, ends = ends.tensor_split([self._halo.remote_edges], dim=1)
                remote = torch.stack([remote[0] - targets, remote[1]])
                structures.append(Structure(remote, self._halo.rows, targets, False))
            self._structures[key] = [*structures, Structure(ends, sources, targets, key[1])]
        return self._structures[key]


# A replay reads a plan's memory, and nothing tells us when the last one is over.
captured: set[Plan] = set()
planners: ByTensor[tuple[Stamp, Planner]] = ByTensor()
halos: WeakKeyDictionary[Graph, Halo] = WeakKeyDictionary()


def planner_of(ends: Tensor, compiled: bool) -> Planner:
    known = planners.get(ends)
    if known is None or not known[0].fits([ends], compiled):
        refuse_in_capture(ends.device)
        known = planners.put(ends, (Stamp([ends], compiled), Planner()))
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


def graph_on(key: int, device: torch.device) -> PlacedGraph:
    graph = by_key[key]
    if device not in graph._plans:
        graph._plans[device] = PlacedGraph(graph, device)
    found: PlacedGraph = graph._plans[device]
    return found


def find_plan(
    edges: Tensor,
    key: int,
    weights: Tensor | None,
    stored_weights: bool,
    request: Request,
    lasting: bool,
    compiled: bool,
) -> Plan:
    """Of an edge_index; or of the Graph with `key`, on the device of `edges`, if that is not -1."""
    if key < 0:
        return planner_of(edges, compiled).plan(edges, weights, request, lasting, compiled)
    graph = graph_on(key, edges.device)
    weights = graph.weights if stored_weights else weights
    return graph.planner.plan(graph.ends, weights, request, True, compiled, stored_weights)
