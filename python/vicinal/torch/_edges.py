"""A graph in any of its forms, checked against the features. torch.compile traces all of this."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.torch import _fixed_functions, _norm, _plan_ops, _sum_ops
from vicinal.torch._lazy.node import FLOATS
from vicinal.torch._library import is_traced
from vicinal.torch._norm import Weighing
from vicinal.torch._plan import Request
from vicinal.torch._planner import Lookup, unweighted_plan
from vicinal.torch._segments import segment_reduce
from vicinal.torch._sparse import as_torch_matrix, ends_of, is_sparse_tensor, merged
from vicinal.torch._tape import taping
from vicinal.torch.distributed import Share

INTEGERS = torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8
EXTREMES = "max", "min"
UNWEIGHED = Weighing()

Adjacency = Tensor | Graph | Share


def require_floats(x: Any, name: str, like: Tensor | None = None) -> None:
    if not isinstance(x, Tensor) or x.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor, not {getattr(x, 'layout', type(x))}")
    if x.dtype not in FLOATS:
        raise TypeError(f"{name} is {x.dtype}; convert it to float32, or to a 16-bit float")
    if x.dim() == 0:
        raise InputError(f"{name} is a single number, but must have rows")
    if like is not None and x.device != like.device:
        raise InputError(f"{name} is on {x.device}, but the features are on {like.device}")


def autocast(x: Tensor) -> Tensor:
    kind = "cuda" if x.is_cuda else "cpu"
    return x.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else x


class Propagation(NamedTuple):
    """One step along the edges. Call it with a row for each source, in the second last axis."""

    plan: Any  # a Plan, a Guess or a token
    factors: Tensor | None  # on each edge, unless the plan holds them
    reduce: str
    sources: int
    targets: int
    is_distributed: bool

    @property
    def is_linear(self) -> bool:
        return self.reduce not in EXTREMES

    def __call__(
        self, x: Tensor, bias: Tensor | None = None, extra: Tensor | None = None
    ) -> Tensor:
        """With `extra`, a linear step adds 1 + extra times each node's own row."""
        if x.size(-2) != self.sources:
            raise InputError(f"x has {x.size(-2)} rows, but the graph {self.sources} source nodes")
        x = autocast(x)
        if x.dim() > 2:
            rows = x.movedim(-2, 0)
            out = torch.unflatten(self(rows.flatten(1), None, extra), 1, rows.shape[1:])
            out = out.movedim(0, -2).contiguous()
            return out if bias is None else out + bias
        if self.is_linear:
            fused = bias if bias is not None and bias.dtype == x.dtype else None
            out = _sum_ops.edge_sum(x, self.plan, self.factors, extra, fused, self.targets, False)
            return out if fused is bias or bias is None else out + bias
        out = _fixed_functions.extreme(
            x, self.factors, self.plan, self.reduce, self.targets, self.is_distributed
        )
        return out if bias is None else out + bias


