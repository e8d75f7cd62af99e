"""Models that were trained elsewhere, and exported to ONNX or OpenVINO's IR."""

import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal

import numpy as np

from vicinal import _native
from vicinal._arrays import (
    existing_path,
    finished_capsule,
    gpu_of,
    is_cupy,
    is_jax,
    is_torch,
    packed,
    to_numpy,
)
from vicinal.errors import InputError


class CompiledModel:
    """What `compile_model` gives. `inputs` and `outputs` map each name to its type and shape."""

    def __init__(self, native: _native.CompiledModel) -> None:
        self._native = native
        self._output_names = [name for name, _ in native.outputs]
        self._workers = ThreadPoolExecutor(native.streams)
        self.inputs = dict(native.inputs)
        self.outputs = dict(native.outputs)

    @property
    def streams(self) -> int:
        """How many requests run at once."""
        return self._native.streams

    @property
    def plans_made(self) -> int:
        """One on each stream for each new set of shapes or edges. Making one is slow."""
        return self._native.plans_made()

    @property
    def weight_bytes(self) -> int:
        """What all its plans and streams now share on the device."""
        return self._native.weight_bytes()

    def reset_state(self) -> None:
        """Give its variables their initial values again, after all that has been submitted."""
        self._workers.submit(self._native.reset_state).result()

    def __call__(self, /, *arrays: Any, **named: Any) -> dict[str, Any]:
        """Run it on arrays in the order of `inputs`, or by name, or on one dict of them.

        Inputs on the model's GPU are read there, and the outputs then stay there, in the first
        one's library. Otherwise they are NumPy arrays.
        """
        return self._request(arrays, named)()

    def submit(self, /, *arrays: Any, **named: Any) -> "Future[dict[str, Any]]":
        """The same without waiting. Requests start in order; leave their inputs alone till done."""
        return self._workers.submit(self._request(arrays, named))

    def _request(
        self, arrays: tuple[Any, ...], named: dict[str, Any]
    ) -> Callable[[], dict[str, Any]]:
        if len(arrays) == 1 and isinstance(first := arrays[0], Mapping):
            arrays, named = (), {**first, **named}
        if len(arrays) > len(self.inputs):
            raise InputError(f"the model has {len(self.inputs)} inputs, not {len(arrays)}")
        given = dict(zip(self.inputs, arrays, strict=False))
        for name in given.keys() & named.keys():
            raise InputError(f"the input {name!r} is given twice")
        inputs, like = {}, None
        for name, value in (given | named).items():
            if self._native.gpu is not None and gpu_of(value) == self._native.gpu:
                inputs[name] = finished_capsule(value)
                like = value if like is None else like
            else:
                array = to_numpy(value, f"the input {name!r}")
                inputs[name] = packed(array, np.dtype(array.dtype.name).type)
        return lambda: dict(zip(self._output_names, self._run(inputs, like), strict=True))

    def _run(self, inputs: dict[str, Any], like: Any) -> list[Any]:
        if not (is_torch(like) or is_cupy(like)):
            outputs = self._native.run(inputs, like is not None)
            from_dlpack = sys.modules["jax"].numpy.from_dlpack if is_jax(like) else None
            return list(map(from_dlpack, outputs)) if from_dlpack else outputs
        made = []

        def make(shape: list[int], dtype: str) -> Any:
            if is_torch(like):
                made.append(like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype)))
            else:
                with like.device:
                    made.append(sys.modules["cupy"].empty(shape, dtype))
            # Its library may have taken the memory from work that is still queued.
            return finished_capsule(made[-1])

        self._native.run_into(inputs, make)
        return made


def compile_model(
    path: str | os.PathLike[str],
    *,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    gpu: int = 0,
    precision: Literal["fp32", "tf32", "bf16", "fp16"] = "fp32",
    mode: Literal["latency", "throughput"] = "latency",
    streams: int | None = None,
    tune: bool = False,
) -> CompiledModel:
    """Load an ONNX or IR model. If it needs what Vicinal lacks, the InputError lists all of that.

    In throughput mode several requests run at once, or as many as `streams`. `tune` times cuDNN's
    algorithms, and keeps the choices for later loads.
    """
    options = device, gpu, precision, mode, streams or 0, tune
    return CompiledModel(_native.compile_model(existing_path(path), *options))
