"""A design's rule for jax.grad. Only imported once JAX is."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np


def _on_host(function: Callable[..., Any], like: Any, *arguments: Any) -> Any:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments)):
        return jax.pure_callback(function, like, *arguments, vmap_method="sequential")
    return jax.tree.map(jax.numpy.asarray, function(*arguments))  # so that errors keep their type


def _forward(design: Any, epsilon: Any) -> tuple[Any, Any]:
    complex_of = partial(jax.ShapeDtypeStruct, dtype=np.complex64)
    outputs = {name: complex_of(shape) for name, shape in design.shapes.items()}
    outputs, fields = _on_host(design.forward, (outputs, complex_of(design.fields_shape)), epsilon)
    return outputs, (epsilon, fields)


def _backward(design: Any, kept: Any, cotangents: Any) -> tuple[Any]:
    like = jax.ShapeDtypeStruct(kept[0].shape, kept[0].dtype)
    return (
        _on_host(
            lambda *given: design.backward(*given).astype(like.dtype), like, *kept, cotangents
        ),
    )


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def through_jax(design: Any, epsilon: Any) -> dict[str, Any]:
    return dict(_forward(design, epsilon)[0])


through_jax.defvjp(_forward, _backward)
