"""Finds the plan for a graph, or makes it. Plans live as long as the graph's tensor or Graph."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from torch import Tensor

from vicinal.graph import Graph, by_key
from vicinal.torch._contents import ByContents, Reading, captured
from vicinal.torch._halo import Halo
from vicinal.torch._norm import Weighing
from vicinal.torch._plan import Guess, Plan, Request, oriented
from vicinal.torch._runtime import is_capturing, refuse_in_capture
from vicinal.torch._sparse import pattern_of
from vicinal.torch._tape import taping
from vicinal.torch._topology import Topology


class Weights(NamedTuple):
    values: Tensor | None
    can_change: bool = False
    reading: Reading | None = None  # if they can, and a plan with them may be kept


NO_WEIGHTS = Weights(None)


class Planner:
    """The plans of one list of edges, which it does not hold."""

    def __init__(self, is_of_graph: bool = False, halo: Halo | None = None) -> None:
        self._is_of_graph, self.halo = is_of_graph, halo
        self._topologies: dict[tuple[object, ...], Topology] = {}
        self.asked: set[tuple[bool, bool]] = set()  # whether flipped, and with new loops
        self._unweighted: dict[Request, Plan] = {}
        self._with_own_weights: dict[Request, Plan] = {}
        self._weighted: ByContents[dict[Request, Plan]] = ByContents()

    def plan(self, edges: Tensor, weights: Weights, request: Request, lasting: bool) -> Plan:
        renews_loops = request.weighing.loops != "keep"
        self.asked.add((request.flipped, renews_loops))
        topology = self.topology(edges, request[:3], renews_loops)
        if not topology.is_final:
            topology.note_use(lasting, self._is_of_graph)
        reading = weights.reading
        plans = self._constant(weights) if reading is None else self._weighted.get(reading, dict)
        capturing = is_capturing(topology.device)
        if (plan := plans.get(request)) is None:
            plan = Plan(request, topology, edges, weights.values)
            if not capturing:
                plans[request] = plan
        if capturing:
            captured[id(plan)] = plan
        return plan

    def likely(self, weights: Weights, request: Request) -> Plan | None:
        reading = weights.reading
        plans = self._constant(weights) if reading is None else self._weighted.likely(reading)
        return None if plans is None else plans.get(request)

    def _constant(self, weights: Weights) -> dict[Request, Plan]:
        if weights.can_change:
            return {}
        return self._unweighted if weights.values is None else self._with_own_weights

    def topology(self, edges: Tensor, form: tuple[int, int, bool], renews_loops: bool) -> Topology:
        """`form` is the sources, the targets, and whether the edges are flipped."""
        key = form, renews_loops
        if key not in self._topologies:
            ends = oriented(edges, form[2])
            self._topologies[key] = Topology(ends, *form[:2], renews_loops, self.halo)
        return self._topologies[key]


class Keeper:
    """Holds the planners of lists that a layer makes anew in each call, as by adding self loops.
    They stay while they have no more edges than three times the layer's graph."""

    def __init__(self) -> None:
        self._planners: OrderedDict[Hashable, tuple[Planner, int]] = OrderedDict()
        self._edges = 0

    def get(self, key: Hashable) -> Planner | None:
        return self._planners[key][0] if key in self._planners else None

    def keep(self, key: Hashable, planner: Planner, edges: int, graph_edges: int = 0) -> None:
        edges += 64  # or there could be any number of empty lists
        self._edges += edges - self._planners.pop(key, (None, 0))[1]
        self._planners[key] = planner, edges
        while self._edges > 3 * max(edges, graph_edges) + 2**16:
            self._edges -= self._planners.popitem(last=False)[1][1]


class Keeping(threading.local):
    """Of the fused layer that is running: its keeper, and the edges that it was given."""

    keeper: Keeper | None = None
    given: tuple[Tensor, ...] = ()
    reading: Reading | None = None  # of those edges, begun ahead of a replay


keeping = Keeping()
by_contents: WeakValueDictionary[Hashable, Planner] = WeakValueDictionary()
planners: ByContents[Planner] = ByContents()
halos: WeakKeyDictionary[Graph, Halo] = WeakKeyDictionary()


