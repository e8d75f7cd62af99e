"""One use of a graph by a layer: its sizes, its plan, and computing what was recorded."""

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from vicinal.torch import _message_ops, _plan_ops, _sum_ops
from vicinal.torch._function import ROWS
from vicinal.torch._lazy import tiles
from vicinal.torch._lazy.node import REDUCTIONS, Node, listed, version_of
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

    def lasting(self, node: Node) -> Tensor:
        """Its tensor, for a backward pass. Values on edges are too large to copy."""
        is_safe = node.is_private or node.form.rows not in ("sources", "targets")
        return (
            node.tensor()
            if is_safe or not torch.is_grad_enabled()
            else self.scope.private(node.tensor())
        )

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
        missing = [*dict.fromkeys(root for root in roots if root.value is None)]
        if missing:
            ops, places, nodes = listed(missing)
            # What is stored on the way may take a gradient, though no root does.
            with torch.set_grad_enabled(any(op.form.needs_grad for op in ops)):
                self._compute(schedule_of(ops, places, self.is_distributed), missing, nodes)
        return [root.tensor() for root in roots]

    def _compute(self, schedule: Schedule, roots: list[Node], nodes: list[Node]) -> None:
        if self._computed_first(schedule, roots, nodes):
            self.values(roots)
            return
        values = {
            place: self.lasting(nodes[place])
            if place in schedule.read_later
            else nodes[place].tensor()
            for place in schedule.given
        }
        schedule.run(self, values)
        self.saved_row_bytes -= schedule.edge_bytes
        for place in schedule.made:
            nodes[place].hold(values[place])
        for root, place in zip(roots, schedule.roots, strict=True):
            root.hold(values[place] if root is nodes[place] else values[place].clone())

    def _computed_first(self, schedule: Schedule, roots: list[Node], nodes: list[Node]) -> bool:
        """Whether some of the nodes needed a way of their own, and now have their values."""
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
        self._version = version_of(self._ends)
        if self._local is not None:
            counts["sources"] = counts["targets"] = self._local.share.num_nodes

    def index(self, rows: str) -> Tensor:
        if rows == "both":
            return self.edge_index
        row = self._ends[int((rows == "targets") != self.flipped)]
        if self._local is None or rows == "targets":
            return row
        return LocalSources.of(row, self._local.share)

    def is_of(self, edge_index: Tensor, flipped: bool) -> bool:
        is_unchanged = version_of(self._ends) == self._version
        return edge_index is self.edge_index and flipped == self.flipped and is_unchanged

    def end_viewed_by(self, index: Tensor) -> str | None:
        """Of a view of one row of the edge_index, in any broadcast."""
        base = self._ends if self._ends._base is None else self._ends._base
        if (
            index._base is not base
            or index.dim() == 0
            or not self.is_of(self.edge_index, self.flipped)
        ):
            return None
        rest = zip(index.shape[1:], index.stride()[1:], strict=True)
        fits = is_same(index.size(0), self.counts["edges"]) and all(
            n == 1 or not step for n, step in rest
        )
        for end in ("sources", "targets") if fits and self._local is None else ():
            row = self.index(end)
            if is_same(row.storage_offset(), index.storage_offset()) and is_same(
                row.stride(0), index.stride(0)
            ):
                return end
        return None

    def count_of(self, rows: str | int) -> Any:
        """An end that no tensor has been at so far is not read, and the other takes its place."""
        return self.counts.get(str(rows), self.counts.get("sources", self.counts.get("targets", 1)))

    def plan(self) -> Any:
        if self._local is not None:
            return self._local.plan()
        known = tuple(end for end in ("sources", "targets") if end in self.counts)
        if known not in self._plans:
            sizes, ends = (self.count_of("sources"), self.count_of("targets")), self._ends
            if len(known) < 2:
                ends = self.index(known[0]).repeat(2, 1) if known else torch.zeros_like(ends)
            if is_traced(ends):
                self._plans[known] = _plan_ops.kept_plan(ends, *sizes, self.flipped)
            else:
                self._plans[known] = unweighted_plan(ends, -1, *sizes, self.flipped, Weighing())
        return self._plans[known]

    def _computed_first(self, schedule: Schedule, roots: list[Node], nodes: list[Node]) -> bool:
        if version_of(self._ends) != self._version:
            self.scope.start_over("it changes its edge_index in place")
        masks = [node for node in nodes if node.form.op == "mask" and node.value is None]
        # A mask draws by both ends, so it is kept if a later plan may have others.
        if len(self.counts) < len(ROWS) and masks and masks != roots:
            self.values(masks)
            return True
        return schedule.edge_bytes > 0 and self._computed_in_tiles(schedule, roots, nodes)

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
        return self.lasting(node)

    def _tiles(self, most: int) -> list[tiles.Tile]:
        topology = plan_of(self.plan()).topology
        if most not in topology.tiles:
            halo = 0 if self._local is None else self._local.share.halo_rows
            ends = self._ends.flip(0) if self.flipped else self._ends
            ends = ends if "sources" in self.counts else ends[1].expand(2, -1)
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
