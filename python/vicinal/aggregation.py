"""Neighbour aggregation on any library's arrays."""

import math
import sys
from functools import cache
from typing import Any, Literal, TypeVar

import numpy as np

from vicinal import _native
from vicinal._arrays import (
    capsule_of,
    dtype_name,
    gpu_of,
    is_cupy,
    is_jax,
    is_of,
    is_torch,
    on_its_device,
)
from vicinal.errors import InputError
from vicinal.graph import Graph, graph_for

Array = TypeVar("Array")
Reduce = Literal["sum", "mean", "max", "min", "gcn"]

FLOATS = ("float32", "bfloat16", "float16")
# JAX does not show its streams. DLPack calls CUDA's default stream 1, which CUDA accepts too.
DEFAULT_STREAM = 1


def aggregate(graph: Any, x: Array, reduce: Reduce = "sum") -> Array:
    """For each node, reduce `weight * x[source]` over the edges that end at it.

    It runs where `x` lies, reads `x` in place, and on a GPU is queued on the current stream of
    PyTorch or CuPy. Sums are float32 in every precision.

    Args:
        graph: A `Graph`, which keeps its plan for the next call, or anything that makes one.
        x: A NumPy, PyTorch, CuPy or JAX array of float32, bfloat16 or float16, with a row for each
            node. For PyTorch the result is differentiable.
        reduce: A node without in-edges gets 0 from sum, mean, max and min. "gcn" is the sum under
            PyG's `gcn_norm`, self loops included.

    Returns:
        An array like `x`.
    """
    array: Any = x
    result: Array = aggregate_any(graph, array, reduce)
    return result


def aggregate_any(graph: Any, x: Any, reduce: Reduce) -> Any:
    require_features(x)
    is_kept = isinstance(graph, Graph)
    if is_torch(x):
        from vicinal.torch import aggregate as differentiable

        in_place = is_torch(graph) and graph.layout == x.layout and graph.device == x.device
        return differentiable(graph if in_place else graph_for(graph, len(x)), x, reduce)

    graph = graph_for(graph, len(x))

    def run(runtime: _native.Runtime, stream: int, given: Any, result: Any) -> None:
        if (runtime, reduce) not in graph._plans:
            plan = _native.Aggregator(runtime, stream, graph._rows, reduce, is_kept)
            graph._plans[runtime, reduce] = plan
        graph._plans[runtime, reduce].run(stream, given, result)

    library = with_cupy if is_cupy(x) else with_jax if is_jax(x) else with_numpy
    with on_its_device(x):
        return library(x.reshape(len(x), math.prod(x.shape[1:])), run).reshape(x.shape)


def require_features(x: Any) -> None:
    if is_of(x, "jax.core", "Tracer"):
        raise TypeError("vicinal.aggregate needs values; call it outside jax.jit and jax.grad")
    if not (isinstance(x, np.ndarray) or is_torch(x) or is_cupy(x) or is_jax(x)):
        raise TypeError(f"x must be a NumPy, PyTorch, CuPy or JAX array, not {type(x).__name__}")
    if dtype_name(x) not in FLOATS or (isinstance(x, np.ndarray) and x.dtype.char not in "fe"):
        raise TypeError(f"x is {dtype_name(x)}; convert it to float32, or to a 16-bit float")
    if x.ndim == 0:
        raise InputError("x is a single number; give each node a row")


def has_plain_rows(rows: Any) -> bool:
    return bool(rows.strides[1] == rows.itemsize and rows.strides[0] >= rows[:1].nbytes)


def with_numpy(rows: Any, run: Any) -> Any:
    rows = np.asarray(rows)
    if not (rows.flags.aligned and rows.strides[0] % rows.itemsize == 0 and has_plain_rows(rows)):
        rows = rows.copy()
    result = np.empty(rows.shape, rows.dtype)
    run(own_runtime(None), 0, rows, result)
    return result


def with_cupy(rows: Any, run: Any) -> Any:
    cupy = sys.modules["cupy"]
    rows = rows if has_plain_rows(rows) else cupy.ascontiguousarray(rows)
    result = cupy.empty(rows.shape, rows.dtype)
    stream = cupy.cuda.get_current_stream().ptr
    run(cupy_runtime(rows.device.id), stream, capsule_of(rows), capsule_of(result))
    return result


def with_jax(rows: Any, run: Any) -> Any:
    gpu = gpu_of(rows)
    runtime = own_runtime(gpu)
    stream = None if gpu is None else DEFAULT_STREAM
    result = runtime.empty_like(DEFAULT_STREAM, rows.__dlpack__(stream=stream))
    run(runtime, DEFAULT_STREAM, rows.__dlpack__(stream=stream), result)
    runtime.synchronize(DEFAULT_STREAM)
    return sys.modules["jax"].numpy.from_dlpack(result)


@cache
def own_runtime(gpu: int | None) -> _native.Runtime:
    return _native.Runtime(gpu)


@cache
def cupy_runtime(gpu: int) -> _native.Runtime:
    cupy = sys.modules["cupy"]
    return _native.Runtime(gpu, lambda size: capsule_of(cupy.empty(size, cupy.int8)))
