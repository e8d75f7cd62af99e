"""What the nine layers share: their inputs, and a step along the edges."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch import _tall
from vicinal.torch._edges import Adjacency, Edges, Propagation, autocast, require_floats
from vicinal.torch._linear import Linear, is_plain
from vicinal.torch._message_passing import MessagePassing, Size
from vicinal.torch._runtime import why_plain_ops
from vicinal.torch._sparse import is_matrix, matrix_like

Pair = tuple[Tensor, Tensor | None]


class Listed(NamedTuple):
    """A step through the layer's `propagate`, for all that a Propagation cannot do."""

    layer: MessagePassing
    edge_index: Any
    factors: Tensor | None
    size: Size
    at_targets: tuple[Tensor | None, ...] = ()  # in a layer that takes a pair of features

    @property
    def is_linear(self) -> bool:
        return False

    def __call__(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        rows = (x, *self.at_targets) if self.at_targets else x
        out: Tensor = self.layer.propagate(
            self.edge_index, x=rows, edge_weight=self.factors, size=self.size
        )
        return out if bias is None else out + bias


Step = Propagation | Listed


class Layer(MessagePassing):
    """Keyword Args:
    aggr, aggr_kwargs, flow, node_dim, decomposed_layers: As in PyG, which any `aggr` needs but sum,
        mean, max and min.
    """

    def reset_parameters(self) -> None:
        self.aggr_module.reset_parameters()
        for _, module in self.named_modules(remove_duplicate=False):
            if isinstance(module, Linear):
                module.reset_parameters()
        if getattr(self, "bias", None) is not None:
            torch.nn.init.zeros_(self.get_parameter("bias"))

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}" if hasattr(self, "in_channels") else ""

    def _add_bias(self, wanted: bool, width: int) -> None:
        self.register_parameter("bias", torch.nn.Parameter(torch.empty(width)) if wanted else None)

    def _check(self, x: Tensor, like: Tensor | None = None) -> None:
        if isinstance(x, (tuple, list)):
            raise InputError(
                f"{type(self).__name__} does not support bipartite graphs, so takes no pair"
            )
        if not isinstance(x, Tensor) or x.dtype != torch.float64:
            require_floats(x, "x", like)
        if x.dim() < 2:
            raise InputError(f"x must be [nodes, features], not {list(x.shape)}")

    def _takes_kernels(self, x: Tensor) -> bool:
        """Whether the layer's messages need no tracing."""
        has_rows = self.node_dim % x.dim() == x.dim() - 2
        return has_rows and x.dtype != torch.float64 and self._is_as_written()

    def _step_on(
        self,
        edges: Edges,
        weights: Tensor | None,
        lasting: bool = False,
        shows_factors: bool = False,
        **options: Any,
    ) -> Step:
        if len(self._reductions) == 1 and self._takes_kernels(edges.like):
            self._note_sums(edges, weights is not None or options.get("normalizes", False))
            return edges.propagation(
                self._reductions[0],
                weights,
                lasting=lasting,
                shows_factors=shows_factors,
                **options,
            )
        (ends, factors), size = edges.listed(weights, **options), (edges.sources, edges.targets)
        is_plain = why_plain_ops() or edges.like.dtype == torch.float64 or shows_factors or lasting
        if is_matrix(edges.given) and self._multiplies_matrices() and not is_plain:
            is_as_given = factors is None or not options.get("normalizes")
            adj_t = (
                edges.given
                if is_as_given or factors is None
                else matrix_like(edges.given, ends, factors, size)
            )
            return Listed(self, adj_t, None, size)
        return Listed(self, ends, factors, size)

    def _note_sums(self, edges: Edges, is_weighted: bool) -> None:
        """For `explain`. PyG gathers the rows for each hop, and makes them again to weigh them."""
        if not torch.compiler.is_dynamo_compiling():
            x, outcome = edges.like, vars(self)["_outcome"]
            width = math.prod(x.shape[:-2]) * self._message_width(x)
            arrays = (1 + is_weighted) * vars(self).get("K", 1)
            outcome.has_run, outcome.reason = True, None
            outcome.saved_bytes = arrays * edges.count * width * x.element_size()

    def _message_width(self, x: Tensor) -> int:
        return x.size(-1)

    def _edges(self, x: Tensor, graph: Adjacency) -> Edges:
        self._check(x)
        nodes = x.size(self.node_dim)
        return Edges(graph, x, nodes, nodes, self.flow == "target_to_source")

    def _bipartite(
        self, x: Tensor | Pair, graph: Adjacency, size: Size
    ) -> tuple[Tensor, Tensor | None, Edges]:
        """The sources' features, the targets', and the edges between them."""
        if isinstance(x, Tensor) and size is None:
            return x, x, self._edges(x, graph)
        first, second = x if isinstance(x, (tuple, list)) else (x, x)
        self._check(first)
        if second is not None:
            self._check(second, first)
        counts = [None if rows is None else rows.size(self.node_dim) for rows in (first, second)]
        for end, given in enumerate(size or ()):
            if given is not None and counts[end] is not None and given != counts[end]:
                raise InputError(f"size is {size}, but the features have {counts[end]} rows")
            counts[end] = counts[end] if given is None else given
        flipped = self.flow == "target_to_source"
        if flipped and second is not first:
            raise NotImplementedError("for a bipartite graph, flip edge_index in place of flow")
        return first, second, Edges(graph, first, counts[0], counts[1], flipped)


class SumLayer(Layer):
    """Its messages are its neighbours' rows, times weights."""

    _reads_weights = True

    def message_and_aggregate(self, adj_t: Any, x: Tensor | Pair) -> Tensor:
        rows = x if isinstance(x, Tensor) else x[0]
        edges = Edges(adj_t, rows, rows.size(-2), None)
        return edges.propagation(self._reductions[0], reads_stored_weights=self._reads_weights)(
            rows
        )


def commutes(step: Step, lin: Linear) -> bool:
    """Whether the two may change places, which PyG never has them do."""
    return step.is_linear and is_plain(lin)


def sums_first(x: Tensor, lin: Linear) -> bool:
    """Whether sums cost less before the product than after it."""
    # Before the product, features that take no gradient are summed in the forward pass alone.
    passes = 2 if torch.is_grad_enabled() and not x.requires_grad else 1
    return x.size(-1) < passes * lin.out_features


def step_then_map(step: Step, hops: int, lin: Linear, x: Tensor) -> Tensor:
    """`lin` of so many steps of x."""
    if hops == 0 or not commutes(step, lin) or sums_first(x, lin):
        for _ in range(hops):
            x = step(x)
        out: Tensor = lin(x)
        return out
    x = _tall.linear(x, lin.weight)
    for _ in range(hops - 1):
        x = step(x)
    return step(x, None if lin.bias is None else autocast(lin.bias))
