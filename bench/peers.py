"""The models of `vicinal bench epoch` in PyTorch, and each way to hold their graph."""

import json
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric import nn as pyg
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import degree, sort_edge_index, to_torch_csr_tensor


@dataclass(frozen=True)
class Model:
    kind: str
    hidden: tuple[int, ...]
    heads: int = 1


MODELS = {
    "gcn-2x16": Model("gcn", (16,)),
    "gcn-3x256": Model("gcn", (256, 256)),
    "sage-3x256": Model("sage", (256, 256)),
    "gat-2x8x8": Model("gat", (64,), heads=8),
    "mgg-gin": Model("gin", (64,) * 4),
}
# PyG's own forms, and the kinds that each serves. GATConv lists the edges of any graph.
PYG_FORMS = {
    "compiled": {"gcn", "sage", "gin", "gat"},
    "edge_index": {"gcn", "sage", "gin", "gat"},
    "csr": {"gcn", "sage", "gin"},
    "csr-int32": {"gcn", "sage", "gin"},
}
FORMS = PYG_FORMS | {"by-hand": {"gcn", "sage"}}


@dataclass(frozen=True)
class Data:
    features: Tensor
    labels: Tensor
    classes: int
    edges: Tensor
    weights: Tensor | None = None

    @staticmethod
    def load(folder: Path, device: torch.device) -> "Data":
        """From what `vicinal generate` or `convert` wrote."""

        def read(name: str) -> Tensor:
            return torch.from_numpy(np.load(folder / f"{name}.npy")).to(device)

        features, labels = read("features"), read("labels")
        if (folder / "edges.npy").exists():
            edges = read("edges")
        else:
            edges = torch.stack(
                [read("in_indices"), torch.repeat_interleave(read("in_offsets").diff())]
            )
        classes = json.loads((folder / "vicinal.json").read_text())["classes"]
        return Data(features, labels.long(), classes, edges.long().contiguous())

    def prepared(self, kind: str) -> "Data":
        """With the self loops and weights that these layers would otherwise make in every call."""
        if kind not in ("gcn", "gat"):
            return self
        edges, weights = gcn_norm(self.edges, num_nodes=len(self.features))
        edges, weights = sort_edge_index(edges, weights, len(self.features), sort_by_row=False)
        return replace(self, edges=edges, weights=weights if kind == "gcn" else None)

    def graph(self, form: str) -> list[Tensor]:
        """The arguments that follow the features in a call of a layer."""
        if form == "by-hand":
            weights = self.weights
            if weights is None:
                weights = 1 / degree(self.edges[1], len(self.features))[self.edges[1]]
            return [self.csr(pairs, weights, True) for pairs in (self.edges.flip(0), self.edges)]
        if form.startswith("csr"):
            return [self.csr(self.edges.flip(0), self.weights, form == "csr-int32")]
        return [self.edges] if self.weights is None else [self.edges, self.weights]

    def csr(self, pairs: Tensor, weights: Tensor | None, is_int32: bool) -> Tensor:
        matrix = to_torch_csr_tensor(pairs, weights, size=len(self.features))
        index = torch.int32 if is_int32 else torch.int64
        rows, columns = matrix.crow_indices().to(index), matrix.col_indices().to(index, copy=True)
        values = matrix.values().to(self.features.dtype)
        return torch.sparse_csr_tensor(rows, columns, values, matrix.shape, check_invariants=False)


class SpMM(torch.autograd.Function):
    """With its transpose at hand. `torch.sparse.mm` sorts the edges in every backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, transposed: Tensor) -> Tensor:
        ctx.transposed = transposed
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed @ gradient, None, None


def by_hand(conv: Any, x: Tensor, matrix: Tensor, transposed: Tensor) -> Tensor:
    """A GCNConv or SAGEConv that aggregates at the narrower of its two widths."""

    def summed(rows: Tensor) -> Any:
        return SpMM.apply(rows, matrix, transposed)  # type: ignore[no-untyped-call]

    is_sage = isinstance(conv, pyg.SAGEConv)
    weight, bias = (conv.lin_l.weight, conv.lin_l.bias) if is_sage else (conv.lin.weight, conv.bias)
    if conv.out_channels < conv.in_channels:
        result: Tensor = summed(F.linear(x, weight)) + bias.to(x.dtype)
    else:
        result = F.linear(summed(x), weight, bias)
    return result + F.linear(x, conv.lin_r.weight) if is_sage else result


class Stack(torch.nn.Module):
    """The data is `prepared`, unless the form is "plain": then the layers do that in each call."""

    def __init__(self, model: Model, data: Data, dropout: float, form: str, nn: Any = pyg) -> None:
        super().__init__()
        is_plain = form == "plain"
        self.is_by_hand = form == "by-hand"
        self.dropout = dropout
        self.activation = torch.nn.ELU() if model.kind == "gat" else torch.nn.ReLU()
        self.convs = torch.nn.ModuleList()
        for inputs, outputs in pairwise([data.features.shape[1], *model.hidden, data.classes]):
            if model.kind == "gcn":
                conv = nn.GCNConv(inputs, outputs, normalize=is_plain)
            elif model.kind == "sage":
                conv = nn.SAGEConv(inputs, outputs)
            elif model.kind == "gin":
                conv = nn.GINConv(torch.nn.Linear(inputs, outputs), eps=0.5)
            else:
                heads = model.heads if len(self.convs) < len(model.hidden) else 1
                options = {"dropout": dropout, "add_self_loops": is_plain}
                conv = nn.GATConv(inputs, outputs // heads, heads, **options)
            self.convs.append(conv)
        self.to(data.features.device)

    def forward(self, x: Tensor, *graph: Tensor) -> Tensor:
        for number, conv in enumerate(self.convs):
            x = F.dropout(self.activation(x) if number > 0 else x, self.dropout, self.training)
            x = by_hand(conv, x, *graph) if self.is_by_hand else conv(x, *graph)
        return x

    def loss(self, x: Tensor, labels: Tensor, *graph: Tensor) -> Tensor:
        return F.cross_entropy(self(x, *graph), labels)

    def adam(self) -> torch.optim.Optimizer:
        on_gpu = next(self.parameters()).is_cuda
        return torch.optim.Adam(
            self.parameters(), lr=0.01, weight_decay=5e-4, fused=True, capturable=on_gpu
        )
