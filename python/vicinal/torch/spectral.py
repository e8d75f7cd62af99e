"""Layers over the graph as GCN normalises it. They read a `Graph`'s own edge weights."""

import warnings
from typing import Any

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch._edges import Adjacency, Propagation
from vicinal.torch._layer import Layer, step_then_map, sums_first
from vicinal.torch._linear import linear


class CachingLayer(Layer):
    """With `cached`, as in PyG, the first graph stands for all later ones. A graph's plan is kept
    without it too."""

    def __init__(self, cached: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cached = cached
        self._cache: Any = None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self._cache = None

    def __getstate__(self) -> dict[str, Any]:
        """A plan belongs to this process."""
        return {**super().__getstate__(), "_cache": None}  # type: ignore[no-untyped-call]

    def _step(
        self, x: Tensor, graph: Adjacency, weights: Tensor | None, normalizes: bool, **options: Any
    ) -> Propagation:
        step: Propagation | None = self._cache
        if step is not None:
            self._check(x)
            return step
        keeps = self.cached and normalizes
        edges = self._edges(x, graph)
        is_weighted = weights is not None or edges.values is not None or edges.has_stored_weights
        if "fill" in options and not is_weighted and not torch.compiler.is_compiling():
            warnings.warn(
                "as in PyG, improved=True does nothing without edge weights", stacklevel=2
            )
        if not is_weighted:
            options.pop("fill", None)
        step = edges.propagation(
            self.reduce, weights, normalizes=normalizes, lasting=keeps, **options
        )
        if keeps:
            self._cache = step
        return step


class GCNConv(CachingLayer):
    """PyG's `GCNConv` (Kipf and Welling, 2017)."""

    bias: torch.nn.Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(cached, **kwargs)
        if add_self_loops and not normalize:
            raise InputError("GCNConv adds self loops only when it normalizes")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.improved, self.normalize = improved, normalize
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.lin = linear(in_channels, out_channels, bias=False, glorot=True)
        self._add_bias(bias, out_channels)
        self.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Adjacency, edge_weight: Tensor | None = None
    ) -> Tensor:
        fill = {"fill": 2.0} if self.improved else {}
        step = self._step(
            x, edge_index, edge_weight, self.normalize, adds_loops=self.add_self_loops, **fill
        )
        if self.lin.is_lazy or not sums_first(step, x, self.lin):
            return step(self.lin(x), self.bias)
        x = step(x)
        if self.bias is None or self.bias.dtype == x.dtype:
            return torch.nn.functional.linear(x, self.lin.weight, self.bias)
        return torch.nn.functional.linear(x, self.lin.weight) + self.bias


class SGConv(CachingLayer):
    """PyG's `SGConv` (Wu et al., 2019). With `cached`, the first features stay too."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int = 1,
        cached: bool = False,
        add_self_loops: bool = True,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(cached, **kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.K, self.add_self_loops = K, add_self_loops
        self.lin = linear(in_channels, out_channels, bias)
        self.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Adjacency, edge_weight: Tensor | None = None
    ) -> Tensor:
        if self._cache is None:
            step = self._edges(x, edge_index).propagation(
                self.reduce, edge_weight, normalizes=True, adds_loops=self.add_self_loops
            )
            if not self.cached or self.K == 0:
                return step_then_map(step, self.K, self.lin, x)
            for _ in range(self.K):
                x = step(x)
            self._cache = x.detach()
        else:
            x = self._cache
        out: Tensor = self.lin(x)
        return out

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, K={self.K}"


class TAGConv(Layer):
    """PyG's `TAGConv` (Du et al., 2017)."""

    bias: torch.nn.Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int = 3,
        bias: bool = True,
        normalize: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.K, self.normalize = K, normalize
        self.lins = torch.nn.ModuleList(
            linear(in_channels, out_channels, bias=False) for _ in range(K + 1)
        )
        self._add_bias(bias, out_channels)
        self.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Adjacency, edge_weight: Tensor | None = None
    ) -> Tensor:
        step = self._edges(x, edge_index).propagation(
            self.reduce, edge_weight, normalizes=self.normalize
        )
        lins: list[Any] = list(self.lins)
        if not step.is_linear or sums_first(step, x, lins[0]):
            out: Tensor = lins[0](x)
            for lin in lins[1:]:
                x = step(x)
                out = out + lin(x)
        else:  # by Horner's rule
            *terms, out = [lin(x) for lin in lins]
            for term in reversed(terms):
                out = step(out) + term
        return out if self.bias is None else out + self.bias

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, K={self.K}"


class APPNP(CachingLayer):
    """PyG's `APPNP` (Gasteiger et al., 2019)."""

    def __init__(
        self,
        K: int,
        alpha: float,
        dropout: float = 0.0,
        cached: bool = False,
        add_self_loops: bool = True,
        normalize: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(cached, **kwargs)
        self.K, self.alpha, self.dropout = K, alpha, dropout
        self.add_self_loops, self.normalize = add_self_loops, normalize

    def forward(
        self, x: Tensor, edge_index: Adjacency, edge_weight: Tensor | None = None
    ) -> Tensor:
        drops = self.dropout > 0 and self.training
        step = self._step(
            x,
            edge_index,
            edge_weight,
            self.normalize,
            adds_loops=self.add_self_loops and self.normalize,
            shows_factors=drops or (self.dropout > 0 and self.cached),
        )
        start = self.alpha * x
        for _ in range(self.K):
            if drops and step.factors is not None:
                # As in PyG, what one hop dropped stays dropped in the next.
                step = step._replace(factors=torch.dropout(step.factors, self.dropout, True))
            x = torch.add(start, step(x), alpha=1 - self.alpha)
        return x

    def extra_repr(self) -> str:
        return f"K={self.K}, alpha={self.alpha}"
