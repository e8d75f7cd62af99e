"""ONNX's own tests of each op."""

import re
import warnings

import onnx
from onnx.backend.test.case.node import collect_testcases


def is_mistaken(case):
    """Its expected values are not those of its graph."""
    if case.name.startswith("test_bernoulli"):  # they are NumPy's draws
        return True
    # The graph takes the logarithm of a sum that has rounded to 1.
    if re.fullmatch("test_logsoftmax_small_log_probability_.*_expanded(_ver18)?", case.name):
        return True
    # ONNX 1.24 corrected these two.
    is_older = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)
    return is_older and re.fullmatch("test_resize_downsample_scales_.*_align_corners", case.name)


def tolerance(case, output):
    """The case's own; for bfloat16, as ONNX's runner widens it."""
    if case.name.endswith("fp16_expanded"):  # its values are from one op, which rounds elsewhere
        return {"rtol": 2**-9, "atol": case.atol}
    if re.match("test_(dft|stft)", case.name):  # its zeros are what rounding left of sums of 500
        return {"rtol": case.rtol, "atol": 1e-4}
    is_brain_float = output.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16
    return {"rtol": max(case.rtol, 2**-6 if is_brain_float else 0), "atol": case.atol}


def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if not is_mistaken(case)]
