"""Several requests to one exported model, and arrays that stay on the GPU."""

import numpy as np
import pytest
from onnx.helper import make_node
from support.onnx_models import normal, save_model

import vicinal

WEIGHTS = {"w": normal(64, 64), "s": normal(64)}
ROWS = np.arange(40)


@pytest.fixture
def path(tmp_path):
    """Each plan folds the scales into the weights for itself."""
    nodes = [
        make_node("Gather", "xi", "g"),
        make_node("MatMul", "gw", "p"),
        make_node("Mul", "ps", "y"),
    ]
    return save_model(tmp_path / "m.onnx", nodes, {"x": normal(1, 1), "i": ROWS}, weights=WEIGHTS)


def assert_right(y, x):
    np.testing.assert_allclose(y, x[ROWS] @ WEIGHTS["w"] * WEIGHTS["s"], atol=1e-4)


def test_streams_share_weights_and_a_failed_request_harms_no_other(device, path):
    model = vicinal.compile_model(path, device=device.type, streams=3)
    given = [normal(30 if i == 7 else 40 + i % 4, 64) for i in range(60)]
    requests = [model.submit(x, i=ROWS) for x in given]
    for x, request in zip(given, requests, strict=True):
        if len(x) == 30:
            assert isinstance(request.exception(60), vicinal.NodeIdError)
        else:
            assert_right(request.result(60)["y"], x)
    assert model.streams == 3
    assert model.plans_made >= 5
    assert model.weight_bytes == WEIGHTS["w"].nbytes


def test_modes_choose_the_streams_and_wrong_options_are_named(device, path):
    assert vicinal.compile_model(path, device=device.type).streams == 1
    model = vicinal.compile_model(path, device=device.type, mode="throughput")
    assert model.streams == 4 if device.type == "cuda" else 1 <= model.streams <= 4
    for name, value in {"mode": "fast", "precision": "fp8", "streams": -1}.items():
        with pytest.raises(vicinal.InputError, match=name):
            vicinal.compile_model(path, **{name: value})


def test_outputs_stay_on_the_gpu_with_the_inputs(convert, path):
    model = vicinal.compile_model(path)
    given = [normal(40, 64) for _ in range(3)]
    inputs = [convert(np.ascontiguousarray(x.T)).T for x in given]
    outputs = [model(x, ROWS)["y"] for x in inputs[:2]]
    outputs.append(model.submit(inputs[2], ROWS).result(60)["y"])
    on_gpu = inputs[0].__dlpack_device__()[0] == 2
    for x, y in zip(given, outputs, strict=True):
        assert isinstance(y, type(inputs[0]) if on_gpu else np.ndarray)
        assert_right(np.array(y.tolist()), x)
