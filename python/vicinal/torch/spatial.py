"""Layers that reduce their neighbours as they are. As in PyG they have no use for edge weights,
but for the values of a sparse `adj_t`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch._edges import Adjacency
from vicinal.torch._layer import Layer, Pair, Size, reduction_of, step_then_map
from vicinal.torch._linear import add_mapped, linear


class SAGEConv(Layer):
    """PyG's `SAGEConv` (Hamilton et al., 2017). A list as `aggr` sets its results side by side."""

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: Any = "mean",
        normalize: bool = False,
        root_weight: bool = True,
        project: bool = False,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        many = list(aggr) if isinstance(aggr, list | tuple) and aggr else [aggr]
        super().__init__(many[0], **kwargs)
        self.aggr, self.reductions = aggr, [reduction_of(one) for one in many]
        self.in_channels, self.out_channels = in_channels, out_channels
        self.normalize, self.root_weight, self.project = normalize, root_weight, project
        sources, targets = (in_channels,) * 2 if isinstance(in_channels, int) else in_channels
        if project:
            if sources <= 0:
                raise InputError("project=True needs in_channels to be known")
            self.lin = linear(sources, sources, bias=True)
        self.lin_l = linear(sources * len(many), out_channels, bias)
        if root_weight:
            self.lin_r = linear(targets, out_channels, bias=False)
        self.reset_parameters()

    def forward(self, x: Tensor | Pair, edge_index: Adjacency, size: Size = None) -> Tensor:
        sources, targets, edges = self._bipartite(x, edge_index, size)
        if self.project:
            sources = self.lin(sources).relu()
        if isinstance(self.aggr, (list, tuple)):
            edges.values = None  # as in PyG
        steps = [edges.propagation(one, reads_stored_weights=False) for one in self.reductions]
        if len(steps) == 1:
            out = step_then_map(steps[0], 1, self.lin_l, sources)
        else:
            out = self.lin_l(torch.cat([step(sources) for step in steps], -1))
        if self.root_weight and targets is not None:
            out = add_mapped(out, self.lin_r, targets)
        return torch.nn.functional.normalize(out, dim=-1) if self.normalize else out

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, aggr={self.aggr}"


class GINConv(Layer):
    """PyG's `GINConv` (Xu et al., 2019)."""

    eps: Tensor

    def __init__(
        self,
        nn: Callable[[Tensor], Tensor],
        eps: float = 0.0,
        train_eps: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.nn, self.initial_eps = nn, eps
        if train_eps:
            self.eps = torch.nn.Parameter(torch.empty(1))
        else:
            self.register_buffer("eps", torch.empty(1))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset(self.nn)
        torch.nn.init.constant_(self.eps, self.initial_eps)

    def forward(self, x: Tensor | Pair, edge_index: Adjacency, size: Size = None) -> Tensor:
        sources, targets, edges = self._bipartite(x, edge_index, size)
        step = edges.propagation(self.reduce, reads_stored_weights=False)
        if targets is sources and step.is_linear:
            return self.nn(step(sources, None, self.eps))
        out = step(sources)
        return self.nn(out if targets is None else torch.addcmul(out, targets, 1 + self.eps))


def reset(module: object) -> None:
    if hasattr(module, "reset_parameters"):
        module.reset_parameters()
    elif isinstance(module, torch.nn.Module):
        for child in module.children():
            reset(child)
