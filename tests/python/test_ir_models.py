"""Whole models that OpenVINO converted, and state, against its CPU plugin."""

import warnings

import numpy as np
import pytest
import torch
from support import onnx_models
from support.ir_models import assert_as_in_openvino, ov, request_for, save_ir
from support.kernels import ONEDNN, assert_passes_messages, kernels_of
from support.onnx_models import normal
from support.scripts import ROOT
from torch import nn
from torch_geometric.nn import models

import vicinal

ops = ov.opset16


def graph_of(nodes, edges):
    return tuple(onnx_models.graph_of(nodes, edges).values())


def convert(path, module, inputs):
    """With the converter's defaults: every size is free, and the weights are float16."""
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        example = tuple(map(torch.from_numpy, inputs))
        ov.save_model(ov.convert_model(module.eval(), example_input=example), path)
    return path


@pytest.fixture(scope="module", params=["GCN", "GraphSAGE", "GIN", "GAT"])
def gnn(request, tmp_path_factory):
    torch.manual_seed(0)
    options = {"heads": 2} if request.param == "GAT" else {}
    module = getattr(models, request.param)(8, 64, 2, 4, **options)
    path = tmp_path_factory.mktemp("ir") / f"{request.param}.xml"
    return convert(path, module, graph_of(30, 90))


def test_a_pyg_model_runs_on_graphs_of_other_sizes(device, gnn):
    model, request = vicinal.compile_model(gnn, device=device.type), request_for(gnn)
    assert model.inputs == {"x": "float32 [?, ?]", "edge_index": "int64 [?, ?]"}
    for nodes, edges in (30, 90), (30, 90), (700, 20_000), (5, 1), (5, 0):
        assert_as_in_openvino(model, request, graph_of(nodes, edges))


def test_a_planned_run_does_nothing_for_each_edge_but_pass_its_message(device, gnn):
    model = vicinal.compile_model(gnn, device=device.type)
    op = "attention" if gnn.stem == "GAT" else "aggregate"
    assert_passes_messages(model, onnx_models.graph_of(300, 9000), device, op)


def test_an_edge_to_no_node_is_an_error_and_the_model_goes_on(device, gnn):
    model = vicinal.compile_model(gnn, device=device.type)
    x, edges = graph_of(30, 90)
    wrong = edges.copy()
    wrong[:, 7] = 0, 30
    with pytest.raises(vicinal.NodeIdError, match=r"(Gather|ScatterElementsUpdate) '.*30 entries"):
        model(x, wrong)
    assert_as_in_openvino(model, request_for(gnn), (x, edges))


def vision():
    stem = nn.Conv2d(3, 8, 5, 2, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.ReLU6(), nn.Upsample(scale_factor=2)
    return nn.Sequential(*stem, *depthwise, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))


DENSE = {
    "vision": (vision, (3, 20, 18)),
    "transformer": (lambda: nn.TransformerEncoderLayer(32, 4, 64, activation="gelu"), (3, 32)),
    "lstm": (lambda: nn.LSTM(6, 10, num_layers=2, bidirectional=True), (3, 6)),
}


@pytest.mark.parametrize("kind", DENSE)
def test_a_torch_model_runs_at_any_length_of_its_first_axis(device, tmp_path, kind):
    torch.manual_seed(0)
    make, shape = DENSE[kind]
    path = convert(tmp_path / "net.xml", make(), [normal(2, *shape)])
    model, request = vicinal.compile_model(path, device=device.type), request_for(path)
    for count in 2, 9, 2:
        assert_as_in_openvino(model, request, [normal(count, *shape)])
    assert model.plans_made == 2


def fake_quantized(x, low, high, is_converted):
    """As NNCF writes it, or as a QuantizeLinear and a DequantizeLinear are converted."""
    limits = [np.float32(low), np.float32(high)]
    if not is_converted:
        return ops.fake_quantize(x, *limits, *limits, 256)
    step = np.float32((high - low) / 255)
    codes = ops.convert(ops.fake_quantize(x, *limits, *np.float32([-128, 127]), 256), np.int8)
    zero = ops.convert(ops.constant(np.int8(-128 - low / step)), np.float32)
    return (ops.convert(codes, np.float32) - zero) * ops.constant(step)


