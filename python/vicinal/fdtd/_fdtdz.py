"""fdtdz's function, for any size, device and library of arrays."""

import operator
import sys
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal import _native
from vicinal._arrays import gpu_of, is_of, is_torch, like, packed, to_numpy
from vicinal.errors import InputError
from vicinal.fdtd._scene import grid_run


def fdtdz(
    epsilon: Any,
    dt: float,
    source_field: Any,
    source_waveform: Any,
    source_position: int,
    absorption_mask: Any,
    pml_kappa: Any,
    pml_sigma: Any,
    pml_alpha: Any,
    pml_widths: Sequence[int],
    output_steps: Sequence[int],
    use_reduced_precision: bool,
    launch_params: object = None,
    offset: Sequence[int] = (0, 0, 0),
    *,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    ranks: int = 1,
) -> Any:
    """E at `range(*output_steps)`, as (n, 3, xx0, yy0, zz0), in the library of `epsilon`.

    The arguments are fdtdz's; docs/fdtd.md lists them. `launch_params` is ignored, and so on a CPU
    is `use_reduced_precision`. Inside `jax.jit`, all but the arrays must be static. Asking for a
    gradient through it is an error.
    """
    arrays = {
        "epsilon": epsilon,
        "source_field": source_field,
        "source_waveform": source_waveform,
        "absorption_mask": absorption_mask,
        "pml_kappa": pml_kappa,
        "pml_sigma": pml_sigma,
        "pml_alpha": pml_alpha,
    }
    steps = _integers(output_steps, "output_steps", 3)
    numbers = (
        float(dt),
        operator.index(source_position),
        _integers(pml_widths, "pml_widths", 2),
        steps,
        _integers(offset, "offset", 3),
    )
    is_traced = any(is_of(array, "jax.core", "Tracer") for array in arrays.values())
    gpu = None if is_traced else gpu_of(epsilon)
    run = grid_run(device, gpu or 0, ranks, bool(use_reduced_precision))

    def solve(*values: Any) -> NDArray[Any]:
        on_host = [packed(to_numpy(*pair), np.float32) for pair in zip(values, arrays, strict=True)]
        return _native.fdtdz(on_host, *numbers, run)

    if not is_traced:
        fields = like(epsilon, solve(*arrays.values()))
        learned = [array for array in arrays.values() if is_torch(array) and array.requires_grad]
        if not (learned and is_torch(fields)):
            return fields
        from vicinal.fdtd._no_gradient import NoGradient

        return NoGradient.apply(fields, *learned)  # type: ignore[no-untyped-call]
    jax = sys.modules["jax"]
    shape = (len(range(*steps)), *np.shape(epsilon))
    result = jax.ShapeDtypeStruct(shape, np.float32)
    return jax.pure_callback(solve, result, *arrays.values(), vmap_method="sequential")


def _integers(values: Sequence[int], name: str, count: int) -> list[int]:
    if np.shape(values) != (count,):
        raise InputError(f"{name} must be {count} integers, not {values!r}")
    return [operator.index(value) for value in values]
