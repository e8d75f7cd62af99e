"""Layers that weigh each edge by a softmax, in one pass that stores nothing for an edge."""

from typing import Any

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch import _choice_ops, _listed_attention
from vicinal.torch._edges import Adjacency, Edges, autocast, require_floats
from vicinal.torch._layer import Layer, Pair, Size
from vicinal.torch._linear import Linear, fill_glorot, linear
from vicinal.torch._norm import Weighing

Attended = Tensor | tuple[Tensor, tuple[Tensor, Tensor]]


def free_to_change(out: Tensor) -> Tensor:
    """The gradient of attention reads its output, which an activation may write over."""
    return out.clone() if out.requires_grad else out


class AttentionLayer(Layer):
    def __init__(self, add_self_loops: bool, **kwargs: Any) -> None:
        super().__init__(**{"node_dim": 0, **kwargs})
        if self.reduce != "sum":
            raise NotImplementedError(f"attention sums its messages; leave out aggr={self.aggr!r}")
        self.add_self_loops, self.node_dim = add_self_loops, 0

    def _attend(
        self,
        edges: Edges,
        inputs: tuple[Tensor, Tensor | None, Tensor | None, Tensor | None, Tensor | None],
        heads: int = 1,
        slope: float = 0.0,
        dropout: float = 0.0,
    ) -> Tensor:
        plan = edges.plan(Weighing(loops="renew" if self.add_self_loops else "keep"))
        dropout = dropout if self.training else 0.0
        seed = torch.randint(1 << 62, (1,), device=inputs[0].device) if dropout > 0 else None
        return _choice_ops.attend(*inputs, plan, seed, edges.targets, heads, slope, dropout)[0]


