"""ONNX's own tests of each op."""

import os
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import vicinal

# For running a part of them: "2/8" is the third of eight.
PART, PARTS = map(int, os.getenv("VICINAL_NODE_TESTS", "0/1").split("/"))


def as_array(value):
    array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def tolerance(case, output):
    """The expected values of narrow floats were rounded after every step, and ours are not."""
    types = {port.type.tensor_type.elem_type for port in (*case.model.graph.input, output)}
    if onnx.TensorProto.BFLOAT16 in types:
        return {"rtol": 2**-6, "atol": 2**-8}
    if onnx.TensorProto.FLOAT16 in types:
        return {"rtol": 2**-9, "atol": 2**-11}
    return {"rtol": case.rtol, "atol": max(case.atol, 1e-6)}


def check(case, path, device):
    onnx.save(case.model, path)
    model = vicinal.compile_model(path, device=device)
    for inputs, outputs in case.data_sets:
        results = model(*map(as_array, inputs))
        for port, expected in zip(case.model.graph.output, map(as_array, outputs), strict=True):
            result = results[port.name]
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(result, expected, **tolerance(case, port))
            else:
                np.testing.assert_array_equal(result, expected)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)[PART::PARTS]


def test_each_passes_or_is_refused_by_name(cases, device, tmp_path):
    passed, wrong = 0, {}
    for case in cases:
        try:
            check(case, tmp_path / f"{case.name}.onnx", device.type)
            passed += 1
        except (vicinal.InputError, vicinal.VicinalError, AssertionError) as error:
            if "Vicinal lacks" not in str(error):
                wrong[case.name] = " ".join(str(error).split())[:300]
    print(f"{passed} of {len(cases)} pass")
    assert not wrong, "\n".join(f"{name}: {cause}" for name, cause in wrong.items())
    assert passed >= 900 / PARTS
