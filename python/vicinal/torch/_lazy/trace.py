"""One use of a graph by a layer: its sizes, its plan, and computing what was recorded."""

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from vicinal.torch import _message_ops, _plan_ops, _sum_ops
from vicinal.torch._function import ROWS
from vicinal.torch._lazy import tiles
from vicinal.torch._lazy.node import REDUCTIONS, Node, listed
from vicinal.torch._lazy.schedule import Schedule, schedule_of
from vicinal.torch._lazy.scope import Scope
from vicinal.torch._library import is_traced
from vicinal.torch._local_edges import LocalEdges, LocalSources
from vicinal.torch._norm import Weighing
from vicinal.torch._plan import plan_of
from vicinal.torch._planner import unweighted_plan


def is_same(a: Any, b: Any) -> bool:
    """Of two sizes, which torch.compile may not know yet."""
    same = a == b
    return same if type(same) is bool else bool(guard_or_false(same))


class Trace:
    """Of a graph whose plan is at hand. Its counts of rows are by their names."""

    def __init__(
        self, scope: Scope, like: Tensor, counts: dict[str, Any], plan: Any, is_distributed: bool
    ) -> None:
        self.scope, self.device, self.counts = scope, like.device, counts
        self.is_distributed, self.flipped = is_distributed, False
        self._like, self._plan = like, plan
        self._seed: Tensor | None = None
        self._masks = 0
        self.saved_row_bytes = 0  # of what PyG would store for an edge
        scope.traces.append(self)

    def takes(self, rows: str, count: Any) -> bool:
        """The first tensor at an end says how many nodes are there."""
        return is_same(self.counts.setdefault(rows, count), count)

    def count_of(self, rows: str | int) -> Any:
        return self.counts[str(rows)]

    def plan(self) -> Any:
        return self._plan

    def index(self, rows: str) -> Tensor:
        """The real edge_index, or its row for one end."""
        raise NotImplementedError("the layer's edges are not at hand")

    def private(self, tensor: Tensor) -> Tensor:
        is_on_edges = tensor.dim() > 0 and is_same(tensor.size(0), self.counts["edges"])
        return tensor if is_on_edges else self.scope.private(tensor)

    def next_mask(self) -> int:
        if self._seed is None:
            self._seed = torch.randint(1 << 62, (1,), device=self.device)
        self._masks += 1
        return self._masks

    def in_degrees(self) -> Tensor:
        return _sum_ops.in_degrees(self._like, self.plan(), self.count_of("targets"))

    def run(self, text: str, inputs: list[Tensor]) -> list[Tensor]:
        sizes = [self.count_of(rows) for rows in ROWS]
        return _message_ops.run(self.plan(), text, sizes, inputs, self._seed)

    def values(self, roots: list[Node]) -> list[Tensor]:
        """Each node keeps its tensor, so it is computed once."""
        missing = [root for root in roots if root.value is None]
        if missing:
            with torch.set_grad_enabled(any(root.form.needs_grad for root in missing)):
                self._compute(missing)
        return [root.tensor() for root in roots]

    def _compute(self, roots: list[Node]) -> None:
        ops, places, nodes = listed(roots)
        schedule = schedule_of(ops, places, self.is_distributed)
        if schedule.edge_bytes > 0 and self._computed_in_tiles(schedule, roots, nodes):
            self.values(roots)
            return
        values = {place: nodes[place].tensor() for place in schedule.given}
        schedule.run(self, values)
        self.saved_row_bytes -= schedule.edge_bytes
        for place in schedule.made:
            nodes[place].hold(values[place])
        for root, place in zip(roots, places, strict=True):
            root.hold(values[place])

    def _computed_in_tiles(self, schedule: Schedule, roots: list[Node], nodes: list[Node]) -> bool:
        return False


