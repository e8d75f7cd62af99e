"""Whole models, and ops in cases that ONNX's own tests do not reach, against onnxruntime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from onnx.helper import make_node
from support.onnx_models import (
    ANY_GRAPH,
    RANDOM,
    assert_as_in_onnxruntime,
    export,
    graph_of,
    normal,
    save_model,
)
from support.scripts import ROOT
from torch import nn
from torch_geometric.nn import models

import vicinal


@pytest.mark.parametrize("kind", ["GCN", "GraphSAGE", "GIN", "GAT"])
def test_a_pyg_export_runs_on_graphs_of_other_sizes(device, tmp_path, kind):
    torch.manual_seed(0)
    module = getattr(models, kind)(8, 16, 2, 4)
    path = export(tmp_path / "gnn.onnx", module, graph_of(30, 90), ANY_GRAPH)
    model = vicinal.compile_model(path, device=device.type)
    for nodes, edges in (30, 90), (30, 90), (700, 20_000), (5, 1), (5, 0):
        assert_as_in_onnxruntime(model, path, graph_of(nodes, edges))


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layers = kind(6, 10, num_layers=2, bidirectional=True)

    def forward(self, x):
        return self.layers(x)[0]


def vision():
    depthwise = Residual(
        nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.ReLU6(), nn.Conv2d(16, 16, 1)
    )
    stem = nn.Conv2d(3, 16, 7, 2, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    wider = (
        nn.ConvTranspose2d(16, 8, 3, 2, groups=2),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
    )
    head = nn.GroupNorm(2, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)
    return nn.Sequential(*stem, depthwise, *wider, *head)


DENSE = {
    "vision": (vision, (3, 40, 36)),
    "transformer": (
        lambda: nn.Sequential(
            nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True)
        ),
        (50, 32),
    ),
    "lstm": (lambda: Recurrent(nn.LSTM), (3, 6)),
    "gru": (lambda: Recurrent(nn.GRU), (3, 6)),
}


@pytest.mark.parametrize("kind", DENSE)
def test_a_torch_export_runs_at_any_length_of_its_first_axis(device, tmp_path, kind):
    torch.manual_seed(0)
    make, shape = DENSE[kind]
    path = export(tmp_path / "net.onnx", make(), {"x": normal(2, *shape)}, {"x": {0: "count"}})
    model = vicinal.compile_model(path, device=device.type)
    for count in 2, 9, 2:
        assert_as_in_onnxruntime(model, path, {"x": normal(count, *shape)})
    assert model.plans_made == 2


def scatter(reduction):
    updates = {"x": normal(7, 5), "i": RANDOM.integers(-7, 7, (3000, 5)), "u": normal(3000, 5)}
    return "ScatterElements", updates, {"reduction": reduction}


def resize(scales):
    inputs = {"x": normal(10, 10), "roi": normal(0), "scales": np.array(scales, np.float32)}
    return (
        "Resize",
        inputs,
        {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    )


CASES = {
    "long sum": ("ReduceSum", {"x": normal(3, 70_001), "axes": np.array([1])}, {}),
    "long max of columns": ("ReduceMax", {"x": normal(20_001, 3), "axes": np.array([0])}, {}),
    "argmin": ("ArgMin", {"x": normal(4, 9001)}, {"axis": 1}),
    "softmax": ("Softmax", {"x": 30 * normal(3, 700, 5)}, {"axis": 1}),
    "scan": (
        "CumSum",
        {"x": RANDOM.integers(-9, 9, (2, 40_003)), "axis": np.array(1)},
        {"reverse": 1},
    ),
    "non-zero": ("NonZero", {"x": RANDOM.random((37, 5, 61)) < 0.3}, {}),
    "top k with ties": (
        "TopK",
        {"x": normal(5, 999, 3).round(1), "k": np.array([400])},
        {"axis": 1},
    ),
    "batched product": ("MatMul", {"a": normal(2, 1, 33, 65), "b": normal(3, 65, 17)}, {}),
    "scatter add": scatter("add"),
    "scatter max": scatter("max"),
    "scatter": scatter("none"),
    "scales that floats round down": resize([0.7, 1.2]),
    "mean of large integers": ("ReduceMean", {"x": np.full(2, 2e9, np.int32)}, {}),
    "wide range": (
        "Range",
        {
            name: np.array(value, np.int32)
            for name, value in zip("abc", (-2e9, 2e9, 1e9), strict=True)
        },
        {},
    ),
    "no boxes": (
        "NonMaxSuppression",
        {"boxes": normal(1, 0, 4), "scores": normal(1, 3, 0), "most": np.array([5])},
        {},
    ),
    "odd power": ("Pow", {"x": np.full(1, -1, np.float32), "n": np.array([2**24 + 1])}, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_an_op_at_size_or_at_an_edge(device, tmp_path, case):
    op, inputs, attributes = CASES[case]
    outputs = ["y", "places"] if op == "TopK" else ["y"]
    path = save_model(
        tmp_path / "op.onnx", [make_node(op, inputs, outputs, **attributes)], inputs, outputs
    )
    assert_as_in_onnxruntime(vicinal.compile_model(path, device=device.type), path, inputs)


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "ScatterElements"])
def test_an_index_out_of_range_is_an_error_and_the_model_goes_on(device, tmp_path, op):
    inputs = {"x": normal(4), "i": np.array([3, -4])}
    inputs |= {"u": normal(2)} if op == "ScatterElements" else {}
    path = save_model(tmp_path / "op.onnx", [make_node(op, inputs, ["y"], name="pick")], inputs)
    model = vicinal.compile_model(path, device=device.type)
    for wrong in 4, -5, 2**62:
        with pytest.raises(vicinal.NodeIdError, match=f"{op} 'pick'.*4 entries"):
            model(inputs | {"i": np.array([0, wrong])})
        assert_as_in_onnxruntime(model, path, inputs)


def test_an_index_is_checked_on_an_axis_of_one_entry(device, tmp_path):
    inputs = {"x": normal(1, 3), "i": np.array([5])}
    path = save_model(tmp_path / "op.onnx", [make_node("Gather", inputs, ["y"])], inputs)
    with pytest.raises(vicinal.NodeIdError):
        vicinal.compile_model(path, device=device.type)(inputs)


def test_sequences_may_be_shorter_than_their_batch_but_no_longer(device, tmp_path):
    weights = {"w": normal(2, 16, 5), "r": normal(2, 16, 4), "b": normal(2, 32)}
    inputs = {"x": normal(3, 3, 5), "lengths": np.array([0, 2, 3], np.int32), "h": normal(2, 3, 4)}
    outputs = ["y", "hidden", "cell"]
    layer = make_node(
        "LSTM", ["x", *weights, "lengths", "h"], outputs, hidden_size=4, direction="bidirectional"
    )
    path = save_model(tmp_path / "lstm.onnx", [layer], inputs, outputs, weights)
    model = vicinal.compile_model(path, device=device.type)
    assert_as_in_onnxruntime(model, path, inputs)
    no_steps = {"x": inputs["x"][:0], "lengths": 0 * inputs["lengths"]}
    assert_as_in_onnxruntime(model, path, inputs | no_steps)
    with pytest.raises(vicinal.InputError, match="a sequence's length"):
        model(inputs | {"lengths": np.array([0, 2, 4], np.int32)})


def test_inputs_go_by_place_or_name_from_any_thread(device, tmp_path):
    a, b = normal(3, 2), normal(2, 3).T
    path = save_model(tmp_path / "op.onnx", [make_node("Sub", "ab", ["y"])], {"a": a, "b": b})
    model = vicinal.compile_model(path, device=device.type)
    assert model.inputs == {"a": "float32 [?, ?]", "b": "float32 [?, ?]"}
    np.testing.assert_array_equal(model(torch.from_numpy(a), b=b.astype(">f4"))["y"], a - b)
    with ThreadPoolExecutor(3) as pool:
        for i, result in enumerate(pool.map(lambda i: model(a * i, b)["y"], range(20))):
            np.testing.assert_array_equal(result, a * i - b)
    for arguments, cause in [
        ({"a": a}, "'b' is missing"),
        ({"a": a, "b": b, "c": b}, "no input 'c'; its inputs are 'a', 'b'"),
        ({"a": a, "b": b.astype(float)}, r"'b' is float64 \[3, 2\], but must be float32"),
        ({"a": a, "b": b[0]}, r"is float32 \[2\], but must be"),
        ({"a": a, "b": b.T}, r"Sub 'y': the shapes \[3, 2\] and \[2, 3\] do not broadcast"),
    ]:
        with pytest.raises(vicinal.InputError, match=cause):
            model(**arguments)


def test_a_large_output_is_used_again_only_once_nothing_views_it(device, tmp_path):
    x = normal(1000, 500)
    path = save_model(tmp_path / "op.onnx", [make_node("Neg", "x", ["y"])], {"x": x})
    model = vicinal.compile_model(path, device=device.type)
    rows = [torch.from_numpy(model(x * i)["y"])[7] for i in range(5)]
    for i, row in enumerate(rows):
        np.testing.assert_array_equal(row, -i * x[7])
    del rows, row
    addresses = set()
    for i in range(9):
        y = model(x * i)["y"]
        addresses.add(y.ctypes.data)
    assert len(addresses) == 2


def test_a_model_outlives_its_file(tmp_path):
    x, nodes = normal(5000), [make_node("Add", "xw", "y")]
    model = vicinal.compile_model(
        save_model(tmp_path / "m.onnx", nodes, {"x": x}, weights={"w": x})
    )
    (tmp_path / "m.onnx").write_bytes(b"")
    np.testing.assert_array_equal(model(x)["y"], 2 * x)


def test_the_manual_lists_the_ops_that_there_are():
    assert vicinal._native.describe_ops() in (ROOT / "docs" / "run.md").read_text()
