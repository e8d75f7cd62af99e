"""ONNX's own tests of each op.

onnx_nodes.txt lists those that must pass, on every device. Releases of the suite differ, so a name
that this one lacks is passed over, and only the release in the list's first line must match it.
"""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_cases import node_cases, tolerance

import vicinal

# For running a part of them: "2/8" is the third of eight.
PART, PARTS = map(int, os.getenv("VICINAL_NODE_TESTS", "0/1").split("/"))
RELEASE, *LISTED = Path(__file__).with_name("onnx_nodes.txt").read_text().splitlines()


def as_array(value):
    array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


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
    return node_cases()


def is_listed_release():
    return onnx.__version__.startswith(RELEASE.removeprefix("# onnx ") + ".")


def test_the_list_is_of_this_suite(cases):
    missing = set(LISTED) - {case.name for case in cases}
    assert len(missing) <= (0 if is_listed_release() else len(LISTED) // 4), sorted(missing)


def test_those_listed_pass_and_the_rest_are_refused_by_name(cases, device, tmp_path):
    passed, wrong, part = set(), {}, cases[PART::PARTS]
    for case in part:
        try:
            check(case, tmp_path / f"{case.name}.onnx", device.type)
            passed.add(case.name)
        except (vicinal.InputError, vicinal.VicinalError, AssertionError) as error:
            if case.name in LISTED or "Vicinal lacks" not in str(error):
                wrong[case.name] = " ".join(str(error).split())[:300]
    print(f"{len(passed)} of {len(part)} pass")
    assert not wrong, "\n".join(f"{name}: {cause}" for name, cause in wrong.items())
    unlisted = sorted(passed - set(LISTED)) if is_listed_release() else []
    assert not unlisted, "\n".join(["add these to onnx_nodes.txt:", *unlisted])
