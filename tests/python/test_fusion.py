"""What the passes make of dense models: the same results from fewer kernels."""

import numpy as np
import pytest
import torch
from onnx.helper import make_node
from support.kernels import ONEDNN, kernels_of
from support.onnx_models import assert_as_in_onnxruntime, export, normal, save_model
from torch import nn

import vicinal

TOLERANCES = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 1e-2, "bf16": 6e-2}


def checked_kernels(path, inputs, device, precision="fp32", **options):
    model = vicinal.compile_model(path, device=device.type, precision=precision, **options)
    assert_as_in_onnxruntime(model, path, inputs, TOLERANCES[precision])
    return kernels_of(model, inputs, device)


def fuses_attention(device, precision):
    return (precision == "fp16") == (device.type == "cuda")


def with_norm(convolution):
    norm = nn.BatchNorm2d(convolution.out_channels)
    for values in norm.weight, norm.bias, norm.running_mean, norm.running_var:
        nn.init.uniform_(values, 0.5, 1.5)
    return nn.Sequential(convolution, norm)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            with_norm(nn.Conv2d(3, 16, 7, 2, 3)), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.path = nn.Sequential(
            with_norm(nn.Conv2d(16, 32, 1)),
            nn.ReLU6(),
            with_norm(nn.Conv2d(32, 32, 3, 1, 1, groups=32)),
            nn.Hardswish(),
            with_norm(nn.Conv2d(32, 16, 3, 1, 1)),
        )

    def forward(self, x):
        x = self.stem(x)
        return (x + self.path(x)).relu()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_an_images_patches_go_to_a_product(device, tmp_path, precision):
    torch.manual_seed(0)
    inputs = {"x": normal(2, 3, 35, 48)}
    path = export(tmp_path / "m.onnx", nn.Sequential(nn.Conv2d(3, 24, 8, 8, 1), nn.GELU()), inputs)
    assert "matmul + bias" in checked_kernels(path, inputs, device, precision)


def test_erf_is_rounded_well_at_every_float16(device, tmp_path):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    path = save_model(tmp_path / "erf.onnx", [make_node("Erf", ["x"], ["y"])], {"x": x})
    found = vicinal.compile_model(path, device=device.type)(x)["y"]
    exact = torch.from_numpy(x).double().erf().numpy()
    np.testing.assert_allclose(found, exact, rtol=2**-11 + 1e-4, atol=2**-25)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_norms_residuals_and_activations_go_into_convolutions(device, tmp_path, precision):
    torch.manual_seed(0)
    inputs = {"x": normal(8, 3, 64, 72)}
    path = export(tmp_path / "block.onnx", Block(), inputs, do_constant_folding=False)
    assert b"BatchNormalization" in path.read_bytes()
    kernels = checked_kernels(path, inputs, device, precision, tune=precision == "fp16")
    by_onednn = device.type == "cpu" and precision in ("fp32", "tf32") and ONEDNN.exists()
    op = "convolution" if device.type == "cuda" or by_onednn else "matmul"
    fused = [f"{op} + bias + relu", f"{op} + residual + bias + relu"]
    fused += (
        ["matmul + bias + relu", "convolution + bias"]
        if by_onednn
        else ["matmul + bias", "depthwise"]
    )
    assert all(kernels.pop(name, 0) == 1 for name in fused), kernels
    assert kernels.pop("max") == (1 if device.type == "cuda" else 2)  # the CPU pools axis by axis
    # The layout changes on the way in and out; a product needs a copy of its windows; and oneDNN's
    # depthwise convolution takes in no Hardswish.
    assert kernels.total() == (2 if device.type == "cuda" else 3), kernels


