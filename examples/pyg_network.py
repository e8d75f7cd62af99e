"""Any Vicinal checkpoint as PyG's layers.

network = load("run/model.safetensors")
logits = network(data.x, data.edge_index)
"""

from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch_geometric import nn

# edge_index, edge_weight and edge_attr.
Edges = tuple[Tensor, Tensor | None, Tensor | None]


def make_layer(
    settings: Mapping[str, str], inputs: int, outputs: int, heads: int
) -> torch.nn.Module:
    hops, epsilon = int(settings["hops"]), float(settings["epsilon"])
    edge_dim = int(settings.get("edge_features", 0)) or None
    layers = {
        "gcn": lambda: nn.GCNConv(inputs, outputs),
        "sage": lambda: nn.SAGEConv(inputs, outputs, aggr=settings["aggregator"]),
        "gin": lambda: nn.GINConv(torch.nn.Linear(inputs, outputs), epsilon),
        "sgc": lambda: nn.SGConv(inputs, outputs, K=hops),
        "tag": lambda: nn.TAGConv(inputs, outputs, K=hops),
        "gat": lambda: nn.GATConv(inputs, outputs // heads, heads),
        "gatv2": lambda: nn.GATv2Conv(inputs, outputs // heads, heads),
        "gine": lambda: nn.GINEConv(torch.nn.Linear(inputs, outputs), epsilon, edge_dim=edge_dim),
        "transformer": lambda: nn.TransformerConv(
            inputs, outputs // heads, heads, edge_dim=edge_dim
        ),
        "gatedgcn": lambda: nn.ResGatedGraphConv(inputs, outputs, edge_dim=edge_dim),
        # The checkpoint has the average degrees, in place of those of this histogram.
        "pna": lambda: nn.PNAConv(
            inputs,
            outputs,
            ["mean", "min", "max", "std"],
            ["identity", "amplification", "attenuation"],
            torch.ones(3),
            edge_dim,
        ),
    }
    layer: torch.nn.Module = layers[settings["model"]]()
    return layer


class Standardize(torch.nn.Module):
    """What training did to columns of features that were far from 1 in size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean = torch.nn.Buffer(torch.zeros(width))
        self.scale = torch.nn.Buffer(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.scale


class Network(torch.nn.Module):
    """Made from a checkpoint's metadata. It has no dropout."""

    def __init__(self, settings: Mapping[str, str], scaled: Collection[str] = ()) -> None:
        super().__init__()
        self.kind = settings["model"]
        self.residual = settings["residual"] == "true"
        widths = [int(width) for width in settings["widths"].split(",")]
        hops, edge_dim = int(settings["hops"]), int(settings.get("edge_features", 0))
        self.depth = len(widths) - 1
        self.features = Standardize(widths[0]) if "features" in scaled else torch.nn.Identity()
        self.edge_features = (
            Standardize(edge_dim) if "edge_features" in scaled else torch.nn.Identity()
        )
        self.reads_edge_features = edge_dim > 0
        self.lins, self.convs, self.norms = (torch.nn.ModuleList() for _ in range(3))
        for number, (inputs, outputs) in enumerate(pairwise(widths)):
            if self.is_linear(number):
                self.lins.append(torch.nn.Linear(inputs, outputs))
            elif self.kind == "gcn2":
                alpha, theta = float(settings["alpha"]), float(settings["theta"])
                self.convs.append(nn.GCN2Conv(outputs, alpha, theta, number))
            else:
                heads = int(settings["heads"]) if number + 1 < self.depth else 1
                self.convs.append(make_layer(settings, inputs, outputs, heads))
        if self.kind == "agnn":
            self.convs.extend(nn.AGNNConv(requires_grad=hop > 0) for hop in range(hops))
        if self.kind == "appnp":
            self.convs.append(nn.APPNP(hops, float(settings["alpha"])))
        if settings["norm"] == "layer":
            self.norms.extend(nn.LayerNorm(width, mode="node") for width in widths[1:-1])
        if settings["norm"] == "batch":
            self.norms.extend(nn.BatchNorm(width) for width in widths[1:-1])

    def is_linear(self, number: int) -> bool:
        is_at_an_end = number in (0, self.depth - 1)
        return self.kind in ("agnn", "appnp") or (self.kind == "gcn2" and is_at_an_end)

    def along_edges(
        self, number: int, x: Tensor, graph: Edges, first: Tensor | None = None
    ) -> Tensor:
        edges, weights, attributes = graph
        if self.kind == "gcn2":
            given = [first, edges, weights]
        elif self.kind in ("gcn", "sgc", "tag", "appnp"):
            given = [edges, weights]
        elif self.reads_edge_features:
            given = [edges, self.edge_features(attributes)]
        else:
            given = (
                [edges, x.new_zeros(edges.size(1), x.size(1))] if self.kind == "gine" else [edges]
            )
        result: Tensor = self.convs[number](x, *given)
        return result

    def hidden(
        self,
        x: Tensor,
        edges: Tensor,
        weights: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        """What the last layer reads."""
        activation = torch.nn.ELU() if self.kind in ("gat", "gatv2") else torch.nn.ReLU()
        graph = edges, weights, edge_attr
        first = x = self.features(x)
        for number in range(self.depth - 1):
            if self.is_linear(number):
                y = self.lins[number](x)
            else:
                y = self.along_edges(number - (self.kind == "gcn2"), x, graph, first)
            y = activation(self.norms[number](y) if self.norms else y)
            x = x + y if self.residual and number > 0 else y
            first = x if number == 0 else first
        for hop in range(len(self.convs) if self.kind == "agnn" else 0):
            x = self.along_edges(hop, x, graph)
        return x

    def forward(
        self,
        x: Tensor,
        edges: Tensor,
        weights: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        x = self.hidden(x, edges, weights, edge_attr)
        if self.lins:
            x = self.lins[-1](x)
        if self.kind in ("agnn", "gcn2"):
            return x
        return self.along_edges(-1, x, (edges, weights, edge_attr))


def load(path: Path | str) -> Network:
    weights = load_file(path)
    with safe_open(path, "pt") as file:
        network = Network(file.metadata(), [name.removesuffix(".scale") for name in weights])
    network.load_state_dict(weights)
    return network.eval()
