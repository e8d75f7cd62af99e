"""What the layers share: the keywords of PyG's MessagePassing, and their inputs."""

from typing import Any

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch._edges import Adjacency, Edges, Propagation, autocast, require_floats
from vicinal.torch._linear import Linear, is_plain
from vicinal.torch._pyg import FusedMessagePassing

Pair = tuple[Tensor, Tensor | None]
Size = tuple[int | None, int | None] | None

# By the names of PyG's strings and modules.
BY_AGGR = {"add": "sum", "sum": "sum", "mean": "mean", "max": "max", "min": "min"}


def reduction_of(aggr: object) -> str:
    name = aggr if isinstance(aggr, str) else type(aggr).__name__
    if (reduce := BY_AGGR.get(name.lower().removesuffix("aggregation"))) is None:
        raise NotImplementedError(f"aggr={aggr!r} is not supported; choose sum, mean, max or min")
    return reduce


class Layer(FusedMessagePassing):
    """Keyword Args:
    aggr: "sum" or "add", "mean", "max" or "min".
    flow: "source_to_target" or "target_to_source".
    """

    def __init__(
        self,
        aggr: Any = "add",
        *,
        aggr_kwargs: dict[str, Any] | None = None,
        flow: str = "source_to_target",
        node_dim: int = -2,
        decomposed_layers: int = 1,
    ) -> None:
        super().__init__()
        if flow not in ("source_to_target", "target_to_source"):
            raise InputError(f"flow must be 'source_to_target' or 'target_to_source', not {flow!r}")
        if aggr_kwargs or decomposed_layers != 1 or node_dim not in (-2, 0):
            raise NotImplementedError(
                "aggr_kwargs, decomposed_layers and a node_dim other than -2 or 0 are not supported"
            )
        self.reduce = reduction_of(aggr)
        self.aggr, self.flow, self.node_dim = aggr, flow, node_dim

    def reset_parameters(self) -> None:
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
            raise InputError(f"{type(self).__name__} takes no pair of features; SAGEConv does")
        require_floats(x, "x", like)
        if x.dim() < 2 or (self.node_dim == 0 and x.dim() > 2):
            raise InputError(f"x must be [nodes, features], not {list(x.shape)}")

    def _edges(self, x: Tensor, graph: Adjacency) -> Edges:
        self._check(x)
        return Edges(graph, x, x.size(-2), x.size(-2), self.flow == "target_to_source")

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
        counts = [None if rows is None else rows.size(-2) for rows in (first, second)]
        for end, given in enumerate(size or ()):
            if given is not None and counts[end] is not None and given != counts[end]:
                raise InputError(f"size is {size}, but the features have {counts[end]} rows")
            counts[end] = counts[end] if given is None else given
        flipped = self.flow == "target_to_source"
        if flipped and second is not first:
            raise NotImplementedError("for a bipartite graph, flip edge_index in place of flow")
        return first, second, Edges(graph, first, counts[0], counts[1], flipped)


def commutes(step: Propagation, lin: Linear) -> bool:
    """Whether the two may change places, which PyG never has them do."""
    return step.is_linear and is_plain(lin)


def sums_first(x: Tensor, lin: Linear) -> bool:
    """Whether sums cost less before the product than after it."""
    # Before the product, features that take no gradient are summed in the forward pass alone.
    passes = 2 if torch.is_grad_enabled() and not x.requires_grad else 1
    return x.size(-1) < passes * lin.out_features


def step_then_map(step: Propagation, hops: int, lin: Linear, x: Tensor) -> Tensor:
    """`lin` of so many steps of x."""
    if hops == 0 or not commutes(step, lin) or sums_first(x, lin):
        for _ in range(hops):
            x = step(x)
        out: Tensor = lin(x)
        return out
    x = torch.nn.functional.linear(x, lin.weight)
    for _ in range(hops - 1):
        x = step(x)
    return step(x, None if lin.bias is None else autocast(lin.bias))
