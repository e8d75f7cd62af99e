"""Layers that reduce their neighbours as they are. As in PyG they have no use for edge weights,
but for the values of a sparse `adj_t`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch._edges import Adjacency, Edges, Propagation
from vicinal.torch._layer import Listed, Pair, Step, SumLayer, step_then_map
from vicinal.torch._linear import add_mapped, linear
from vicinal.torch._message_passing import Size


class SpatialLayer(SumLayer):
    _reads_weights = False

    def _unweighted_step(self, edges: Edges, at_targets: Tensor | None) -> Step:
        # PyG multiplies a sparse matrix with its values under sum, mean, max and min alone.
        if not self._reductions or isinstance(self.aggr, list):
            edges.values = None
        step = self._step_on(edges, None, reads_stored_weights=False)
        return step._replace(at_targets=(at_targets,)) if isinstance(step, Listed) else step


class SAGEConv(SpatialLayer):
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
        sources, targets = (in_channels,) * 2 if isinstance(in_channels, int) else in_channels
        if aggr == "lstm":
            widths = {"in_channels": sources, "out_channels": sources}
            kwargs["aggr_kwargs"] = widths | (kwargs.get("aggr_kwargs") or {})
        super().__init__(aggr, **kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.normalize, self.root_weight, self.project = normalize, root_weight, project
        if project:
            if sources <= 0:
                raise InputError("project=True does not support lazy widths; give in_channels")
            self.lin = linear(sources, sources, bias=True)
        width = getattr(self.aggr_module, "get_out_channels", int)(sources)
        self.lin_l = linear(width, out_channels, bias)
        if root_weight:
            self.lin_r = linear(targets, out_channels, bias=False)
        self.reset_parameters()

    def forward(self, x: Tensor | Pair, edge_index: Adjacency, size: Size = None) -> Tensor:
        sources, targets, edges = self._bipartite(x, edge_index, size)
        if self.project:
            sources = self.lin(sources).relu()
        if len(self._reductions) > 1 and self._takes_kernels(sources):
            edges.values = None  # as in PyG
            self._note_sums(edges, False)
            steps = [edges.propagation(one, reads_stored_weights=False) for one in self._reductions]
            out = self.lin_l(torch.cat([step(sources) for step in steps], -1))
        else:
            out = step_then_map(self._unweighted_step(edges, targets), 1, self.lin_l, sources)
        if self.root_weight and targets is not None:
            out = add_mapped(out, self.lin_r, targets)
        return torch.nn.functional.normalize(out, dim=-1) if self.normalize else out

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, aggr={self.aggr}"


class GINConv(SpatialLayer):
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
        reset(self.aggr_module)
        reset(self.nn)
        torch.nn.init.constant_(self.eps, self.initial_eps)

    def forward(self, x: Tensor | Pair, edge_index: Adjacency, size: Size = None) -> Tensor:
        sources, targets, edges = self._bipartite(x, edge_index, size)
        step = self._unweighted_step(edges, targets)
        if targets is sources and isinstance(step, Propagation) and step.is_linear:
            return self.nn(step(sources, None, self.eps))
        out = step(sources)
        return self.nn(out if targets is None else torch.addcmul(out, targets, self.eps + 1.0))

    def extra_repr(self) -> str:
        return f"nn={self.nn}"


def reset(module: object) -> None:
    if hasattr(module, "reset_parameters"):
        module.reset_parameters()
    elif isinstance(module, torch.nn.Module):
        for child in module.children():
            reset(child)
