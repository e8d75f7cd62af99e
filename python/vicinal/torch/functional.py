"""Differentiable ops along the edges, for layers of one's own.

`graph` is an `edge_index`, a sparse `adj_t`, a `Graph` or a `Share`. Values for each edge are in
the graph's own order. Nothing of the size edges by width is ever stored.
"""

import math

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch import _fixed_functions, _sum_ops
from vicinal.torch._edges import Adjacency, Edges, autocast, require_floats

REDUCTIONS = "sum", "mean", "max", "min", "gcn"


def aggregate(
    graph: Adjacency,
    x: Tensor,
    reduce: str = "sum",
    edge_weight: Tensor | None = None,
    num_targets: int | None = None,
) -> Tensor:
    """For each node, reduce `weight * x[source]` over the edges that end at it.

    Args:
        x: [sources, ...].
        reduce: sum, mean, max or min, which give 0 without in-edges; or gcn, the sum under PyG's
            `gcn_norm`, self loops included.
        edge_weight: [edges]; or [edges, heads] for an `x` of [sources, heads, width]. By default
            the graph's own.
        num_targets: Where the edges of an `edge_index` end in another set of nodes.
    """
    require_floats(x, "x")
    if reduce not in REDUCTIONS:
        raise InputError(f"there is no reduce {reduce!r}; choose {', '.join(REDUCTIONS)}")
    edges = Edges(graph, x, x.size(0), num_targets)
    if not isinstance(edge_weight, Tensor) or edge_weight.dim() != 2 or edge_weight.size(1) == 1:
        return reduced(edges, x, reduce, edge_weight)
    if x.dim() < 2 or edge_weight.size(1) != x.size(1):
        raise InputError(
            f"edge_weight is {list(edge_weight.shape)}, which gives neither each edge a weight "
            f"nor each head of an x of {list(x.shape)}"
        )
    heads = zip(x.unbind(1), edge_weight.unbind(1), strict=True)
    return torch.stack([reduced(edges, rows, reduce, weights) for rows, weights in heads], 1)


def reduced(edges: Edges, x: Tensor, reduce: str, edge_weight: Tensor | None) -> Tensor:
    is_gcn = reduce == "gcn"
    if is_gcn and edges.sources != edges.targets:
        raise InputError("gcn needs the sources and the targets to be the same nodes")
    step = edges.propagation(
        "sum" if is_gcn else reduce, edge_weight, normalizes=is_gcn, adds_loops=is_gcn
    )
    if x.dim() == 2:
        return step(x)
    return step(x.reshape(x.size(0), math.prod(x.shape[1:]))).view(edges.targets, *x.shape[1:])


def edge_dot(graph: Adjacency, sources: Tensor, targets: Tensor | None = None) -> Tensor:
    """For each edge, the dot product of its source's row and its target's, as float32.

    Args:
        sources: [nodes, width], giving [edges]; or [nodes, heads, width], giving [edges, heads].
        targets: Likewise. By default `sources`.
    """
    targets = sources if targets is None else targets
    require_floats(sources, "sources")
    require_floats(targets, "targets", sources)
    if sources.dim() not in (2, 3) or sources.shape[1:] != targets.shape[1:]:
        raise InputError(
            f"sources {list(sources.shape)} and targets {list(targets.shape)} must both be "
            "[nodes, width], or both [nodes, heads, width]"
        )
    edges = Edges(graph, sources, sources.size(0), targets.size(0))
    dtype = torch.promote_types(sources.dtype, targets.dtype)
    sources, targets = autocast(sources.to(dtype)), autocast(targets.to(dtype))
    plan, dot = edges.plan(), _sum_ops.edge_dot
    if sources.dim() == 2:
        return dot(sources, targets, plan, edges.count)
    heads = zip(sources.unbind(1), targets.unbind(1), strict=True)
    return torch.stack([dot(a, b, plan, edges.count) for a, b in heads], 1)


def edge_softmax(
    graph: Adjacency, scores: Tensor, num_nodes: int | tuple[int, int] | None = None
) -> Tensor:
    """The softmax of the scores over each node's in-edges.

    Args:
        scores: [edges] or [edges, heads].
        num_nodes: Of an `edge_index`; or its sources and its targets, if they are two sets. Without
            it the highest id is looked up, which waits for the GPU and cannot be compiled.
    """
    require_floats(scores, "scores")
    if num_nodes is None and isinstance(graph, Tensor) and graph.layout == torch.strided:
        num_nodes = max(int(graph.max()) + 1, 0) if graph.numel() > 0 else 0
    sources, targets = num_nodes if isinstance(num_nodes, tuple) else (num_nodes, num_nodes)
    edges = Edges(graph, scores, sources, targets)
    if scores.dim() > 2 or scores.size(0) != edges.count:
        raise InputError(
            f"scores must have a row for each of {edges.count} edges: {list(scores.shape)}"
        )
    logits = scores.float() if scores.dim() == 2 else scores.float().unsqueeze(1)
    sizes = edges.sources, edges.targets, edges.is_distributed
    weights: Tensor = _fixed_functions.softmax(logits, edges.plan(), *sizes)
    return weights.view(scores.shape).to(scores.dtype)
