"""Exported GNNs run on our own aggregation and attention, on edges that their plans keep."""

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
    ],
)
def test_a_planned_run_does_nothing_for_each_edge_but_pass_its_message(
    device, tmp_path, kind, options, op, precision, tolerance
):
    path, inputs = exported(tmp_path, kind, **options), graph_of(300, 9000)
    model = vicinal.compile_model(path, device=device.type, precision=precision)
    assert_as_in_onnxruntime(model, path, inputs, tolerance)
    assert_passes_messages(model, inputs, device, op)


def test_attention_that_we_lack_still_runs_and_sorts_its_edges_once(device, tmp_path):
    path, inputs = exported(tmp_path, "GAT", heads=2, v2=True), graph_of(50, 400)
    model = vicinal.compile_model(path, device=device.type)
    assert_as_in_onnxruntime(model, path, inputs)
    kernels = kernels_of(model, inputs, device)
    assert kernels["scatter"] > 0
    assert kernels["sort"] == 0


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
