"""Any Vicinal checkpoint as PyG's layers.

network = load("run/model.safetensors")
scores = network(data.x, data.edge_index)
"""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch_geometric import nn


def make_layer(
    settings: Mapping[str, str], inputs: int, outputs: int, heads: int
) -> torch.nn.Module:
    hops = int(settings["hops"])
    layers = {
        "gcn": lambda: nn.GCNConv(inputs, outputs),
        "sage": lambda: nn.SAGEConv(inputs, outputs, aggr=settings["aggregator"]),
        "gin": lambda: nn.GINConv(torch.nn.Linear(inputs, outputs), float(settings["epsilon"])),
        "sgc": lambda: nn.SGConv(inputs, outputs, K=hops),
        "tag": lambda: nn.TAGConv(inputs, outputs, K=hops),
        "gat": lambda: nn.GATConv(inputs, outputs // heads, heads),
        "gatv2": lambda: nn.GATv2Conv(inputs, outputs // heads, heads),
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

    def __init__(self, settings: Mapping[str, str], scales_features: bool = False) -> None:
        super().__init__()
        self.kind = settings["model"]
        self.residual = settings["residual"] == "true"
        widths = [int(width) for width in settings["widths"].split(",")]
        hops = int(settings["hops"])
        self.depth = len(widths) - 1
        self.features = Standardize(widths[0]) if scales_features else torch.nn.Identity()
        self.lins, self.convs, self.norms = (torch.nn.ModuleList() for _ in range(3))
        for number, (inputs, outputs) in enumerate(pairwise(widths), 1):
            if self.kind in ("agnn", "appnp"):
                self.lins.append(torch.nn.Linear(inputs, outputs))
            else:
                heads = int(settings["heads"]) if number < self.depth else 1
                self.convs.append(make_layer(settings, inputs, outputs, heads))
        if self.kind == "agnn":
            self.convs.extend(nn.AGNNConv(requires_grad=hop > 0) for hop in range(hops))
        if self.kind == "appnp":
            self.convs.append(nn.APPNP(hops, float(settings["alpha"])))
        if settings["norm"] == "layer":
            self.norms.extend(nn.LayerNorm(width, mode="node") for width in widths[1:-1])
        if settings["norm"] == "batch":
            self.norms.extend(nn.BatchNorm(width) for width in widths[1:-1])

    def along_edges(self, number: int, x: Tensor, edges: Tensor, weights: Tensor | None) -> Tensor:
        weighs = self.kind in ("gcn", "sgc", "tag", "appnp")
        result: Tensor = self.convs[number](x, edges, *([weights] if weighs else []))
        return result

    def hidden(self, x: Tensor, edges: Tensor, weights: Tensor | None = None) -> Tensor:
        """What the last layer reads."""
        activation = torch.nn.ELU() if self.kind in ("gat", "gatv2") else torch.nn.ReLU()
        x = self.features(x)
        for number in range(self.depth - 1):
            y = self.lins[number](x) if self.lins else self.along_edges(number, x, edges, weights)
            y = activation(self.norms[number](y) if self.norms else y)
            x = x + y if self.residual and number > 0 else y
        for hop in range(len(self.convs) if self.kind == "agnn" else 0):
            x = self.along_edges(hop, x, edges, weights)
        return x

    def forward(self, x: Tensor, edges: Tensor, weights: Tensor | None = None) -> Tensor:
        x = self.hidden(x, edges, weights)
        if self.lins:
            x = self.lins[-1](x)
        return x if self.kind == "agnn" else self.along_edges(-1, x, edges, weights)


def load(path: Path | str) -> Network:
    weights = load_file(path)
    with safe_open(path, "pt") as file:
        network = Network(file.metadata(), "features.scale" in weights)
    network.load_state_dict(weights)
    return network.eval()
