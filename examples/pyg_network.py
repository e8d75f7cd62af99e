"""A Vicinal checkpoint as PyG's layers.

network = load("run/model.safetensors")
logits = network(data.x, data.edge_index)
"""

from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import Linear, ModuleDict, ModuleList
from torch_geometric import nn
from torch_geometric.utils import scatter

ACTIVATIONS = {"relu": torch.nn.ReLU, "elu": torch.nn.ELU, "gelu": torch.nn.GELU}


class Edges(NamedTuple):
    ends: Tensor
    weights: Tensor | None = None
    attributes: Tensor | None = None
    relations: Tensor | None = None  # in the schema's order, and then their reverses

    def of_relation(self, number: int) -> "Edges":
        own = self.relations == number
        weights, attributes = (None if rows is None else rows[own] for rows in self[1:3])
        return Edges(self.ends[:, own], weights, attributes)


def make_layer(
    settings: Mapping[str, str], inputs: int, outputs: int, heads: int, blocks: int | None
) -> torch.nn.Module:
    hops, epsilon = int(settings["hops"]), float(settings["epsilon"])
    edge_dim = int(settings.get("edge_features", 0)) or None
    relations = len(settings.get("relation_targets", "0").split(","))
    layers = {
        "rgcn": lambda: nn.RGCNConv(inputs, outputs, relations, num_blocks=blocks),
        "gcn": lambda: nn.GCNConv(inputs, outputs),
        "sage": lambda: nn.SAGEConv(inputs, outputs, aggr=settings["aggregator"]),
        "gin": lambda: nn.GINConv(Linear(inputs, outputs), epsilon),
        "sgc": lambda: nn.SGConv(inputs, outputs, K=hops),
        "tag": lambda: nn.TAGConv(inputs, outputs, K=hops),
        "gat": lambda: nn.GATConv(inputs, outputs // heads, heads),
        "gatv2": lambda: nn.GATv2Conv(inputs, outputs // heads, heads),
        "gine": lambda: nn.GINEConv(Linear(inputs, outputs), epsilon, edge_dim=edge_dim),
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


def make_norm(name: str, width: int) -> torch.nn.Module:
    if name == "none":
        return torch.nn.Identity()
    norm: torch.nn.Module = (
        nn.LayerNorm(width, mode="node") if name == "layer" else nn.BatchNorm(width)
    )
    return norm


class Network(torch.nn.Module):
    """Made from a checkpoint's metadata. For links, its outputs are the nodes' embeddings."""

    def __init__(
        self, settings: Mapping[str, str], scaled: Collection[str] = (), dropout: float = 0
    ) -> None:
        super().__init__()
        self.settings, self.kind = settings, settings["model"]
        widths = [int(width) for width in settings["widths"].split(",")]
        edge_dim = int(settings.get("edge_features", settings.get("head_features", 0)))
        self.features = Standardize(widths[0]) if "features" in scaled else torch.nn.Identity()
        self.edge_features = (
            Standardize(edge_dim) if "edge_features" in scaled else torch.nn.Identity()
        )
        usual = "elu" if self.kind in ("gat", "gatv2") else "relu"
        self.activation = ACTIVATIONS[settings.get("activation", usual)]()
        self.dropout = torch.nn.Dropout(dropout)
        self.add_layers(widths[self.has("input_map") : len(widths) - self.has("output_map")])
        self.add_maps(widths)

    def has(self, flag: str) -> bool:
        return self.settings.get(flag) == "true"

    def is_linear(self, number: int) -> bool:
        if self.kind == "gcn2":
            return number in (0, self.depth - 1)
        return self.kind in ("agnn", "appnp", "lightgcn", "mlp")

    def add_layers(self, widths: list[int]) -> None:
        settings, self.depth = self.settings, len(widths) - 1
        self.lins, self.convs, self.norms, self.feed_forward = (ModuleList() for _ in range(4))
        self.relations = len(settings.get("relation_targets", "").replace(",", " ").split())
        for number, (inputs, outputs) in enumerate(pairwise(widths)):
            is_hidden = number + 1 < self.depth or self.has("output_map")
            gives_logits = not is_hidden and "decoder" not in settings
            heads = 1 if gives_logits else int(settings["heads"])
            reads_features = number == 0 and not self.has("input_map")
            blocks = None if gives_logits or reads_features else int(settings.get("blocks", 1))
            shape = inputs, outputs, heads, None if blocks == 1 else blocks
            if self.is_linear(number):
                self.lins.append(Linear(inputs, outputs, bias=self.kind != "lightgcn"))
            elif self.kind == "gcn2":
                alpha, theta = float(settings["alpha"]), float(settings["theta"])
                self.convs.append(nn.GCN2Conv(outputs, alpha, theta, number))
            elif self.relations and self.kind != "rgcn":
                each = ModuleList(make_layer(settings, *shape) for _ in range(self.relations))
                self.convs.append(ModuleDict({"relations": each}))
            else:
                self.convs.append(make_layer(settings, *shape))
            if is_hidden:
                self.norms.append(make_norm(settings["norm"], outputs))
            if is_hidden and self.has("feed_forward"):
                block = {name: Linear(outputs, outputs) for name in "01"}
                norm = make_norm(settings["norm"], outputs)
                self.feed_forward.append(ModuleDict({**block, "norm": norm}))
        hops = int(settings["hops"])
        if self.kind == "agnn":
            self.convs.extend(nn.AGNNConv(requires_grad=hop > 0) for hop in range(hops))
        if self.kind == "appnp":
            self.convs.append(nn.APPNP(hops, float(settings["alpha"])))
        if self.kind == "lightgcn":
            self.convs.extend(nn.LGConv() for _ in range(hops))

    def add_maps(self, widths: list[int]) -> None:
        settings, self.maps = self.settings, ModuleDict()
        if self.has("input_map"):
            self.maps["input"] = Linear(widths[0], widths[1])
        read = widths[-2] * (self.depth if self.has("jump") else 1)
        if "level" in settings and "decoder" not in settings:
            self.maps["head"] = Linear(
                read * (3 if settings["level"] == "edges" else 1), widths[-2]
            )
            read = widths[-2]
        if "head_features" in settings:
            self.maps["edge"] = Linear(int(settings["head_features"]), read, bias=False)
        if self.has("output_map"):
            self.maps["output"] = Linear(read, widths[-1])
        if settings.get("decoder") == "distmult":
            vectors = torch.ones(int(settings.get("link_relations", 1)), widths[-1])
            self.decoder = torch.nn.ParameterDict({"rel_emb": vectors})

    def along(self, conv: torch.nn.Module, x: Tensor, edges: Edges, first: Tensor) -> Tensor:
        if isinstance(conv, ModuleDict):
            each = enumerate(conv["relations"].children())
            outputs = [self.along(own, x, edges.of_relation(i), first) for i, own in each]
            return torch.stack(outputs).mean(0)
        given: list[Tensor | None] = [edges.ends]
        if self.kind in ("gcn", "sgc", "tag", "appnp", "lightgcn", "gcn2"):
            given.append(edges.weights)
        elif self.kind == "rgcn":
            given.append(0 * edges.ends[0] if edges.relations is None else edges.relations)
        elif "edge_features" in self.settings:
            given.append(self.edge_features(edges.attributes))
        elif self.kind == "gine":
            given.append(x.new_zeros(edges.ends.size(1), x.size(1)))
        result: Tensor = conv(x, first, *given) if self.kind == "gcn2" else conv(x, *given)
        return result

    def layers(self, x: Tensor, edges: Edges) -> list[Tensor]:
        """What each layer reads, and then what the last gives."""
        x = self.features(x)
        rows = [self.maps["input"](x) if self.has("input_map") else x]
        lins = iter(self.lins)
        for number in range(self.depth):
            x, is_last = rows[-1], number + 1 == self.depth
            for conv in self.convs if is_last and self.kind == "agnn" else []:
                x = self.along(conv, x, edges, x)
            if number == len(self.norms):
                rows[-1] = x
            if self.is_linear(number):
                y = next(lins)(self.dropout(x))
            else:
                conv = self.convs[number - (self.kind == "gcn2")]
                y = self.along(conv, self.dropout(x), edges, rows[min(number, 1)])
            if is_last and self.kind in ("appnp", "lightgcn"):
                hops = [y]
                for conv in self.convs:
                    hops.append(self.along(conv, hops[-1], edges, y))
                y = hops[-1] if self.kind == "appnp" else torch.stack(hops).mean(0)
            rows.append(y if number == len(self.norms) else self.finished(number, x, y))
        return rows

    def finished(self, number: int, x: Tensor, y: Tensor) -> Tensor:
        z: Tensor = self.activation(self.norms[number](y))
        if self.has("residual") and (number > 0 or self.has("input_map")):
            z = x + z
        if self.feed_forward:
            norm, first, second = map(self.feed_forward[number].get_submodule, ("norm", "0", "1"))
            z = z + second(self.dropout(self.activation(first(norm(z)))))
        return z

    def hidden(self, x: Tensor, edges: Tensor, *values: Tensor | None) -> Tensor:
        """What the last layer reads, or the output map."""
        rows = self.layers(x, Edges(edges, *values))
        return rows[-1 if self.has("output_map") else -2]

    def forward(
        self,
        x: Tensor,
        edges: Tensor,
        weights: Tensor | None = None,
        edge_attr: Tensor | None = None,
        edge_type: Tensor | None = None,
        *,
        batch: Tensor | None = None,
        graphs: int | None = None,
        pairs: Tensor | None = None,
        pair_attr: Tensor | None = None,
    ) -> Tensor:
        """A model of graphs needs each node's as `batch`, and one of edges those as `pairs`."""
        rows = self.layers(x, Edges(edges, weights, edge_attr, edge_type))
        if not self.has("output_map"):
            return rows[-1]
        parts = rows[1:] if self.has("jump") else rows[-1:]
        if batch is not None:
            parts = [scatter(part, batch, 0, graphs, self.settings["pooling"]) for part in parts]
        if pairs is not None:
            parts = [one for part in parts for one in (*part[pairs], part[pairs].prod(0))]
        x = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        if "head" in self.maps:
            x = self.maps["head"](x)
            if "edge" in self.maps:
                x = x + self.maps["edge"](self.edge_features(pair_attr))
            x = self.activation(x)
        logits: Tensor = self.maps["output"](self.dropout(x))
        return logits


def load(path: Path | str) -> Network:
    weights = load_file(path)
    with safe_open(path, "pt") as file:
        network = Network(file.metadata(), [name.removesuffix(".scale") for name in weights])
    network.load_state_dict(weights)
    return network.eval()
