"""Models that were trained elsewhere, and exported to ONNX."""

import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal import _native
from vicinal._arrays import existing_path, packed, to_numpy
from vicinal.errors import InputError


class CompiledModel:
    """What `compile_model` gives. `inputs` and `outputs` map each name to its type and shape."""

    def __init__(self, native: _native.CompiledModel) -> None:
        self._native = native
        self.inputs = dict(native.inputs)
        self.outputs = dict(native.outputs)

    @property
    def plans_made(self) -> int:
        """One for each new set of shapes. Making one is slow, and the last sixteen are kept."""
        return self._native.plans_made

    def reset_state(self) -> None:
        """Give the variables of a model with state their initial values again."""
        self._native.reset_state()

    def __call__(self, /, *arrays: Any, **named: Any) -> dict[str, NDArray[Any]]:
        """Run it on arrays in the order of `inputs`, or by name, or on one dict of them."""
        if len(arrays) == 1 and isinstance(arrays[0], Mapping):
            return self(**{**arrays[0], **named})
        if len(arrays) > len(self.inputs):
            raise InputError(f"the model has {len(self.inputs)} inputs, not {len(arrays)}")
        given = dict(zip(self.inputs, arrays, strict=False))
        for name in given.keys() & named.keys():
            raise InputError(f"the input {name!r} is given twice")
        on_host = {name: _plain(value, name) for name, value in (given | named).items()}
        names = (name for name, _ in self._native.outputs)
        return dict(zip(names, self._native.run(on_host), strict=True))


def compile_model(
    path: str | os.PathLike[str], *, device: Literal["auto", "cpu", "cuda"] = "auto", gpu: int = 0
) -> CompiledModel:
    """Load an ONNX model. If it needs what Vicinal lacks, the InputError lists all of that."""
    return CompiledModel(_native.compile_model(existing_path(path), device, gpu))


def _plain(value: Any, name: str) -> NDArray[Any]:
    array = to_numpy(value, f"the input {name!r}")
    return packed(array, np.dtype(array.dtype.name).type)
