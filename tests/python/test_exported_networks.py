"""An exported network on each edge runs on tiles of the edges, and stores no row for each."""

import json
import math
import re
import warnings

import numpy as np
import pytest
import torch
from onnx.helper import make_node
from support.kernels import kernels_of
from support.onnx_models import (
    ANY_GRAPH,
    assert_as_in_onnxruntime,
    export,
    graph_of,
    normal,
    save_model,
)
from torch import nn
from torch_geometric import nn as pyg

import vicinal

NODES, WIDTH = 500, 128
TILED = "messages in tiles"


def edges_on(device):
    """They fill three tiles at that width, and a part of a fourth."""
    return (2**12 if device.type == "cpu" else 2**20) * 3 + 77


def skewed_graph(edges, width=8):
    """Node 1 has more in-edges than a CPU's tile, and most of the others have none."""
    inputs = graph_of(NODES, edges, width)
    inputs["edge_index"][1, :12_000:2] = 1
    inputs["edge_index"][1] %= NODES // 3
    return inputs


def mlp(*layers, inputs=16, outputs=20):
    return nn.Sequential(nn.Linear(inputs, WIDTH), *layers, nn.Linear(WIDTH, outputs))


class Residual(nn.Linear):
    def forward(self, x):
        return x + 0.5 * super().forward(nn.functional.gelu(x))


class Gated(pyg.MessagePassing):
    """Its network gives one number for each edge."""

    def __init__(self):
        super().__init__("add")
        self.gate = mlp(nn.SiLU(), outputs=1)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return self.gate(torch.cat([x_i, x_i * x_j], 1)).sigmoid() * x_j


LAYERS = {
    "mean": lambda: pyg.EdgeConv(mlp(nn.ReLU()).append(nn.Tanh()), "mean"),
    "layer norm": lambda: pyg.EdgeConv(mlp(nn.LayerNorm(WIDTH), nn.Tanh()), "add"),
    "batch norm": lambda: pyg.EdgeConv(
        mlp(nn.BatchNorm1d(WIDTH), nn.ReLU6()).append(nn.ReLU()), "add"
    ),
    "residual": lambda: pyg.EdgeConv(mlp(Residual(WIDTH, WIDTH), nn.Softmax(1)), "mean"),
    "gate": Gated,
    "matrices": lambda: pyg.NNConv(8, 16, mlp(nn.ReLU(), inputs=2, outputs=WIDTH), "mean"),
    "wide features": lambda: pyg.GINEConv(nn.Linear(WIDTH, 4), edge_dim=40),
}


def largest_array(model, inputs, device):
    with vicinal.profile(device=device.type) as found:
        model(inputs)
    shapes = [json.loads(shape) for row in found.ops for shape in re.findall(r"\[.*", row["name"])]
    return max(map(math.prod, shapes))


@pytest.mark.parametrize("name", LAYERS)
def test_no_value_has_a_row_for_each_edge(device, tmp_path, name):
    torch.manual_seed(0)
    of_edges = {"matrices": 2, "wide features": 40}.get(name)

    def inputs(edges):
        graph = skewed_graph(edges, WIDTH if name == "wide features" else 8)
        return graph | ({"edge_attr": normal(edges, of_edges)} if of_edges else {})

    free = ANY_GRAPH | ({"edge_attr": {0: "edges"}} if of_edges else {})
    path = export(tmp_path / "m.onnx", LAYERS[name](), inputs(90), free)
    model = vicinal.compile_model(path, device=device.type)
    graph = inputs(edges := edges_on(device))
    for _ in range(2):
        graph["x"] = normal(*graph["x"].shape)
        assert_as_in_onnxruntime(model, path, graph, 1e-3)
    assert kernels_of(model, graph, device)[TILED] == model.plans_made == 1
    assert largest_array(model, graph, device) <= max(4 * edges, 2 * NODES * WIDTH)


@pytest.mark.parametrize("reduction", ["add", "mean"])
def test_the_last_linear_map_follows_the_sum(device, tmp_path, reduction):
    torch.manual_seed(0)
    layer = pyg.EdgeConv(mlp(nn.ReLU()), reduction)
    path = export(tmp_path / "m.onnx", layer, skewed_graph(90), ANY_GRAPH)
    model = vicinal.compile_model(path, device=device.type)
    graph = skewed_graph(edges := 20_000)
    for _ in range(2):
        graph["x"] = normal(*graph["x"].shape)
        assert_as_in_onnxruntime(model, path, graph, 1e-3)
    assert TILED not in kernels_of(model, graph, device)
    assert largest_array(model, graph, device) <= 8 * edges


