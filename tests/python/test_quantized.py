"""Layers of bytes, against arithmetic that rounds nothing."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from onnx import TensorProto
from onnx.helper import make_node
from support.kernels import ONEDNN, kernels_of
from support.onnx_models import RANDOM, assert_as_in_onnxruntime, normal, save_model

import vicinal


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


def random_layer(random, axes):
    """A convolution or, over no axes, a product, with all the ways of giving its weights."""
    groups = int(random.choice([1, 1, 2, 24])) if axes else 1
    channels, filters = (1, 1) if groups == 24 else random.choice([1, 3, 16, 40], 2).tolist()
    size, stride, dilation = (int(n) for n in random.integers(1, [4, 3, 3]))
    geometry = {"stride": stride, "dilation": dilation, "padding": int(random.integers(size))}
    kind, least, most = [(np.int8, -64, 64), (np.int8, -128, 127), (np.uint8, 0, 255)][
        random.integers(3)
    ]
    w = random.integers(least, most, (groups * filters, channels, *[size] * axes), endpoint=True)
    w[0] = most  # whose pairs pass 2^15
    zeros = random.integers(256, size=len(w)) if kind == np.uint8 else np.zeros(len(w))
    return w.astype(kind), zeros.astype(kind), geometry | {"groups": groups} if axes else {}


def exact_sums(x, w, geometry):
    apply = getattr(torch.nn.functional, f"conv{x.ndim - 2}d" if geometry else "linear")
    return apply(torch.tensor(x).double(), torch.tensor(w).double(), **geometry).numpy()


def onnx_layer(inputs, output, axes, geometry):
    if not axes:
        return make_node("Gemm", inputs, output, transB=1)
    return make_node(
        "Conv",
        inputs,
        output,
        group=geometry["groups"],
        strides=[geometry["stride"]] * axes,
        dilations=[geometry["dilation"]] * axes,
        pads=[geometry["padding"]] * 2 * axes,
    )


@pytest.mark.parametrize("axes", [0, 1, 2, 3])
def test_a_statically_quantised_layer_gives_the_exact_codes(device, tmp_path, axes):
    random = np.random.default_rng(axes)
    for trial in range(60 if device.type == "cpu" else 5):
        w, v, geometry = random_layer(random, axes)
        kind = random.choice([np.uint8, np.int8])
        least, most = np.iinfo(kind).min, np.iinfo(kind).max
        z, o = (kind(random.choice([least, random.integers(least, most)])) for _ in "zo")
        by_filter = (-1, *[1] * axes)
        x = bytes_of(kind, 2, w.shape[1] * geometry.get("groups", 1), *[90, 6, 5][:axes])
        x[0] = most
        sums = exact_sums(
            x.astype(int) - z, w.astype(int) - v.reshape(-1, 1, *[1] * axes), geometry
        )

        # Powers of two round nothing, and make ties.
        t = np.float32(2.0 ** random.integers(-1, 1, len(w)))
        b = np.float32(random.integers(-99, 99, len(w)))
        u = np.float32(2.0 ** random.choice([1, 5, 9]))
        weights = {"s": np.float32(0.5), "z": z, "w": w, "t": t, "v": v, "b": b, "u": u, "o": o}
        weights |= {"l": np.float32(0), "h": 100 * u}
        inputs = {"x": x, "r": np.float32(random.integers(-99, 99, sums.shape))}
        y = sums * 0.5 * t.reshape(by_filter) + b.reshape(by_filter)
        layers = [
            make_node("DequantizeLinear", "xsz", "a"),
            make_node("DequantizeLinear", "wtv", "f", axis=0),
            onnx_layer("afb", "c", axes, geometry),
        ]
        if random.random() < 0.3:
            layers.append(make_node("Add", "cr", "d"))
            y += inputs["r"]
        if bounds := ["", "l", "lh"][random.integers(3)]:
            layers.append(make_node("Clip", [*layers[-1].output, *bounds], "e"))
            y = y.clip(0, 100 * u if "h" in bounds else None)
        layers.append(make_node("QuantizeLinear", [*layers[-1].output, "u", "o"], "y"))
        path = save_model(tmp_path / f"{trial}.onnx", layers, inputs, weights=weights)
        found = vicinal.compile_model(path, device=device.type)(inputs)["y"]
        wanted = (np.rint(y / u) + o).clip(least, most).astype(kind)
        np.testing.assert_array_equal(found, wanted, str(path), strict=True)


@pytest.mark.parametrize("axes", [1, 2])
def test_integer_convolutions_are_exact_as_integers_floats_and_codes(device, tmp_path, axes):
    random = np.random.default_rng(axes)
    for trial in range(20 if device.type == "cpu" else 3):
        w, v, geometry = random_layer(random, axes)
        x, z = bytes_of(np.uint8, 1, w.shape[1] * geometry["groups"], *[7] * axes), np.uint8(trial)
        b = random.integers(-999, 999, len(w), np.int32)
        weights = {"w": w, "v": v, "b": b, "s": np.float32(1), "u": np.float32(64)}
        layers = [
            make_node("ConvInteger", "xwzv", "i"),
            make_node("QLinearConv", "xszwsvuzb", "q"),
            make_node("ConvInteger", "xwzv", "j"),
        ]
        for layer in layers:
            layer.attribute.extend(onnx_layer("", "", axes, geometry).attribute)
        layers.append(make_node("Cast", "j", "f", to=TensorProto.FLOAT))
        inputs = {"x": x, "z": np.array(z)}
        path = save_model(tmp_path / f"{trial}.onnx", layers, inputs, "iqf", weights)
        sums = exact_sums(
            x.astype(int) - z, w.astype(int) - v.reshape(-1, 1, *[1] * axes), geometry
        )
        codes = (np.rint((sums + b.reshape(-1, *[1] * axes)) / 64) + z).clip(0, 255)
        found = vicinal.compile_model(path, device=device.type)(inputs).values()
        for ours, wanted in zip(found, [sums, codes, np.float32(sums)], strict=True):
            np.testing.assert_array_equal(ours, wanted, str(path))


@pytest.mark.skipif(not ONEDNN.exists(), reason="this build has no oneDNN")
@pytest.mark.parametrize("kind", [np.uint8, np.int8])
def test_on_the_cpu_a_chain_of_quantised_convolutions_stores_only_bytes(tmp_path, kind):
    weights = {"s": np.float32(0.1), "z": kind(np.iinfo(kind).min), "v": np.int8(0)}
    weights["w"] = bytes_of(np.int8, 16, 16, 3, 3) // 2
    layers = [make_node("DequantizeLinear", "wsv", "f")]
    for before, floats, sums, after in "xaby", "ycdo":
        layers.append(make_node("DequantizeLinear", before + "sz", floats))
        layers.append(make_node("Conv", floats + "f", sums, pads=[1] * 4))
        layers.append(make_node("QuantizeLinear", sums + "sz", after))
    inputs = {"x": bytes_of(kind, 1, 16, 9, 9)}
    path = save_model(tmp_path / "m.onnx", layers, inputs, "o", weights)
    kernels = kernels_of(vicinal.compile_model(path, device="cpu"), inputs, torch.device("cpu"))
    assert kernels.pop("convolution + quantize") == 2
    assert kernels.total() == 2  # to channels last, and back


@pytest.mark.skipif(not ONEDNN.exists(), reason="this build has no oneDNN")
@pytest.mark.parametrize(
    "before",
    [
        make_node("MaxPool", "x", "r", kernel_shape=[3]),
        make_node("Softmax", "x", "r"),
        make_node("LayerNormalization", "xg", "r"),
    ],
    ids=lambda layer: layer.op_type,
)
def test_on_the_cpu_a_product_takes_the_bytes_of_a_quantised_reduction(tmp_path, before):
    weights = {"s": np.float32(0.03), "z": np.uint8(128), "g": normal(32)}
    weights["w"] = bytes_of(np.int8, 32, 16) // 2
    layers = [
        before,
        make_node("QuantizeLinear", "rsz", "q"),
        make_node("DequantizeLinear", "qsz", "a"),
        make_node("DequantizeLinear", "ws", "f"),
        make_node("MatMul", "af", "p"),
        make_node("QuantizeLinear", "psz", "y"),
    ]
    inputs = {"x": normal(2, 5, 34 if before.op_type == "MaxPool" else 32)}
    path = save_model(tmp_path / "m.onnx", layers, inputs, weights=weights)
    kernels = kernels_of(vicinal.compile_model(path, device="cpu"), inputs, torch.device("cpu"))
    assert (kernels["matmul + quantize"], kernels.total()) == (1, 2)


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0)])
@pytest.mark.parametrize("zero", [0, 7])
def test_an_empty_signal_of_bytes_gives_the_bias(device, tmp_path, shape, zero):
    weights = {"s": np.float32(1), "w": bytes_of(np.int8, 5, 4, 2), "b": normal(5)}
    weights["z"] = np.uint8(zero)
    layers = [
        make_node("DequantizeLinear", "xsz", "a"),
        make_node("DequantizeLinear", "ws", "f"),
        make_node("Conv", "afb", "y", pads=[1, 1]),
    ]
    x = np.zeros(shape, np.uint8)
    path = save_model(tmp_path / "m.onnx", layers, {"x": x}, weights=weights)
    wanted = np.broadcast_to(weights["b"][:, None], (shape[0], 5, shape[2] + 1))
    found = vicinal.compile_model(path, device=device.type)(x)["y"]
    np.testing.assert_array_equal(found, wanted, strict=True)


def test_all_of_that_holds_without_vnni():
    tests = [sys.executable, "-m", "pytest", __file__, "-q", "-k", "not vnni and not cuda"]
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTEST_ADDOPTS": ""}
    done = subprocess.run(tests, env=limited, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.int16, np.uint16])
def test_arithmetic_on_small_integers_is_numpys(device, tmp_path, kind):
    layers = [make_node("Cast", name, name.upper(), to=TensorProto.INT64) for name in "ab"]
    layers += [
        make_node("Mul", "AB", "p"),
        make_node("Sub", "pA", "d"),
        make_node("Max", "dB", "m"),
        make_node("Cast", "m", "y", to=TensorProto.FLOAT),
        make_node("Neg", "A", "n"),
        make_node("Cast", "n", "z", to=TensorProto.FLOAT),
        make_node("Mul", "ab", "w"),
    ]
    a, b = bytes_of(kind, 2, 700)
    a[:9] = 0
    path = save_model(tmp_path / "m.onnx", layers, {"a": a, "b": b}, "yzw")
    y, z, w = vicinal.compile_model(path, device=device.type)(a, b).values()
    wide = a.astype(int)
    np.testing.assert_array_equal(y, np.float32(np.maximum(wide * b - wide, b)))
    assert z.tobytes() == np.float32(-wide).tobytes()  # a zero has no sign
    np.testing.assert_array_equal(w, a * b)
