"""Well-known models at full size, as ONNX and as IR. They take minutes: `make test-models`."""

import os

import numpy as np
import pytest
import torch
from exported import VISION, export, vision_model
from runtimes import QUANTIZED, inputs_for, model_file, of_floats
from support.kernels import kernels_of
from support.onnx_models import RANDOM, assert_as_in_onnxruntime, in_onnxruntime, normal

import vicinal


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def device(request):
    if request.param == "cpu":
        return torch.device("cpu")
    if not vicinal.gpu_available() and "VICINAL_REQUIRE_GPU" not in os.environ:
        pytest.skip("there is no GPU")
    return torch.device("cuda")


def sentences(count, length):
    words = RANDOM.integers(1000, 30_000, (count, length))
    mask = np.arange(length) < RANDOM.integers(2, length, (count, 1))
    return {"input_ids": words, "attention_mask": mask.astype(int), "token_type_ids": 0 * words}


@pytest.fixture(scope="module", params=[*VISION, "minilm"])
def case(request, tmp_path_factory):
    """An ONNX file, inputs of two sizes, and the module if there is one."""
    if request.param == "minilm":
        path = model_file("minilm", tmp_path_factory.mktemp("minilm"))
        return path, [sentences(2, 24), sentences(3, 77)], None
    module = vision_model(request.param)
    path = tmp_path_factory.mktemp("vision") / "model.onnx"
    export(path, module, {"x": 0}, torch.randn(2, 3, 224, 224))
    return path, [{"x": normal(count, 3, 224, 224)} for count in (1, 3)], module


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 2e-2)])
def test_as_onnx(case, device, precision, tolerance):
    path, samples, _ = case
    model = vicinal.compile_model(path, device=device.type, precision=precision)
    for inputs in samples:
        assert_as_in_onnxruntime(model, path, inputs, tolerance)


@pytest.mark.parametrize(("name", "tolerance"), [("dinov2", 1e-4), ("piper", 2e-3)])
def test_public_weights_give_what_onnxruntime_gives(device, tmp_path, name, tolerance):
    path = model_file(name, tmp_path)
    model = vicinal.compile_model(path, device=device.type)
    for step in 0, 1, 0:
        assert_as_in_onnxruntime(model, path, inputs_for(name, step), tolerance)


@pytest.mark.parametrize("name", ["minilm-int8", *QUANTIZED])
def test_in_8_bits_a_model_is_as_near_to_its_floats_as_in_onnxruntime(device, tmp_path, name):
    path, inputs = model_file(name, tmp_path), inputs_for(name)
    [exact] = in_onnxruntime(model_file(of_floats(name), tmp_path), inputs)
    [ours] = vicinal.compile_model(path, device=device.type)(inputs).values()
    [theirs] = in_onnxruntime(path, inputs)
    assert np.linalg.norm(ours - exact) < 1.1 * np.linalg.norm(theirs - exact)


def test_as_ir(case, device, tmp_path):
    from support.ir_models import assert_as_in_openvino, ov, request_for

    source, samples, module = case
    example = None if module is None else torch.from_numpy(samples[0]["x"])
    with torch.no_grad():
        converted = ov.convert_model(source if module is None else module, example_input=example)
    ov.save_model(converted, path := tmp_path / "model.xml")
    model, request = vicinal.compile_model(path, device=device.type), request_for(path)
    for inputs in samples:
        assert_as_in_openvino(model, request, inputs.values())

    def count_kernels(file):
        """But for products: the converter splits that of queries, keys and values into three."""
        compiled = vicinal.compile_model(file, device=device.type)
        inputs = dict(zip(compiled.inputs, samples[1].values(), strict=True))
        kernels = kernels_of(compiled, inputs, device).elements()
        return sum(not name.startswith("matmul") for name in kernels)

    assert count_kernels(path) <= count_kernels(source) + 2