class HeadedLayer(AttentionLayer):
    """With `edge_attr` or `return_attention_weights`, values are stored for each edge and head."""

    bias: torch.nn.Parameter | None
    lin_edge: Linear | None
    res: Linear | None

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int,
        concat: bool,
        negative_slope: float,
        dropout: float,
        add_self_loops: bool,
        edge_dim: int | None,
        fill_value: float | Tensor | str,
        residual: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(add_self_loops, **kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.heads, self.concat, self.negative_slope = heads, concat, negative_slope
        self.dropout, self.edge_dim, self.fill_value = dropout, edge_dim, fill_value
        self.residual = residual

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, heads={self.heads}"

    def _to_heads(self, inputs: int, bias: bool = False) -> Linear:
        return linear(inputs, self.heads * self.out_channels, bias, glorot=True)

    def _vector(self) -> torch.nn.Parameter:
        return torch.nn.Parameter(torch.empty(1, self.heads, self.out_channels))

    def _add_last_parameters(self, bias: bool) -> None:
        inputs = self.in_channels if isinstance(self.in_channels, int) else self.in_channels[1]
        width = self.out_channels * (self.heads if self.concat else 1)
        self.res = linear(inputs, width, bias=False, glorot=True) if self.residual else None
        self._add_bias(bias, width)
        self.reset_parameters()

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.view(rows.size(0), self.heads, self.out_channels)

    def _listed(self, edges: Edges, edge_attr: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The edges with their self loops, and what their attributes bring to each head."""
        if edge_attr is not None:
            if self.lin_edge is None:
                raise InputError("edge_attr needs a layer that was made with edge_dim")
            require_floats(edge_attr, "edge_attr", edges.like)
        fill = self.fill_value if self.add_self_loops else None
        ends, attributes = _listed_attention.with_loops(edges, edge_attr, fill)
        if attributes is None or self.lin_edge is None:
            return ends, None
        return ends, self._by_head(self.lin_edge(attributes))

    def _finish(self, out: Tensor, targets: Tensor | None) -> Tensor:
        out = out if self.concat else self._by_head(out).mean(1)
        if self.res is not None and targets is not None:
            out = out + self.res(targets)
        return free_to_change(out) if self.bias is None else out + self.bias

    def _finish_listed(
        self,
        edges: Edges,
        ends: Tensor,
        scores: Tensor,
        values: Tensor,
        targets: Tensor | None,
        returns_weights: bool | None,
    ) -> Attended:
        dropout = self.dropout if self.training else 0.0
        out, weights = _listed_attention.attend(
            ends, scores, self._by_head(values), edges.targets, dropout
        )
        out = self._finish(out.flatten(1), targets)
        if not returns_weights:
            return out
        if edges.values is not None:
            raise NotImplementedError("return_attention_weights needs an edge_index or a Graph")
        return out, (ends.flip(0) if edges.flipped else ends, weights)


class GATConv(HeadedLayer):
    """PyG's `GATConv` (Veličković et al., 2018)."""

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: float | Tensor | str = "mean",
        bias: bool = True,
        residual: bool = False,
        **kwargs: Any,
    ) -> None:
        shared = concat, negative_slope, dropout, add_self_loops, edge_dim, fill_value, residual
        super().__init__(in_channels, out_channels, heads, *shared, **kwargs)
        self.lin: Any = None
        self.lin_src: Any = None
        self.lin_dst: Any = None
        if isinstance(in_channels, int):
            self.lin = self._to_heads(in_channels)
        else:
            self.lin_src, self.lin_dst = map(self._to_heads, in_channels)
        self.att_src, self.att_dst = self._vector(), self._vector()
        self.lin_edge = None if edge_dim is None else self._to_heads(edge_dim)
        self.att_edge = None if edge_dim is None else self._vector()
        self._add_last_parameters(bias)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for vector in self.att_src, self.att_dst, self.att_edge:
            if vector is not None:
                fill_glorot(vector)

    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Adjacency,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        sources, targets, edges = self._bipartite(x, edge_index, size)
        values = (self.lin_src if self.lin is None else self.lin)(sources)
        if targets is None:
            of_targets = values.new_zeros(edges.targets, self.heads, dtype=torch.float32)
        elif self.lin is None or targets is not sources:
            keys = (self.lin_dst if self.lin is None else self.lin)(targets)
            of_targets = self._scalars(keys, self.att_dst)
        else:
            of_targets = self._scalars(values, self.att_dst)

        if edge_attr is None and not return_attention_weights:
            inputs = values, None, self._scalars(values, self.att_src), of_targets, None
            out = self._attend(edges, inputs, self.heads, self.negative_slope, self.dropout)
            return self._finish(out, targets)
        ends, of_edges = self._listed(edges, edge_attr)
        values = edges.extend(values)
        scores = self._scalars(values, self.att_src)[ends[0]] + of_targets[ends[1]]
        if of_edges is not None and self.att_edge is not None:
            scores = scores + (of_edges * self.att_edge).sum(-1)
        scores = torch.nn.functional.leaky_relu(scores, self.negative_slope)
        return self._finish_listed(edges, ends, scores, values, targets, return_attention_weights)

    def _scalars(self, rows: Tensor, vector: Tensor) -> Tensor:
        return (self._by_head(rows) * vector).sum(-1).float()


class GATv2Conv(HeadedLayer):
    """PyG's `GATv2Conv` (Brody et al., 2022)."""

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: float | Tensor | str = "mean",
        bias: bool = True,
        share_weights: bool = False,
        residual: bool = False,
        **kwargs: Any,
    ) -> None:
        shared = concat, negative_slope, dropout, add_self_loops, edge_dim, fill_value, residual
        super().__init__(in_channels, out_channels, heads, *shared, **kwargs)
        self.share_weights = share_weights
        sources, targets = (in_channels,) * 2 if isinstance(in_channels, int) else in_channels
        self.lin_l = self._to_heads(sources, bias)
        self.lin_r = self.lin_l if share_weights else self._to_heads(targets, bias)
        self.att = self._vector()
        self.lin_edge = None if edge_dim is None else self._to_heads(edge_dim)
        self._add_last_parameters(bias)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        fill_glorot(self.att)

    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Adjacency,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        sources, targets, edges = self._bipartite(x, edge_index, None)
        if targets is None:
            raise InputError("GATv2Conv needs the targets' features too")
        values = self.lin_l(sources)
        queries = values if self.share_weights and targets is sources else self.lin_r(targets)

        if edge_attr is None and not return_attention_weights:
            inputs = values, queries, None, None, self.att.float().flatten(1)
            out = self._attend(edges, inputs, self.heads, self.negative_slope, self.dropout)
            return self._finish(out, targets)
        ends, of_edges = self._listed(edges, edge_attr)
        values = edges.extend(values)
        pairs = self._by_head(values[ends[0]] + queries[ends[1]])
        pairs = pairs if of_edges is None else pairs + of_edges
        scores = (torch.nn.functional.leaky_relu(pairs, self.negative_slope) * self.att).sum(-1)
        return self._finish_listed(edges, ends, scores, values, targets, return_attention_weights)


class AGNNConv(AttentionLayer):
    """PyG's `AGNNConv` (Thekumparampil et al., 2018)."""

    beta: Tensor

    def __init__(
        self, requires_grad: bool = True, add_self_loops: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(add_self_loops, **kwargs)
        self.requires_grad = requires_grad
        if requires_grad:
            self.beta = torch.nn.Parameter(torch.ones(1))
        else:
            self.register_buffer("beta", torch.ones(1))

    def reset_parameters(self) -> None:
        if self.requires_grad:
            torch.nn.init.ones_(self.beta)

    def forward(self, x: Tensor, edge_index: Adjacency) -> Tensor:
        edges = self._edges(x, edge_index)
        rows = autocast(x)
        lengths = torch.linalg.vector_norm(rows, dim=1, keepdim=True, dtype=torch.float32)
        scales = lengths.clamp(min=1e-12).reciprocal()
        out = self._attend(edges, (rows, rows, scales, scales * self.beta, None))
        return free_to_change(out.to(x.dtype))