class Edges:
    """`like` is on the device that does the work. The numbers of sources and targets are None where
    the caller does not know them. If `flipped`, messages go from edge_index's second row."""

    def __init__(
        self,
        graph: Adjacency,
        like: Tensor,
        sources: int | None,
        targets: int | None,
        flipped: bool = False,
    ) -> None:
        self.like, self.flipped = like, flipped
        self.index: Tensor | None = None  # an edge_index, or a merged sparse matrix
        self.values: Tensor | None = None  # of a sparse matrix
        self.given, self.is_sparse_tensor = graph, is_sparse_tensor(graph)
        self.is_distributed = isinstance(graph, Share)
        graph = as_torch_matrix(graph) if self.is_sparse_tensor else graph
        self._lookup: Lookup | None = None
        self.key, self.has_stored_weights = -1, False
        size: tuple[int, int] | None = None
        if isinstance(graph, Tensor):
            if graph.device != like.device:
                raise InputError(
                    f"the graph is on {graph.device}, but the features are on {like.device}"
                )
            if graph.layout != torch.strided:
                size = graph.size(1), graph.size(0)
                graph, self.values = merged(graph)
                if self.is_sparse_tensor and self.given.has_value():  # type: ignore[union-attr]
                    self.values = self.given.storage.value()  # type: ignore[union-attr]
            elif graph.dtype not in INTEGERS:
                raise TypeError(f"edge_index must be of integers, not of {graph.dtype}")
            elif graph.dim() != 2 or graph.size(0) != 2:
                raise InputError(f"edge_index must be [2, edges], not {list(graph.shape)}")
            self.count = graph.size(1) if self.values is None else self.values.size(0)
            self.index = graph
            if hasattr(graph, "sparse_size") and hasattr(graph, "as_tensor"):  # PyG's EdgeIndex
                self.index, known = graph.as_tensor(), graph.sparse_size()[:: -1 if flipped else 1]
                sources = known[0] if sources is None else sources
                targets = known[1] if targets is None else targets
        elif isinstance(graph, (Graph, Share)):
            size = graph.num_nodes, graph.num_nodes
            graph = graph._local if isinstance(graph, Share) else graph
            self.key, self.count = graph._key, graph.num_edges
            self.has_stored_weights = graph._weighted
        else:
            raise TypeError(
                "a graph must be an edge_index, a sparse adj_t, a vicinal.Graph or a Share, "
                f"not {type(graph).__name__}"
            )
        if flipped and (self.values is not None or self.is_distributed):
            raise InputError("flow='target_to_source' needs an edge_index or a Graph")
        self.sources, self.targets = settled_size(size, sources, targets)

    def ends(self) -> Tensor:
        """Sources above targets, as int64."""
        index = self._stored()[0] if self.index is None else ends_of(self.index).long()
        return index.flip(0) if self.flipped else index

    def edge_index(self) -> Tensor:
        """As PyG's `propagate` takes it, whatever the flow."""
        if isinstance(self.given, Share):
            return self.given._edge_list(self.like.device)
        return self._stored()[0] if self.index is None else ends_of(self.index).long()

    def plan(
        self,
        weighing: Weighing = UNWEIGHED,
        weights: Tensor | None = None,
        *,
        stored_weights: bool = False,
        lasting: bool = False,
    ) -> Any:
        """For the ops: a Plan or a Guess, or a token where that may meet compiled code."""
        sizes = self.sources, self.targets, self.flipped
        edges = self.like if self.index is None else self.index
        if is_traced(self.like):
            if weights is not None and weights.requires_grad:
                weights = weights.detach()
            edges = edges.detach() if self.index is None else edges
            form: tuple[Any, ...] = *sizes, *weighing, lasting
            return _plan_ops.plan(edges, self.key, weights, stored_weights, *form)
        if taping.tape is not None and weights is None and not (stored_weights or lasting):
            return unweighted_plan(edges, self.key, *sizes, weighing)
        request = Request(*sizes, weighing)
        if self._lookup is None:
            self._lookup = Lookup(edges, self.key)
        if not lasting:
            return self._lookup.guess(request, weights, stored_weights)
        return self._lookup.plan(request, weights, stored_weights, lasting).token()

    def propagation(
        self,
        reduce: str,
        weights: Tensor | None = None,
        *,
        reads_stored_weights: bool = True,
        normalizes: bool = False,
        adds_loops: bool = False,
        fill: float = 1.0,
        lasting: bool = False,
        shows_factors: bool = False,
    ) -> Propagation:
        """Weights that take no gradient become part of the plan, unless `shows_factors`."""
        weights, stored = self._weights(weights, reads_stored_weights)
        loops = self._loops(adds_loops)
        weighing = Weighing(reduce, loops, normalizes, fill)
        sizes = self.sources, self.targets, self.is_distributed
        is_weighted = normalizes or stored or weights is not None
        is_learnt = weights is not None and weights.requires_grad and torch.is_grad_enabled()
        if shows_factors or is_learnt or (is_weighted and reduce in EXTREMES):
            if weights is None:
                ones = self.like.new_ones(self.count, dtype=torch.float32)
                weights = self._stored()[1] if stored else ones
            plan = self.plan(Weighing(loops=loops), lasting=lasting)
            factors = self._factors(plan, weighing, weights.float())
            return Propagation(plan, factors, reduce, *sizes)
        plan = self.plan(weighing, weights, stored_weights=stored, lasting=lasting)
        return Propagation(plan, None, reduce, *sizes)

    def listed(
        self,
        weights: Tensor | None = None,
        *,
        reads_stored_weights: bool = True,
        normalizes: bool = False,
        adds_loops: bool = False,
        fill: float = 1.0,
    ) -> tuple[Tensor, Tensor | None]:
        """The same in torch's own ops: the edge_index in PyG's order, and each edge's factor."""
        weights, stored = self._weights(weights, reads_stored_weights)
        ends, weights = self.edge_index(), self._stored()[1] if stored else weights
        if adds_loops:
            if weights is not None:
                weighing = Weighing(loops=self._loops(True), fill=fill)
                own = _norm.loop_weights(weighing, ends, weights, self.targets)
                weights = torch.cat([weights[ends[0] != ends[1]], own])
            ends = with_loops(ends, self.targets)
        if not normalizes:
            return ends, weights
        sources, targets = (ends[1], ends[0]) if self.flipped else (ends[0], ends[1])
        ones = self.like.new_ones(
            targets.size(0), dtype=torch.promote_types(self.like.dtype, torch.float32)
        )
        factors = _norm.factors_of(
            Weighing(normalizes=True),
            ends,
            weights,
            (self.sources, self.targets),
            lambda it: segment_reduce(
                ones if it is None else it * ones, targets, self.targets, "sum"
            ),
            _norm.inverse_roots,
            lambda a, b: (a.index_select(0, sources) * b.index_select(0, targets)).squeeze(1),
        )
        return ends, None if factors is None else factors.to(self.like.dtype)

    def _loops(self, adds_them: bool) -> str:
        if not adds_them:
            return "keep"
        return "set" if self.is_sparse_tensor else "renew" if self.values is None else "add"

    def _weights(self, weights: Tensor | None, reads_stored: bool) -> tuple[Tensor | None, bool]:
        """Those that count, and whether they are a Graph's own."""
        if weights is not None:
            return self._checked(weights), False
        if self.values is None or (self.is_sparse_tensor and not reads_stored):
            return None, reads_stored and self.has_stored_weights
        if self.values.dim() > 1:
            raise TypeError(
                f"adj_t must hold a number for each edge, not {list(self.values.shape)}"
            )
        return self.values, False

    def _stored(self) -> tuple[Tensor, Tensor]:
        return _plan_ops.graph_edges(self.like.detach(), self.key, self.count)

    def _checked(self, weights: Tensor) -> Tensor:
        if self.values is not None:
            raise InputError("a sparse adj_t has weights of its own; leave out edge_weight")
        if not isinstance(weights, Tensor) or weights.is_complex():
            raise TypeError(f"edge_weight must be a real tensor, not {type(weights).__name__}")
        if weights.device != self.like.device:
            raise InputError(
                f"edge_weight is on {weights.device}, but the features are on {self.like.device}"
            )
        if weights.shape not in ((self.count,), (self.count, 1)):
            raise InputError(
                f"edge_weight must be [{self.count}], one to an edge, not {list(weights.shape)}"
            )
        return weights if weights.dim() == 1 else weights.squeeze(1)

    def _factors(self, plan: Any, weighing: Weighing, weights: Tensor) -> Tensor | None:
        if weighing._replace(reduce="sum") == UNWEIGHED and weighing.reduce != "mean":
            return weights
        ones = weights.new_ones(self.sources, 1)
        count = self.count + (0 if weighing.loops == "keep" else self.targets)

        def degrees(values: Tensor | None) -> Tensor:
            return _sum_ops.edge_sum(ones, plan, values, None, None, self.targets, False).squeeze(1)

        return _norm.factors_of(
            weighing,
            self.ends(),
            weights,
            (self.sources, self.targets),
            degrees,
            _sum_ops.inverse_roots,
            lambda sources, targets: _sum_ops.edge_dot(sources, targets, plan, count),
        )


def with_loops(ends: Tensor, nodes: int) -> Tensor:
    """In PyG's order: the edges that are no loops, and then a loop at each node."""
    loops = torch.arange(nodes, device=ends.device).expand(2, -1)
    return torch.cat([ends[:, ends[0] != ends[1]], loops], 1)


def settled_size(
    size: tuple[int, int] | None, sources: int | None, targets: int | None
) -> tuple[int, int]:
    if size is None:
        if sources is None:
            raise InputError("an edge_index does not say how many nodes there are; give num_nodes")
        return sources, sources if targets is None else targets
    for known, given, name in (size[0], sources, "source"), (size[1], targets, "target"):
        if given is not None and given != known:
            raise InputError(f"the graph has {known} {name} nodes, but there are rows for {given}")
    return size