class OfEdgesAlone(pyg.MessagePassing):
    def __init__(self, reduction, last):
        super().__init__(reduction)
        self.network = nn.Sequential(nn.Linear(3, WIDTH), last)

    def forward(self, x, edge_index, edge_attr):
        return self.propagate(edge_index, size=(x.size(0),) * 2, edge_attr=edge_attr) + x[:, :1]

    def message(self, edge_attr):
        return self.network(edge_attr)


@pytest.mark.parametrize(("reduction", "last"), [("add", nn.ReLU()), ("mean", nn.Tanh())])
def test_a_message_that_reads_no_node_is_not_stored(device, tmp_path, reduction, last):
    def inputs(edges):
        return skewed_graph(edges) | {"edge_attr": normal(edges, 3)}

    free = ANY_GRAPH | {"edge_attr": {0: "edges"}}
    path = export(tmp_path / "m.onnx", OfEdgesAlone(reduction, last), inputs(90), free)
    model = vicinal.compile_model(path, device=device.type)
    graph = inputs(edges := 20_000)
    assert_as_in_onnxruntime(model, path, graph, 1e-3)
    assert largest_array(model, graph, device) <= 4 * edges


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_so_it_is_under_max_as_torch_exports_it(device, tmp_path, precision, tolerance):
    torch.manual_seed(0)
    graph = skewed_graph(2 * edges_on(device))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        layer = pyg.EdgeConv(mlp(nn.ReLU())).eval()
        arguments = tuple(map(torch.from_numpy, graph.values()))
        torch.onnx.export(layer, arguments, path := tmp_path / "m.onnx", input_names=list(graph))
    model = vicinal.compile_model(path, device=device.type, precision=precision)
    assert_as_in_onnxruntime(model, path, graph, tolerance)
    assert kernels_of(model, graph, device)[TILED] == 1


def two_layers(reduction, outputs=("y",), last="Identity"):
    nodes = [
        make_node("Gather", ["x", "sources"], ["rows"]),
        make_node("Mul", ["rows", "scales"], ["scaled"]),
        make_node("MatMul", ["scaled", "first"], ["hidden"]),
        make_node("Softsign", ["hidden"], ["active"]),
        make_node("Gemm", ["active", "second"], ["mapped"], alpha=0.01, transB=1),
        make_node(last, ["mapped"], ["messages"]),
        make_node("ScatterND", ["start", "targets", "messages"], ["y"], reduction=reduction),
    ]
    weights = {"first": normal(8, WIDTH), "second": normal(5, WIDTH)}
    return {"nodes": nodes, "weights": weights, "outputs": outputs}


def bipartite(edges):
    ends = skewed_graph(edges)["edge_index"]
    inputs = {"sources": ends[0] - NODES, "targets": ends[1, :, None] - 200}
    return inputs | {"x": normal(NODES, 8), "scales": normal(edges, 1), "start": normal(200, 5)}


@pytest.mark.parametrize(
    ("reduction", "last", "tiled"),
    [("add", "Identity", 0), ("add", "Tanh", 1), ("max", "Identity", 1), ("min", "Identity", 1)],
)
def test_start_values_count_and_ids_are_checked(device, tmp_path, reduction, last, tiled):
    inputs = bipartite(edges_on(device))
    path = save_model(tmp_path / "m.onnx", inputs=inputs, **two_layers(reduction, last=last))
    model = vicinal.compile_model(path, device=device.type)
    for end in "sources", "targets":
        wrong = inputs[end].copy()
        wrong[-1] = NODES
        with pytest.raises(vicinal.NodeIdError):
            model(inputs | {end: wrong})
    assert_as_in_onnxruntime(model, path, inputs, 1e-3)
    assert kernels_of(model, inputs, device)[TILED] == tiled


def test_messages_that_are_outputs_too_are_computed_once(device, tmp_path):
    inputs = bipartite(edges_on(device))
    path = save_model(tmp_path / "m.onnx", inputs=inputs, **two_layers("add", ("y", "messages")))
    model = vicinal.compile_model(path, device=device.type)
    assert_as_in_onnxruntime(model, path, inputs, 1e-3)
    assert TILED not in kernels_of(model, inputs, device)


@pytest.mark.parametrize("reduction", ["add", "max"])
def test_edges_that_are_always_new_stay_right(tmp_path, reduction):
    inputs = bipartite(edges_on(torch.device("cpu")))
    path = save_model(tmp_path / "m.onnx", inputs=inputs, **two_layers(reduction))
    model = vicinal.compile_model(path, device="cpu")
    for _ in range(12):
        inputs["targets"] = np.roll(inputs["targets"], 1)
        assert_as_in_onnxruntime(model, path, inputs, 1e-3)