@pytest.mark.parametrize("size", [1, 3])
def test_a_clipped_convolution_keeps_nans(tmp_path, size):
    torch.manual_seed(0)
    module, x = nn.Sequential(nn.Conv2d(16, 16, size), nn.ReLU6()), 9 * normal(1, 16, 12, 12)
    x[0, 3, 0, 0], x[0, 5, 11, 11] = np.nan, np.inf
    model = vicinal.compile_model(export(tmp_path / "m.onnx", module, {"x": x}), device="cpu")
    wanted = module(torch.from_numpy(x)).detach().numpy()
    np.testing.assert_allclose(*model(x).values(), wanted, atol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_transformer_layer_copies_nothing(device, tmp_path, precision):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(64, 2, 128, 0, "gelu", batch_first=True, norm_first=True)
    inputs = {"x": normal(3, 70, 64)}
    kernels = checked_kernels(
        export(tmp_path / "layer.onnx", nn.Sequential(layer), inputs), inputs, device, precision
    )
    is_fused = fuses_attention(device, precision)
    assert (kernels["attention"], kernels["softmax"]) == ((1, 0) if is_fused else (0, 1))
    assert kernels["norm"] == 2
    if is_fused and precision == "fp32":
        assert kernels.total() == 8, kernels


MASKING = {
    "added": [make_node("Add", "mt", "u")],
    "filled": [make_node("Where", "blt", "u")],
    "both": [
        make_node("Not", "b", "n"),
        make_node("Where", "ntl", "w"),
        make_node("Add", "wm", "u"),
    ],
}


@pytest.mark.parametrize("masking", MASKING)
@pytest.mark.parametrize("mask", [(2, 1, 1, 43), (2, 3, 70, 43), (70, 43), (3, 70, 1)])
def test_attention_takes_any_mask(device, tmp_path, mask, masking):
    inputs = {"q": normal(2, 3, 70, 8), "k": normal(2, 3, 8, 43), "v": normal(2, 3, 43, 16)}
    inputs |= {"m": normal(*mask), "b": normal(*mask) > 0}
    inputs["m"][..., 1::3] = -np.inf
    inputs["b"][..., 0] = False
    nodes = [make_node("MatMul", "qk", "s"), make_node("Div", "sr", "t"), *MASKING[masking]]
    nodes += [make_node("Softmax", "u", "p"), make_node("MatMul", "pv", "y")]
    weights = {"r": np.float32(3), "l": np.finfo(np.float32).min}
    path = save_model(tmp_path / "m.onnx", nodes, inputs, weights=weights)
    for precision in "fp32", "fp16":
        kernels = checked_kernels(path, inputs, device, precision)
        assert kernels["attention"] == fuses_attention(device, precision)


def test_a_row_that_is_all_masked_stays_finite_in_fp16(device, tmp_path):
    inputs = {"x": normal(20, 16), "b": normal(20, 32) > 0}
    inputs["b"][3] = True
    nodes = [
        make_node("MatMul", "xw", "s"),
        make_node("Tanh", "s", "r"),
        make_node("Where", "blr", "t"),
    ]
    weights = {"w": normal(16, 32) / 4, "l": np.finfo(np.float32).min}
    path = save_model(
        tmp_path / "m.onnx", [*nodes, make_node("Softmax", "t", "y")], inputs, weights=weights
    )
    checked_kernels(path, inputs, device, "fp16")


class RandomNetwork:
    """Layers that the passes rewrite, in any order, each on one of the last few values."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.shapes = {"x": [int(n) for n in self.random.choice([1, 2, 3, 4, 8, 16], 4)]}
        self.nodes, self.weights = [], {}
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        for _ in range(12):
            name = list(self.shapes)[-self.random.choice([1, 1, 1, 2, 3]) :][0]
            self.random.choice(steps)(name, list(self.shapes[name]))

    def weight(self, value):
        self.weights[name := f"w{len(self.weights)}"] = value
        return name

    def floats(self, *shape, depth=1):
        return self.weight(self.random.standard_normal(shape, np.float32) / np.float32(depth**0.5))

    def layer(self, op, inputs, shape, **attributes):
        self.shapes[name := f"v{len(self.nodes)}"] = [int(n) for n in shape]
        self.nodes.append(make_node(op, inputs, [name], **attributes))

    def add_transpose(self, x, shape):
        order = self.random.permutation(4)
        self.layer("Transpose", [x], np.take(shape, order), perm=order.tolist())

    def add_reshape(self, x, shape):
        shape = self.random.permutation(shape)
        self.layer("Reshape", [x, self.weight(shape)], shape)

    def add_slice(self, x, shape):
        axis, step = self.random.integers(4), self.random.choice([-1, 1, 2])
        first = self.random.integers(shape[axis])
        shape[axis] = len(range(shape[axis])[first::step])
        ends = [self.weight(np.array([n])) for n in (first, 999 * step, axis, step)]
        self.layer("Slice", [x, *ends], shape)

    def add_constant(self, x, shape):
        own = np.where(self.random.random(4) < 0.3, shape, 1)
        inputs = [x, self.floats(*own)][:: self.random.choice([1, -1])]
        self.layer(self.random.choice(["Add", "Sub", "Mul"]), inputs, shape)

    def add_residual(self, x, shape):
        other = self.random.choice([name for name, own in self.shapes.items() if own == shape])
        self.layer("Add", [x, other], shape)

    def add_activation(self, x, shape):
        self.layer(self.random.choice(["Relu", "Relu", "Tanh"]), [x], shape)

    def add_bound(self, x, shape):
        op, bound = [("Max", 0), ("Max", -0.5), ("Min", 0.5), ("Min", 0)][self.random.integers(4)]
        self.layer(op, [x, self.weight(np.float32(bound))][:: self.random.choice([1, -1])], shape)

    def add_clip(self, x, shape):
        self.layer("Clip", [x, self.weight(np.float32(0)), self.weight(np.float32(0.7))], shape)

    def add_product(self, x, shape):
        columns = self.random.choice([shape[3], 1, 16])
        batches = [(), (), shape[1:2], shape[:2]][self.random.integers(4)]
        weights = self.floats(*batches, shape[3], columns, depth=shape[3])
        self.layer("MatMul", [x, weights], [*shape[:3], columns])

    def add_convolution(self, x, shape):
        groups, size = self.random.choice([1, 1, shape[1]]), self.random.choice([1, 3])
        depth = shape[1] // groups
        weights = self.floats(shape[1], depth, size, size, depth=depth * size**2)
        self.layer("Conv", [x, weights], shape, group=groups, pads=[size // 2] * 4)

    def add_reduction(self, x, shape):
        shape[axis := self.random.integers(4)] = 1
        op = self.random.choice(["ReduceMean", "ReduceMax"])
        self.layer(op, [x, self.weight(np.array([axis]))], shape)

    def add_softmax(self, x, shape):
        self.layer("Softmax", [x], shape, axis=self.random.choice([1, 3]))

    def add_concatenation(self, x, shape):
        shape[axis := self.random.integers(4)] *= 2
        self.layer("Concat", [x, x], shape, axis=axis)


@pytest.mark.parametrize(("precision", "count"), [("fp32", 300), ("fp16", 100)])
def test_random_networks_give_what_onnxruntime_gives(device, tmp_path, precision, count):
    # A GPU compiles each one's kernels.
    for seed in range(count if device.type == "cpu" else count // 10):
        network = RandomNetwork(seed)
        inputs = {"x": network.random.standard_normal(network.shapes["x"], np.float32)}
        outputs = list(network.shapes)[-1 :: -seed % 3 - 5][:2]
        path = tmp_path / f"{seed}.onnx"
        save_model(path, network.nodes, inputs, outputs, network.weights)
        model = vicinal.compile_model(path, device=device.type, precision=precision)
        assert_as_in_onnxruntime(model, path, inputs, TOLERANCES[precision], least_scale=1)
