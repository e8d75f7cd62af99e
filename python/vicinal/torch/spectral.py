"""Layers over the graph as GCN normalises it. They read a `Graph`'s own edge weights."""

import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch import _tall
from vicinal.torch._edges import Adjacency, Edges, Propagation
from vicinal.torch._layer import Listed, Step, SumLayer, commutes, step_then_map, sums_first
from vicinal.torch._linear import linear
from vicinal.torch._plan import plan_of
from vicinal.torch._runtime import untraced, why_plain_ops


class SavedStep(NamedTuple):
    """A cached step as plain tensors, in PyG's order. A plan belongs to this process."""

    ends: Tensor  # sources above targets
    factors: Tensor | None
    nodes: int

    @staticmethod
    def of(step: Propagation) -> "SavedStep | None":
        plan = plan_of(step.plan)
        if plan.topology.halo:  # which cannot leave its process group
            return None
        topology, given = plan.topology, step.factors
        with untraced():
            factors = plan.weights() if given is None else topology.to_entries(given.detach())
            ends, order = topology.ends(), topology.edge_ids().argsort()
            if factors is not None and step.reduce == "mean":
                factors = factors * plan.in_degrees()[ends[1]]
            factors = None if factors is None else factors[order]
            return SavedStep(ends[:, order].long(), factors, topology.sources)


class CachingLayer(SumLayer):
    """With `cached`, as in PyG, the first graph stands for all later ones."""

    def __init__(self, cached: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cached = cached
        self._cache: Any = None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self._cache = None

    def __getstate__(self) -> dict[str, Any]:
        cache = SavedStep.of(self._cache) if isinstance(self._cache, Propagation) else self._cache
        return {**super().__getstate__(), "_cache": cache}

    @property
    def _cached_edge_index(self) -> Any:
        """Scripts set PyG's caches to None before another graph."""
        return self._cache

    @_cached_edge_index.setter
    def _cached_edge_index(self, value: None) -> None:
        if value is not None:
            raise NotImplementedError("a layer's cache can only be cleared, with None")
        self._cache = None

    _cached_adj_t = _cached_x = _cached_edge_index

    def _step(
        self,
        x: Tensor,
        graph: Adjacency,
        weights: Tensor | None,
        normalizes: bool,
        improved: bool = False,
        **options: bool,
    ) -> Step:
        if self._cache is not None:
            self._check(x)
            if (step := self._cached_step(x, options.get("shows_factors", False))) is not None:
                return step
        keeps = self.cached and normalizes
        edges = self._edges(x, graph)
        is_weighted = weights is not None or edges.values is not None or edges.has_stored_weights
        if improved and not is_weighted and not torch.compiler.is_compiling():
            warnings.warn(
                "as in PyG, improved=True does nothing without edge weights", stacklevel=2
            )
        fill = 2.0 if improved and is_weighted else 1.0
        step = self._step_on(edges, weights, keeps, normalizes=normalizes, fill=fill, **options)
        if keeps and isinstance(step, Propagation):
            self._cache = step
        elif keeps and isinstance(step, Listed) and not (edges.is_distributed or why_plain_ops()):
            self._cache = SavedStep(self._turned(step.edge_index), step.factors, edges.sources)
        return step

    def _turned(self, ends: Tensor) -> Tensor:
        return ends.flip(0) if self.flow == "target_to_source" else ends

    def _cached_step(self, x: Tensor, shows_factors: bool) -> Step | None:
        saved = self._cache
        if isinstance(saved, Propagation):
            if self._takes_kernels(x):
                return saved
            if (saved := SavedStep.of(saved)) is None:
                return None
        edges = Edges(saved.ends.to(x.device), x, saved.nodes, saved.nodes)
        factors = None if saved.factors is None else saved.factors.to(x.device)
        step = self._step_on(edges, factors, True, shows_factors)
        if isinstance(step, Listed):
            return step._replace(edge_index=self._turned(step.edge_index))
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
            raise InputError("GCNConv does not support adding self-loops without normalize=True")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.improved, self.normalize = improved, normalize
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.lin = linear(in_channels, out_channels, bias=False, glorot=True)
        self._add_bias(bias, out_channels)
        self.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Adjacency, edge_weight: Tensor | None = None
    ) -> Tensor:
        is_sparse = isinstance(x, Tensor) and x.layout != torch.strided
        x = self.lin(x) if is_sparse else x
        step = self._step(
            x,
            edge_index,
            edge_weight,
            self.normalize,
            self.improved,
            adds_loops=self.add_self_loops,
        )
        if is_sparse or not (commutes(step, self.lin) and sums_first(x, self.lin)):
            return step(x if is_sparse else self.lin(x), self.bias)
        x = step(x)
        if self.bias is None or self.bias.dtype == x.dtype:
            return _tall.linear(x, self.lin.weight, self.bias)
        return _tall.linear(x, self.lin.weight) + self.bias

    def _message_width(self, x: Tensor) -> int:
        return self.out_channels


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
            edges = self._edges(x, edge_index)
            step = self._step_on(
                edges, edge_weight, normalizes=True, adds_loops=self.add_self_loops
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


class TAGConv(SumLayer):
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
        step = self._step_on(self._edges(x, edge_index), edge_weight, normalizes=self.normalize)
        lins: list[Any] = list(self.lins)
        if not all(commutes(step, lin) for lin in lins) or sums_first(x, lins[0]):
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
