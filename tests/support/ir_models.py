"""Small IR files, and what OpenVINO's CPU plugin makes of them."""

import sys

import numpy as np
import pytest

# OpenVINO reports its use through this package, unless it cannot import it.
sys.modules["openvino_telemetry"] = None
ov = pytest.importorskip("openvino", reason="openvino, the reference for IR, is not installed")
CORE = ov.Core()


def parameters_like(examples):
    return [ov.opset1.parameter(x.shape, x.dtype, name=f"in{i}") for i, x in enumerate(examples)]


def save_ir(path, build, inputs, **options):
    """`build` takes a parameter for each input, and gives a node, or a list of outputs."""
    parameters = parameters_like(inputs)
    made = build(*parameters)
    outputs = made if isinstance(made, list) else made.outputs()
    ov.save_model(ov.Model(outputs, parameters), path, **{"compress_to_fp16": False} | options)
    return path


def request_for(path):
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return CORE.compile_model(path, "CPU", options).create_infer_request()


def assert_as_in_openvino(model, request, inputs, tolerance=1e-4):
    expected = request.infer(list(inputs)).to_tuple()
    for ours, theirs in zip(model(*inputs).values(), expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        is_real = theirs.dtype.kind == "f"
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) if is_real else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)
