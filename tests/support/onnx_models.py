"""Small ONNX files, and what onnxruntime makes of them."""

import warnings

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
ANY_GRAPH = {"x": {0: "nodes"}, "edge_index": {1: "edges"}}


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def graph_of(nodes, edges, width=8):
    return {"x": normal(nodes, width), "edge_index": RANDOM.integers(0, nodes, (2, edges))}


def export(path, module, inputs, free=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        arguments = tuple(map(torch.from_numpy, inputs.values()))
        options |= {"input_names": list(inputs), "dynamic_axes": free, "opset_version": 18}
        torch.onnx.export(module.eval(), arguments, path, dynamo=False, **options)
    return path


def save_model(path, nodes, inputs, outputs=("y",), weights=None, opset=18, **options):
    """`inputs` are examples, of which only the types and the numbers of axes are kept."""
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
        )
        for name, x in inputs.items()
    ]
    held = [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "graph", ports, results, held)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    onnx.save(model, path, **options)
    return path


def in_onnxruntime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def assert_as_in_onnxruntime(model, path, inputs, tolerance=1e-4, least_scale=0):
    for ours, theirs in zip(model(inputs).values(), in_onnxruntime(path, inputs), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        scale = np.abs(theirs).max(initial=least_scale) if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale, err_msg=str(path))
