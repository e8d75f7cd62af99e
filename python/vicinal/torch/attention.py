"""Layers that weigh each edge by a softmax, in one pass that stores nothing for an edge."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from vicinal.errors import InputError
from vicinal.torch._attention_graph import AttentionGraph
from vicinal.torch._edges import Adjacency, Edges, autocast, require_floats
from vicinal.torch._layer import Layer, Pair
from vicinal.torch._lazy.entry import scoped
from vicinal.torch._lazy.tokens import is_on
from vicinal.torch._linear import Linear, fill_glorot, is_plain, linear
from vicinal.torch._message_passing import Size
from vicinal.torch._segments import segment_softmax

Attended = Tensor | tuple[Tensor, Any]


class AttentionLayer(Layer):
    def __init__(self, add_self_loops: bool, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "node_dim": 0})
        self.add_self_loops = add_self_loops

    def _check(self, x: Tensor, like: Tensor | None = None) -> None:
        super()._check(x, like)
        if x.dim() > 2:
            raise InputError(f"x must be [nodes, features], not {list(x.shape)}")

    def _is_planned(self, edges: Edges) -> bool:
        return self._takes_kernels(edges.like) and is_on(self)


class HeadedLayer(AttentionLayer):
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

    def _graph(self, edges: Edges, edge_attr: Tensor | None) -> AttentionGraph:
        if edges.is_sparse_tensor and self.lin_edge is not None and self.add_self_loops:
            raise NotImplementedError("as in PyG, a SparseTensor's attributes get no self loops")
        has_own = edges.values is not None and edges.values.dim() > 1 and self.lin_edge is not None
        edge_attr = edges.values if edge_attr is None and has_own else edge_attr
        is_planned = self._is_planned(edges)
        if edge_attr is not None:
            if self.lin_edge is None:
                raise InputError("edge_attr needs a layer that was made with edge_dim")
            if edges.like.dtype != torch.float64:
                require_floats(edge_attr, "edge_attr", edges.like)
            is_planned = is_planned and is_plain(self.lin_edge)
        fill = self.fill_value if self.add_self_loops else None
        return AttentionGraph(edges, edge_attr, fill, is_planned)

    def _weights(self, logits: Tensor, index: Tensor, targets: int) -> Tensor:
        weights = segment_softmax(logits, index, targets)
        return torch.nn.functional.dropout(weights, self.dropout, self.training)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:  # type: ignore[override]
        return alpha.to(x_j.dtype).unsqueeze(-1) * x_j

    def _finish(
        self,
        graph: AttentionGraph,
        pair: Pair,
        weights: Tensor,
        targets: Tensor | None,
        returns_weights: bool | None,
    ) -> Attended:
        out = self.propagate(graph.edge_index, x=pair, alpha=weights, size=graph.size)
        out = out.flatten(1) if self.concat else out.mean(1)
        if self.res is not None and targets is not None:
            out = out + self.res(targets)
        out = out if self.bias is None else out + self.bias
        return (out, graph.shown(weights)) if returns_weights else out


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

    @scoped
    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Adjacency,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        sources, targets, edges = self._bipartite(x, edge_index, size)
        values = self._by_head((self.lin_src if self.lin is None else self.lin)(sources))
        keys: Tensor | None = values
        if targets is not sources or self.lin is None:
            lin = self.lin_dst if self.lin is None else self.lin
            keys = None if targets is None else self._by_head(lin(targets))
        of_targets = None if keys is None else (keys * self.att_dst).sum(-1)
        graph = self._graph(edges, edge_attr)
        weights = self.edge_updater(
            graph.edge_index,
            alpha=((values * self.att_src).sum(-1), of_targets),
            edge_attr=graph.attributes,
            size=graph.size,
        )
        return self._finish(graph, (values, keys), weights, targets, return_attention_weights)

    def edge_update(  # type: ignore[override]
        self,
        alpha_j: Tensor,
        alpha_i: Tensor | None,
        edge_attr: Tensor | None,
        index: Tensor,
        ptr: Tensor | None,
        dim_size: int,
    ) -> Tensor:
        logits = alpha_j if alpha_i is None else alpha_j + alpha_i
        if edge_attr is not None and self.lin_edge is not None and self.att_edge is not None:
            logits = logits + (self._by_head(self.lin_edge(edge_attr)) * self.att_edge).sum(-1)
        return self._weights(leaky_relu(logits, self.negative_slope), index, dim_size)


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

    @scoped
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
        values = self._by_head(self.lin_l(sources))
        is_shared = self.share_weights and targets is sources
        pair = values, values if is_shared else self._by_head(self.lin_r(targets))
        graph = self._graph(edges, edge_attr)
        weights = self.edge_updater(
            graph.edge_index, x=pair, edge_attr=graph.attributes, size=graph.size
        )
        return self._finish(graph, pair, weights, targets, return_attention_weights)

    def edge_update(  # type: ignore[override]
        self,
        x_j: Tensor,
        x_i: Tensor,
        edge_attr: Tensor | None,
        index: Tensor,
        ptr: Tensor | None,
        dim_size: int,
    ) -> Tensor:
        both = x_j + x_i
        if edge_attr is not None and self.lin_edge is not None:
            both = both + self._by_head(self.lin_edge(edge_attr))
        logits = (leaky_relu(both, self.negative_slope) * self.att).sum(-1)
        return self._weights(logits, index, dim_size)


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
        super().reset_parameters()
        if self.requires_grad:
            torch.nn.init.ones_(self.beta)

    @scoped
    def forward(self, x: Tensor, edge_index: Adjacency) -> Tensor:
        edges = self._edges(x, edge_index)
        rows = x if x.dtype == torch.float64 else autocast(x)
        wide = torch.promote_types(x.dtype, torch.float32)
        scale = 1 / torch.linalg.vector_norm(rows, dim=1, dtype=wide).clamp(min=1e-12)
        graph = AttentionGraph(
            edges, None, 1 if self.add_self_loops else None, self._is_planned(edges)
        )
        x_norm = rows * scale.unsqueeze(1)
        out: Tensor = self.propagate(graph.edge_index, x=rows, x_norm=x_norm, scale=scale)
        return out.to(x.dtype)

    def message(  # type: ignore[override]
        self,
        x_j: Tensor,
        x_norm_i: Tensor,
        x_norm_j: Tensor,
        index: Tensor,
        ptr: Tensor | None,
        size_i: int,
        scale_j: Tensor | None = None,
    ) -> Tensor:
        """With the sources' scales, an edge reads one row of its source and not two."""
        cosines = (x_norm_i * (x_norm_j if scale_j is None else x_j)).sum(-1)
        logits = self.beta * (cosines if scale_j is None else cosines * scale_j)
        weights: Tensor = segment_softmax(logits, index, size_i)
        return weights.to(x_j.dtype).unsqueeze(-1) * x_j