@contextmanager
def reading_ahead(edges: Tensor | None) -> Iterator[None]:
    """The host waits for the edges' hash, so that goes before a layer's products. Nothing within
    may write to them."""
    keeping.reading = None if edges is None else Reading(edges, pattern_of(edges))
    try:
        yield
    finally:
        keeping.reading = None


class PlacedGraph:
    """A Graph on one device."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        refuse_in_capture(device)
        index, weights = graph._list
        with torch.inference_mode(False):
            self.ends = torch.from_numpy(index).to(device)
            self.weights = None if weights is None else torch.from_numpy(weights).to(device)
        self.planner = Planner(True, halos.get(graph))


def graph_on(key: int, device: torch.device) -> PlacedGraph:
    graph = by_key[key]
    if device not in graph._plans:
        graph._plans[device] = PlacedGraph(graph, device)
    found: PlacedGraph = graph._plans[device]
    return found


class Lookup:
    """Finds one call's plans, and reads its edges once. They are an edge_index or a merged sparse
    matrix; or the Graph with `key`, on the device of `edges`, if that is not -1."""

    def __init__(self, edges: Tensor, key: int, keeper: Keeper | None = None) -> None:
        self._keeper = keeper
        self._planner: Planner | None = None
        self._own_weights: Tensor | None = None
        if key < 0:
            ahead = keeping.reading
            self._edges = edges
            self._reading = (
                ahead if ahead and ahead.tensor is edges else Reading(edges, pattern_of(edges))
            )
        else:
            graph = graph_on(key, edges.device)
            self._edges, self._own_weights, self._planner = graph.ends, graph.weights, graph.planner

    def plan(self, request: Request, weights: Tensor | None, stored: bool, lasting: bool) -> Plan:
        return self._checked(request, self._read(weights, stored), lasting)

    def guess(self, request: Request, weights: Tensor | None, stored: bool) -> Plan | Guess:
        """Does not wait for a GPU if these tensors had such a plan before."""
        given = self._read(weights, stored)
        planner = self._planner or planners.likely(self._reading)
        reading = self._reading if self._planner is None else given.reading
        # An op on a share runs on all ranks, so one of them cannot run it again.
        if planner and not planner.halo and reading and reading.is_under_way:
            likely = planner.likely(given, request)
            if likely is not None:
                return Guess(likely, lambda: self._checked(request, given, False))
        return self._checked(request, given, False)

    def _checked(self, request: Request, weights: Weights, lasting: bool) -> Plan:
        if self._planner is None:
            self._planner = planners.get(self._reading, self._planner_by_contents)
        return self._planner.plan(self._edges, weights, request, lasting)

    def _planner_by_contents(self) -> Planner:
        keeper, given, edges = self._keeper or keeping.keeper, keeping.given, self._edges
        if keeper is None or any(edges is it for it in given):
            return Planner()
        parts = pattern_of(edges)
        key = edges.device, edges.layout, edges.shape, parts[0].dtype, parts[0].stride()
        key += tuple(self._reading.fingerprints())  # type: ignore[assignment]
        planner = by_contents.setdefault(key, Planner())
        graph_edges = sum(pattern_of(it)[-1].size(-1) for it in given)
        keeper.keep(key, planner, parts[-1].size(-1), graph_edges)
        return planner

    def _read(self, weights: Tensor | None, stored: bool) -> Weights:
        """A capture plans anew, so that replays follow the weights. So do ranks, since they plan
        together, and one's weights may have changed alone."""
        if stored or weights is None:
            return Weights(self._own_weights) if stored else NO_WEIGHTS
        is_share = self._planner is not None and self._planner.halo is not None
        if is_capturing(weights.device) or is_share:
            return Weights(weights, True)
        # A matrix's values are a new tensor in each call.
        owner = weights if self._edges.layout == torch.strided else self._edges
        return Weights(weights, True, Reading(owner, [weights]))


def unweighted_plan(
    edges: Tensor, key: int, sources: int, targets: int, flipped: bool, weighing: Weighing
) -> Plan | Guess:
    if taping.tape is not None:
        if key < 0:
            taping.tape.note_edges(edges)
        return taping.tape.lookup(unweighted_plan, edges, key, sources, targets, flipped, weighing)
    return Lookup(edges, key).guess(Request(sources, targets, flipped, weighing), None, False)
