"""Exported GNNs run on our own aggregation and attention, on edges that their plans keep."""

import itertools
import json
import math
import re

import numpy as np
import pytest
import torch
from onnx.helper import make_node
from support.kernels import assert_passes_messages, kernels_of
from support.onnx_models import (
    ANY_GRAPH,
    RANDOM,
    assert_as_in_onnxruntime,
    export,
    graph_of,
    normal,
    save_model,
)
from torch_geometric import nn as pyg
from torch_geometric.nn import models

import vicinal


def exported(folder, kind, **options):
    torch.manual_seed(0)
    module = getattr(models, kind)(8, 16, 2, 7, **options)
    return export(folder / "gnn.onnx", module, graph_of(30, 90), ANY_GRAPH)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
@pytest.mark.parametrize(
    ("kind", "options", "op"),
    [
        ("GCN", {}, "aggregate"),
        ("GraphSAGE", {}, "aggregate"),
        ("GIN", {}, "aggregate"),
        ("GAT", {}, "attention"),
        ("GAT", {"heads": 4}, "attention"),
        ("GAT", {"heads": 2, "v2": True}, "attention"),
    ],
)
def test_a_planned_run_does_nothing_for_each_edge_but_pass_its_message(
    device, tmp_path, kind, options, op, precision, tolerance
):
    path, inputs = exported(tmp_path, kind, **options), graph_of(300, 9000)
    model = vicinal.compile_model(path, device=device.type, precision=precision)
    assert_as_in_onnxruntime(model, path, inputs, tolerance)
    assert_passes_messages(model, inputs, device, op)


LAYERS = {
    "gatv2": lambda: pyg.GATv2Conv(8, 6, heads=3, edge_dim=2, add_self_loops=False),
    "transformer": lambda: pyg.TransformerConv(8, 4, heads=2, edge_dim=2),
    "gine": lambda: pyg.GINEConv(torch.nn.Linear(8, 5), edge_dim=2),
    "crystal": lambda: pyg.CGConv(8, 2),
    "gated": lambda: pyg.ResGatedGraphConv(8, 7),
    "cosine": pyg.AGNNConv,
    "softmax of channels": lambda: pyg.GENConv(8, 8),
    "film": lambda: pyg.FiLMConv(8, 12),
}


def exported_layer(folder, layer):
    """Its path, and a function from the numbers of nodes and edges to its inputs."""
    names = ["x", "edge_index"]
    if isinstance(layer, pyg.GATv2Conv | pyg.TransformerConv | pyg.GINEConv | pyg.CGConv):
        names.append("edge_attr")

    def inputs(nodes, edges):
        return dict(zip(names, [*graph_of(nodes, edges).values(), normal(edges, 2)], strict=False))

    module = pyg.Sequential(", ".join(names), [(layer, ", ".join(names) + " -> x")])
    free = {key: (ANY_GRAPH | {"edge_attr": {0: "edges"}})[key] for key in names}
    return export(folder / "m.onnx", module, inputs(30, 90), free), inputs


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
@pytest.mark.parametrize("name", LAYERS)
def test_other_messages_are_never_stored(device, tmp_path, name, precision, tolerance):
    torch.manual_seed(0)
    path, inputs = exported_layer(tmp_path, LAYERS[name]())
    model = vicinal.compile_model(path, device=device.type, precision=precision)
    assert_as_in_onnxruntime(model, path, graph := inputs(300, 9000), tolerance)
    with vicinal.profile(device=device.type) as found:
        model(graph)
    shapes = [json.loads(shape) for row in found.ops for shape in re.findall(r"\[.*", row["name"])]
    # The edges' own features may be copied.
    assert max(map(math.prod, shapes)) <= 9000 * 2, [row["name"] for row in found.ops]


PLAIN = {
    "gcn": lambda: pyg.GCNConv(8, 4),
    "sage": lambda: pyg.SAGEConv(8, 4, project=True),
    "gat": lambda: pyg.GATConv(8, 4, heads=2),
    "mlp": lambda: pyg.EdgeConv(pyg.MLP([16, 12, 4], norm=None), "mean"),
}


@pytest.mark.parametrize("name", LAYERS | PLAIN)
def test_one_node_one_edge_or_as_many_of_each_are_graphs_too(tmp_path, name):
    torch.manual_seed(0)
    path, inputs = exported_layer(tmp_path, (LAYERS | PLAIN)[name]())
    model = vicinal.compile_model(path, device="cpu")
    for nodes, edges in itertools.product([1, 2, 8], repeat=2):
        assert_as_in_onnxruntime(model, path, inputs(nodes, edges))


def test_an_mlp_on_edges_keeps_the_digits_of_near_points(device, tmp_path):
    torch.manual_seed(0)
    first = torch.nn.Linear(16, 16)
    first.weight.data[:, :8] = 0
    layer = pyg.EdgeConv(
        torch.nn.Sequential(first, torch.nn.ReLU(), torch.nn.Linear(16, 20)), "add"
    )
    inputs = graph_of(100, 2000)
    inputs["x"] += 1e5
    path = export(tmp_path / "m.onnx", layer, inputs)
    model = vicinal.compile_model(path, device=device.type)
    assert_as_in_onnxruntime(model, path, inputs)
    assert kernels_of(model, inputs, device)["messages to targets"] == 1