class ListTrace(Trace):
    """Of an edge_index, whose numbers of nodes show only as the layer runs."""

    def __init__(self, scope: Scope, edge_index: Tensor, flipped: bool) -> None:
        self._local = edge_index if isinstance(edge_index, LocalEdges) else None
        self._ends = edge_index if self._local is None else self._local.plain()
        counts = {"edges": self._ends.size(1)}
        super().__init__(scope, self._ends, counts, None, self._local is not None)
        self.edge_index, self.flipped = edge_index, flipped
        self._plans: dict[tuple[Any, ...], Any] = {}
        self._inferred: dict[str, Any] = {}
        if self._local is not None:
            counts["sources"] = counts["targets"] = self._local.share.num_nodes

    def index(self, rows: str) -> Tensor:
        if rows == "both":
            return self.edge_index
        row = self._ends[int((rows == "targets") != self.flipped)]
        if self._local is None or rows == "targets":
            return row
        return LocalSources.of(row, self._local.share)

    def count_of(self, rows: str | int) -> Any:
        """An end without a tensor so far has as many nodes as the other, or as its ids need."""
        name = str(rows)
        if name not in self.counts and name not in self._inferred:
            other = self.counts.get("sources" if name == "targets" else "targets", 0)
            is_known = is_traced(self._ends) or self.counts["edges"] == 0
            self._inferred[name] = (
                other if is_known else max(other, int(self.index(name).max()) + 1)
            )
        return self.counts[name] if name in self.counts else self._inferred[name]

    def plan(self) -> Any:
        if self._local is not None:
            return self._local.plan()
        sizes = self.count_of("sources"), self.count_of("targets")
        if is_traced(self._ends):
            key: tuple[Any, ...] = tuple(map(str, sizes))
            if key not in self._plans:
                self._plans[key] = _plan_ops.kept_plan(self._ends, *sizes, self.flipped)
            return self._plans[key]
        if sizes not in self._plans:
            self._plans[sizes] = unweighted_plan(self._ends, -1, *sizes, self.flipped, Weighing())
        return self._plans[sizes]

    def _computed_in_tiles(self, schedule: Schedule, roots: list[Node], nodes: list[Node]) -> bool:
        """Of the last reductions before the roots, if what they store calls for that."""
        if is_traced(self._ends) or any(root.form.rows == "edges" for root in roots):
            return False
        edges = self.counts["edges"] if self._local is None else self._local.most_edges()
        most = tiles.tile_edges(schedule, edges, self.device)
        reductions = last_reductions(roots)
        if most is None or any(it.form.op == "sum_at_source" for it in nodes):
            return False
        if self._local is not None:  # whose tiles number the halo in their own way
            self.values([node for node in nodes if node.form.op == "mask"])
        ops, places, nodes = listed(reductions)
        schedule = schedule_of(ops, places, False)
        values = {place: self._tile_input(nodes[place]) for place in schedule.given}
        tiles.run_in_tiles(schedule, self._tiles(most), self._seed, values)
        self.saved_row_bytes -= schedule.edge_bytes * most // max(edges, 1)
        for node, place in zip(reductions, places, strict=True):
            node.hold(values[place])
        return True

    def _tile_input(self, node: Node) -> Tensor:
        if self._local is not None and node.form.rows == "sources":
            return self._local.share._with_halo(node.tensor())
        return self.private(node.tensor())

    def _tiles(self, most: int) -> list[tiles.Tile]:
        topology = plan_of(self.plan()).topology
        if most not in topology.tiles:
            halo = 0 if self._local is None else self._local.share.halo_rows
            ends = self._ends.flip(0) if self.flipped else self._ends
            topology.tiles[most] = tiles.tiles_of(
                ends, topology.sources + halo, topology.targets, most
            )
        return topology.tiles[most]


def last_reductions(nodes: list[Node]) -> list[Node]:
    found: list[Node] = []
    for node in nodes:
        if node.value is None:
            is_one = node.form.op in REDUCTIONS
            found += [node] if is_one else last_reductions(list(node.arguments))
    return list(dict.fromkeys(found))
