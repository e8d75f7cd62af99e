"""Work that real exports spell in costly or unusual ways, at sizes that ONNX's own tests lack."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node
from support.kernels import kernels_of
from support.onnx_models import RANDOM, assert_as_in_onnxruntime, normal, save_model

import vicinal

SEGMENT_SUMS = {
    "product": [make_node("Transpose", "h", "t"), make_node("MatMul", "tx", "y")],
    "sum": [
        make_node("Unsqueeze", ["h", "two"], "a"),
        make_node("Unsqueeze", ["x", "one"], "b"),
        make_node("Mul", "ab", "c"),
        make_node("ReduceSum", ["c", "zero"], "y", keepdims=0),
    ],
}


@pytest.mark.parametrize("spelling", SEGMENT_SUMS)
def test_a_segment_sum_by_one_hot_rows_stores_none_of_them(device, tmp_path, spelling):
    nodes, edges = 100_000, 500_000  # 200 GB of such rows
    inputs = {"i": RANDOM.integers(-nodes, nodes + 9, edges), "x": normal(edges, 4)}
    weights = {"n": nodes, "v": np.float32([0, 1]), "zero": [0], "one": [1], "two": [2]}
    layers = [make_node("OneHot", "inv", "h"), *SEGMENT_SUMS[spelling]]
    path = save_model(tmp_path / "m.onnx", layers, inputs, weights=weights)
    wanted, inside = np.zeros((nodes, 4)), inputs["i"] < nodes
    np.add.at(wanted, inputs["i"][inside], inputs["x"][inside])
    found = vicinal.compile_model(path, device=device.type)(inputs)["y"]
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("count", [1, 6])
def test_what_leads_to_sizes_that_the_data_decide_runs_once(device, tmp_path, count):
    layers, weights = [make_node("MatMul", "xw", "p")], {"w": normal(24, 40)}
    for k in range(count):
        weights[f"least{k}"] = np.float32(k + 0.5)
        layers.append(make_node("Greater", ["p", f"least{k}"], [f"is{k}"]))
        layers.append(make_node("NonZero", [f"is{k}"], [f"y{k}"]))
    inputs = {"x": normal(30, 24)}
    outputs = [f"y{k}" for k in range(count)]
    path = save_model(tmp_path / "m.onnx", layers, inputs, outputs, weights)
    model = vicinal.compile_model(path, device=device.type)
    for _ in range(3):
        assert_as_in_onnxruntime(model, path, inputs := {"x": normal(30, 24)})
    assert kernels_of(model, inputs, device)["matmul"] == 1


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_signals_of_any_length_are_convolved(device, tmp_path, op):
    random = np.random.default_rng(1)
    for trial in range(40 if device.type == "cpu" else 6):
        groups, size, stride, dilation = (int(random.choice(n)) for n in ([1, 1, 2, 6], 8, 8, 3))
        size, stride, dilation = size + 1, stride // 2 * 2 or 1, dilation + 1
        each = random.choice([1, 3, 16], 2).tolist()
        reach = (size - 1) * dilation + 1
        options = {"group": groups, "strides": [stride], "dilations": [dilation]}
        options["pads"] = random.integers((reach + 1) // 2, size=2).tolist()
        outputs = groups * each[op == "ConvTranspose"]
        weights = {"w": normal(groups * each[0], each[1], size), "b": normal(outputs)}
        layers = [make_node(op, "xwb", "c", **options), make_node("Relu", "c", "y")]
        example = {"x": normal(1, 1, 1)}
        path = save_model(tmp_path / f"{trial}.onnx", layers, example, weights=weights)
        model = vicinal.compile_model(path, device=device.type)
        for length in reach, reach + 40, 2100:
            x = normal(1 + trial % 3, groups * each[op == "Conv"], length)
            assert_as_in_onnxruntime(model, path, {"x": x}, least_scale=1)


@pytest.mark.parametrize("length", [1, 20, 1009, 4096, 30_000])
def test_a_fourier_transform_is_numpys(device, tmp_path, length):
    x = normal(3, length, 2)
    layers = [make_node("DFT", "x", "y"), make_node("DFT", "y", "z", inverse=1)]
    path = save_model(tmp_path / "m.onnx", layers, {"x": x}, "yz")
    spectrum, again = vicinal.compile_model(path, device=device.type)(x).values()
    wanted = np.fft.fft(x.astype(float) @ [1, 1j])
    np.testing.assert_allclose(spectrum @ [1, 1j], wanted, atol=2e-5 * length**0.5)
    np.testing.assert_allclose(again, x, atol=2e-5)


def test_unique_values_are_numpys(device, tmp_path):
    x = RANDOM.integers(-300, 300, 20_000)
    path = save_model(tmp_path / "m.onnx", [make_node("Unique", "x", "abcd")], {"x": x}, "abcd")
    model = vicinal.compile_model(path, device=device.type)
    for part in x, x[:50], x[:0]:
        wanted = np.unique(part, return_index=True, return_inverse=True, return_counts=True)
        for ours, theirs in zip(model(part).values(), wanted, strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_a_loop_ends_when_its_data_say(device, tmp_path):
    def ports(**kinds):
        return [
            helper.make_tensor_value_info(name, kind, [3] if name in "hn" else [])
            for name, kind in kinds.items()
        ]

    real, truth = TensorProto.FLOAT, TensorProto.BOOL
    steps = [
        make_node("Add", "hh", "n"),
        make_node("ReduceMax", "n", "m", keepdims=0),
        make_node("Less", "ml", "c"),
    ]
    given = ports(i=TensorProto.INT64, g=truth, h=real)
    body = helper.make_graph(steps, "body", given, ports(c=truth, n=real, m=real))
    x, weights = np.float32([0.5, 1, -3]), {"l": np.float32(100), "t": True}
    loop = make_node("Loop", ["", "t", "x"], "yz", body=body)
    path = save_model(tmp_path / "m.onnx", [loop], {"x": x}, "yz", weights)
    model = vicinal.compile_model(path, device=device.type)
    for scale in 1, 30, 1.1, 500, 1:
        assert_as_in_onnxruntime(model, path, {"x": scale * x})
