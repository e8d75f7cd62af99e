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


def bytes_of(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("left", [np.uint8, np.int8])
@pytest.mark.parametrize("right", [np.uint8, np.int8])
@pytest.mark.parametrize("is_spelt_out", [False, True])
def test_a_product_of_bytes_is_exact(device, tmp_path, left, right, is_spelt_out):
    inputs = {"a": bytes_of(left, 2, 33, 3000), "z": bytes_of(left)}
    weights = {"b": bytes_of(right, 3000, 70), "w": bytes_of(right, 70)}
    # Sums that pass 2^24, of pairs that pass 2^15.
    inputs["a"][0, 0], weights["b"][:, 0] = np.iinfo(left).max, np.iinfo(right).max
    layers = [make_node("MatMulInteger", "abzw", "y")]
    if is_spelt_out:
        layers = [make_node("Cast", name, name.upper(), to=TensorProto.INT32) for name in "abzw"]
        layers += [make_node("Sub", "AZ", "l"), make_node("Sub", "BW", "r")]
        layers += [make_node("MatMul", "lr", "y")]
    path = save_model(tmp_path / "m.onnx", layers, inputs, weights=weights)
    wanted = (inputs["a"].astype(int) - inputs["z"]) @ (weights["b"].astype(int) - weights["w"])
    found = vicinal.compile_model(path, device=device.type)(inputs)["y"]
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("columns", [1, 70])
def test_a_dynamically_quantised_layer_is_its_formula(device, tmp_path, columns):
    layers = [
        make_node("DynamicQuantizeLinear", "x", "qsz"),
        make_node("MatMulInteger", "qwz", "i"),
        make_node("Cast", "i", "f", to=TensorProto.FLOAT),
        make_node("Mul", "st", "u"),
        make_node("Mul", "fu", "p"),
        make_node("Add", "pb", "a"),
        make_node("Add", "ar", "c"),
        make_node("Relu", "c", "y"),
    ]
    weights = {"w": bytes_of(np.int8, 45, columns), "t": normal(columns) / 99, "b": normal(columns)}
    example = {"x": normal(1, 1, 1), "r": normal(1, 1, 1)}
    path = save_model(tmp_path / "m.onnx", layers, example, "yqsz", weights)
    model = vicinal.compile_model(path, device=device.type)
    for rows, shift in (9, 0), (9, 2), (1, -1), (300, 0):
        x, r = normal(2, rows, 45) + shift, normal(2, rows, columns)
        y, codes, scale, zero = model(x, r).values()
        sums = (codes.astype(int) - zero) @ weights["w"]
        wanted = np.maximum(sums * scale * weights["t"] + weights["b"] + r, 0)
        np.testing.assert_allclose(y, wanted, atol=1e-4)


def test_a_convolution_of_bytes_pads_with_its_zero_point(device, tmp_path):
    inputs = {"x": bytes_of(np.uint8, 2, 16, 13, 9), "z": np.array(77, np.uint8)}
    weights = {"w": bytes_of(np.uint8, 12, 8, 3, 3), "v": np.uint8(130)}
    layers = [make_node("ConvInteger", "xwzv", "y", group=2, pads=[1, 2, 0, 1], strides=[2, 1])]
    path = save_model(tmp_path / "m.onnx", layers, inputs, weights=weights)
    assert_as_in_onnxruntime(vicinal.compile_model(path, device=device.type), path, inputs)


@pytest.mark.parametrize(
    ("op", "x", "w", "axis"),
    [("MatMul", (3, 20, 64), (64, 24), 1), ("Conv", (2, 16, 9, 9), (24, 16, 3, 3), 0)],
)
def test_dequantised_operands_give_what_their_floats_do(device, tmp_path, op, x, w, axis):
    inputs = {"x": bytes_of(np.uint8, *x)}
    weights = {"s": np.float32(0.02), "z": np.uint8(101), "w": bytes_of(np.int8, *w)}
    weights |= {"t": np.abs(normal(24)) / 99, "v": np.zeros(24, np.int8)}
    layers = [
        make_node("DequantizeLinear", "xsz", "a"),
        make_node("DequantizeLinear", "wtv", "b", axis=axis),
        make_node(op, "ab", "y", **({"pads": [1] * 4} if op == "Conv" else {})),
    ]
    path = save_model(tmp_path / "m.onnx", layers, inputs, weights=weights)
    scales = np.expand_dims(weights["t"], [i for i in range(len(w)) if i != axis])
    floats = {"a": (inputs["x"] - np.float32(101)) * weights["s"], "b": weights["w"] * scales}
    plain = save_model(tmp_path / "plain.onnx", layers[2:], floats)
    model = vicinal.compile_model(path, device=device.type)
    assert_as_in_onnxruntime(lambda _: model(inputs), plain, floats)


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
