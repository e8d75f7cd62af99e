"""ONNX's own tests of each op.

onnx_nodes.txt lists those that must pass, on every device. Releases of the suite differ, so a name
that this one lacks is passed over, and only the release in the list's first line must match it.
"""

import copy
import dataclasses
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_cases import node_cases, tolerance

import vicinal

# For running a part of them: "2/8" is the third of eight.
PART, PARTS = map(int, os.getenv("VICINAL_NODE_TESTS", "0/1").split("/"))
RELEASE, *LISTED = Path(__file__).with_name("onnx_nodes.txt").read_text().splitlines()
# Their other inputs would not fit an empty first one; or they are another test's op, spelt out.
UNFIT = re.compile("affine_grid|nllloss|nonmax|scatternd.*element|_sce_|split_variable|expanded")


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


def emptied(case):
    """The case with no rows in the inputs that are shaped like its first, if ONNX has a result."""
    model, [(inputs, _), *_] = copy.deepcopy(case.model), case.data_sets
    for port in *model.graph.input, *model.graph.output:
        port.type.tensor_type.ClearField("shape")
    names = [port.name for port in model.graph.input]
    try:
        inputs = [x[:0] if x.shape == inputs[0].shape else x for x in inputs]
        outputs = ReferenceEvaluator(model).run(None, dict(zip(names, inputs, strict=True)))
    except Exception:
        return None
    return dataclasses.replace(case, model=model, data_sets=[(inputs, outputs)])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_empty_inputs_give_what_onnxs_reference_gives(cases, device, tmp_path):
    listed = set(LISTED)
    chosen = [case for case in cases if case.name in listed and not UNFIT.search(case.name)]
    empties = list(filter(None, map(emptied, chosen[PART::PARTS])))
    wrong = {}
    for case in empties:
        try:
            check(case, tmp_path / f"{case.name}.onnx", device.type)
        except (vicinal.InputError, vicinal.VicinalError, AssertionError) as error:
            wrong[case.name] = " ".join(str(error).split())[:300]
    assert len(empties) > len(chosen) / PARTS / 2
    assert not wrong, "\n".join(f"{name}: {cause}" for name, cause in wrong.items())
