"""fdtdz's function, for any size, device and library of arrays."""

import operator
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np

from vicinal import _native
from vicinal._arrays import (
    dtype_name,
    finished_capsule,
    gpu_of,
    is_cupy,
    is_jax,
    is_of,
    is_torch,
    like,
    packed,
    to_numpy,
)
from vicinal.errors import InputError, VicinalError
from vicinal.fdtd._scene import grid_run

XLA_TARGET = "vicinal_fdtdz"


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
    numbers: list[float] = [
        float(dt),
        operator.index(source_position),
        *_integers(pml_widths, "pml_widths", 2),
        *steps,
        *_integers(offset, "offset", 3),
    ]
    is_traced = any(is_of(array, "jax.core", "Tracer") for array in arrays.values())
    gpu = None if is_traced else gpu_of(epsilon)
    run = grid_run(device, gpu or 0, "fp16" if use_reduced_precision else "fp32", ranks)
    if is_traced:
        jax = _jax_with_handlers()
        settings = [("auto", "cpu", "cuda").index(device), ranks, bool(use_reduced_precision)]
        result = jax.ShapeDtypeStruct((len(range(*steps)), *np.shape(epsilon)), np.float32)
        call = jax.ffi.ffi_call(XLA_TARGET, result, vmap_method="sequential")
        floats = (jax.numpy.asarray(array, np.float32) for array in arrays.values())
        return call(*floats, numbers=np.array(numbers + settings, np.float64))

    is_known = is_torch(epsilon) or is_cupy(epsilon) or is_jax(epsilon)
    stays = gpu is not None and run.is_on_gpu and is_known and dtype_name(epsilon) == "float32"
    given = [
        finished_capsule(array)
        if stays and name == "epsilon"
        else packed(to_numpy(array, name), np.float32)
        for name, array in arrays.items()
    ]
    fields = like(epsilon, _native.fdtdz(given, numbers, gpu is not None, run))
    learned = [array for array in arrays.values() if is_torch(array) and array.requires_grad]
    if not (learned and is_torch(fields)):
        return fields
    from vicinal.fdtd._no_gradient import NoGradient

    return NoGradient.apply(fields, *learned)  # type: ignore[no-untyped-call]


def replace_fdtdz() -> None:
    """Make `import fdtdz_jax` give this package, as pjz needs. Call it before importing pjz."""
    ours = sys.modules["vicinal.fdtd"]
    if sys.modules.setdefault("fdtdz_jax", ours) is not ours:
        raise VicinalError("fdtdz_jax is imported already; call replace_fdtdz before importing pjz")


@cache
def _jax_with_handlers() -> Any:
    jax = sys.modules["jax"]
    handlers = _native.fdtdz_handlers()
    if not handlers:
        raise VicinalError("this Vicinal was built without jaxlib; install it, and build again")
    for platform, handler in handlers.items():
        jax.ffi.register_ffi_target(XLA_TARGET, handler, platform=platform)
    return jax


def _integers(values: Sequence[int], name: str, count: int) -> list[int]:
    if np.shape(values) != (count,):
        raise InputError(f"{name} must be {count} integers, not {values!r}")
    return [operator.index(value) for value in values]