def random_messages(random, heads, channels):
    """Layers on [edge, head, channel], or on what broadcasts to that, and the last one's name."""
    nodes = [
        make_node("Gather", ["x", "sources"], ["v0"]),
        make_node("Gather", ["x", "targets"], ["v1"]),
        make_node("Gather", ["per_head", "targets"], ["v2"]),
        make_node("Gather", ["table", "kinds"], ["v3"]),
        make_node("MatMul", ["features", "weights"], ["mapped"]),
        make_node("Reshape", ["mapped", "shape"], ["v4"]),
    ]
    values = [*(f"v{i}" for i in range(5)), "scalars", "row"]
    of_one = ["Relu", "Tanh", "Sigmoid", "Abs", "Elu", "LeakyRelu", "Softplus", "Cos", "Neg", "Erf"]
    for step in range(random.integers(2, 40 if heads * channels == 6 else 9)):
        a, b, c = values[-1] if step else "v0", *random.choice(values, 2)
        values.append(name := f"m{step}")
        match random.choice(["one", "two", "two", "two", "sum", "choice"]):
            case "one":
                nodes.append(make_node(random.choice(of_one), [a], [name]))
            case "two":
                op = random.choice(["Add", "Sub", "Mul", "Max", "Min"])
                nodes.append(make_node(op, [a, b][:: random.choice([1, -1])], [f"t{step}"]))
                nodes.append(make_node("Softsign", [f"t{step}"], [name]))
            case "sum":
                op, axes = random.choice(["ReduceSum", "ReduceMean", "ReduceMax"]), ["last", "head"]
                nodes.append(make_node(op, [a, axes[random.random() < 0.2]], [f"t{step}"]))
                nodes.append(make_node("Mul", [f"t{step}", b], [name]))
            case "choice":
                nodes.append(make_node("Greater", [b, "scalars"], [f"t{step}"]))
                nodes.append(make_node("Xor", [f"t{step}", "mask"], [f"u{step}"]))
                nodes.append(
                    make_node("Where", [random.choice(["t", "u"]) + str(step), a, c], [name])
                )
    return [*nodes, make_node("Mul", [values[-1], "v0"], ["messages"])]


def test_random_messages_give_what_onnxruntime_gives(device, tmp_path):
    regions = 0
    for seed in range(count := 300 if device.type == "cpu" else 15):
        random = np.random.default_rng(seed)
        heads, channels = [(1, 6), (2, 3), (4, 8), (1, 2), (3, 100)][seed % 5]
        inputs = {"sources": random.integers(0, 9, 70), "targets": random.integers(-9, 8, 70)}
        inputs |= {"kinds": random.integers(0, 3, 70), "mask": random.random((70, 1, 1)) < 0.5}
        shapes = {"x": (9, heads, channels), "per_head": (9, heads, 1), "features": (70, 3)}
        shapes |= {"scalars": (70, 1, 1), "table": (3, heads, channels)}
        shapes |= {"weights": (3, heads * channels), "row": (1, heads, channels)}
        inputs |= {name: random.standard_normal(each, np.float32) for name, each in shapes.items()}
        weights = {name: inputs.pop(name) for name in ("table", "weights", "row")}
        weights |= {"shape": [-1, heads, channels], "last": [2], "head": [1]}
        reduction = random.choice(["add", "max", "min"])
        nodes = [
            *random_messages(random, heads, channels),
            make_node("Unsqueeze", ["targets", "head"], ["places"]),
            make_node("ScatterND", ["x", "places", "messages"], ["y"], reduction=reduction),
        ]
        path = save_model(tmp_path / f"{seed}.onnx", nodes, inputs, weights=weights)
        model = vicinal.compile_model(path, device=device.type)
        assert_as_in_onnxruntime(model, path, inputs)
        regions += "scatter" not in kernels_of(model, inputs, device)
    assert regions > count / 2


def test_the_plan_is_kept_only_while_the_edges_stay_the_same(device, tmp_path):
    path, inputs = exported(tmp_path, "GraphSAGE"), graph_of(50, 400)
    model = vicinal.compile_model(path, device=device.type)

    def plans_after_run():
        inputs["x"] = normal(50, 8)
        assert_as_in_onnxruntime(model, path, inputs)
        return model.plans_made

    assert (plans_after_run(), plans_after_run()) == (1, 1)
    edges = inputs["edge_index"]
    edges[:, [0, 1]] = edges[::-1, [0, 1]]
    assert plans_after_run() == 2
    edges[:, [0, 1]] = edges[::-1, [0, 1]]
    assert plans_after_run() == 2
    for end in 0, 1:
        wrong = edges.copy()
        wrong[end, 7] = 50
        with pytest.raises(vicinal.NodeIdError, match="50 entries"):
            model(inputs | {"edge_index": wrong})
    assert plans_after_run() == 2
    for _ in range(12):  # edges that are always new stop costing plans
        edges[:] = RANDOM.integers(0, 50, edges.shape)
        plans = plans_after_run()
    assert plans <= 7


@pytest.mark.parametrize("reduction", ["add", "max", "min"])
def test_weights_and_start_values_may_change_with_each_run(device, tmp_path, reduction):
    nodes = [
        make_node("Gather", ["x", "sources"], ["rows"]),
        make_node("Mul", ["rows", "weights"], ["messages"]),
        make_node("ScatterND", ["start", "targets", "messages"], ["y"], reduction=reduction),
    ]
    # Two sets of nodes, some of which get nothing; an index may count from the end.
    edges = {"sources": RANDOM.integers(-9, 9, 60), "targets": RANDOM.integers(-20, 20, (60, 1))}

    def inputs():
        return edges | {"x": normal(9, 5), "weights": normal(60, 1), "start": normal(70, 5)}

    path = save_model(tmp_path / "m.onnx", nodes, inputs())
    model = vicinal.compile_model(path, device=device.type)
    for _ in range(2):
        assert_as_in_onnxruntime(model, path, inputs())
    assert kernels_of(model, inputs(), device)["aggregate"] == model.plans_made == 1