@pytest.mark.parametrize("is_converted", [False, True])
def test_fake_quantised_layers_run_on_bytes(device, tmp_path, is_converted):
    random = np.random.default_rng(0)
    w, v = (random.integers(-127, 128, shape, np.int8) for shape in [(16, 8, 3, 3), (5, 16 * 36)])

    def network(x):
        def weights(codes):
            return ops.convert(ops.constant(codes), np.float32) * ops.constant(np.float32(2**-9))

        # Steps that are powers of two make ties, which an odd zero point must not turn.
        image = fake_quantized(x, -101 / 32, 154 / 32, is_converted)
        y = ops.convolution(image, weights(w), [1, 1], [1, 1], [1, 1], [1, 1])
        rows = ops.reshape(fake_quantized(y, -33 / 64, 222 / 64, is_converted), [2, -1], False)
        return ops.matmul(rows, weights(v), False, True)

    def rounded(x, low, step):
        return np.rint(x / step - low).clip(0, 255) * step + low * step

    x = np.float32(random.integers(-300, 400, (2, 8, 6, 6)) / 64)
    path = save_ir(tmp_path / "m.xml", network, [x])
    image = torch.tensor(rounded(x, -101, 1 / 32)).double()
    y = nn.functional.conv2d(image, torch.tensor(w / 512), padding=1).numpy()
    model = vicinal.compile_model(path, device=device.type)
    [found] = model(x).values()
    np.testing.assert_allclose(found, rounded(y, -33, 1 / 64).reshape(2, -1) @ v.T / 512, atol=1e-5)
    if device.type == "cpu" and ONEDNN.exists():
        assert "convolution + bias + quantize" in kernels_of(model, x, device)


def variable(name, shape):
    info = ov.op.util.VariableInfo()
    info.data_shape, info.data_type, info.variable_id = ov.PartialShape(shape), ov.Type.f32, name
    return ov.op.util.Variable(info)


def save_with_state(path, shape, step):
    """`step` takes the input and the variable, and gives the variable's next value."""
    x, kept = ops.parameter([1, 3], np.float32, name="x"), variable("kept", shape)
    value = step(x, kept)
    ov.save_model(ov.Model([ops.result(ops.tanh(value))], [ops.assign(value, kept)], [x]), path)
    return path


def test_state_lasts_from_run_to_run_until_it_is_reset(device, tmp_path):
    path = save_with_state(
        tmp_path / "m.xml",
        [1, 3],
        lambda x, kept: ops.read_value(ops.constant(normal(1, 3)), kept) * x,
    )
    model, request = vicinal.compile_model(path, device=device.type), request_for(path)
    assert (len(model.inputs), len(model.outputs)) == (1, 1)
    for runs in 3, 2:
        for _ in range(runs):
            assert_as_in_openvino(model, request, [normal(1, 3)])
        model.reset_state()
        request.reset_state()


def test_state_may_begin_empty_and_grow(device, tmp_path):
    path = save_with_state(
        tmp_path / "m.xml", [-1, 3], lambda x, kept: ops.concat([ops.read_value(kept), x], 0)
    )
    model = vicinal.compile_model(path, device=device.type)
    for rows in normal(3, 3), normal(2, 3):
        for i, row in enumerate(rows):
            [all_so_far] = model(row[None]).values()
            np.testing.assert_allclose(all_so_far, np.tanh(rows[: i + 1]), atol=1e-6)
        model.reset_state()


def test_a_mean_of_integers_rounds_down(device, tmp_path):
    inputs = np.array([-1, 4], np.int32), np.array([0, 1]), np.array([-2, 3], np.int32)
    path = save_ir(
        tmp_path / "m.xml",
        lambda *xs: ops.scatter_elements_update(*xs, np.array(0), "mean"),
        inputs,
    )
    [means] = vicinal.compile_model(path, device=device.type)(*inputs).values()
    assert means.tolist() == [-2, 3]


def test_outputs_that_share_a_tensor_each_get_a_name(tmp_path):
    inputs = [normal(3)]
    path = save_ir(
        tmp_path / "m.xml", lambda x: [x.output(0)] * 2 + ops.negative(x).outputs() * 2, inputs
    )
    outputs = vicinal.compile_model(path, device="cpu")(*inputs)
    np.testing.assert_array_equal(list(outputs.values()), np.outer([1, 1, -1, -1], inputs[0]))


def test_a_mode_that_is_lacking_is_refused_by_name(tmp_path):
    inputs = normal(2, 3), normal(2, 3)
    path = save_ir(tmp_path / "m.xml", lambda a, b: ops.add(a, b, "PDPD", name="sum"), inputs)
    with pytest.raises(vicinal.InputError, match=r"Add.*auto_broadcast"):
        vicinal.compile_model(path, device="cpu")(*inputs)


def test_the_manual_lists_the_ops_that_there_are():
    assert vicinal._native.describe_ir_ops() in (ROOT / "docs" / "openvino.md").read_text()
