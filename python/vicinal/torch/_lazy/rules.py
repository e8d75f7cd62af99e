"""The torch functions that kernels can do, in the IR's ops.

A rule takes the function's own arguments, with a Value for each tensor. It raises a TypeError for
those that it does not know. Gradients at a kink are torch's.
"""

import math
from collections.abc import Callable
from typing import Any

from vicinal.torch._lazy.text import Operand, Value


def on_values(op: str) -> Callable[..., Value]:
    return lambda input, *others, inplace=False: input.apply(op, *others)


def above(a: Value, b: Operand) -> Value:
    return a.apply("greater", b)


def below(a: Value, b: Operand) -> Value:
    return a.text.value_of(b).apply("greater", a)


def where(condition: Value, input: Operand, other: Operand) -> Value:
    yes, no = map(condition.text.value_of, (input, other))
    return yes.apply("gate", condition) + no.apply("gate", 1 - condition)


def clamp(input: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    input = input if min is None else where(below(input, min), min, input)
    return input if max is None else where(above(input, max), max, input)


def absolute(input: Value) -> Value:
    return input * (above(input, 0) - below(input, 0))


def divide(input: Operand, other: Operand, *, rounding_mode: None = None) -> Operand:
    if rounding_mode is not None:
        raise TypeError
    return input / other


def power(input: Operand, exponent: Operand) -> Value:
    if not isinstance(input, Value):
        assert isinstance(exponent, Value)
        return exponent.text.value_of(input).apply("pow", exponent)
    base = input
    short: dict[Operand, Callable[[], Value]] = {
        1: lambda: base,
        2: lambda: base * base,
        3: lambda: base * base * base,
        -1: lambda: 1 / base,
        0.5: lambda: base.apply("sqrt"),
        -0.5: lambda: 1 / base.apply("sqrt"),
    }
    return short[exponent]() if exponent in short else base.apply("pow", exponent)


def softplus(input: Value, beta: float = 1, threshold: float = 20) -> Value:
    scaled = input if beta == 1 else input * beta
    curve = scaled.apply("minimum", threshold + 1).apply("exp").apply("log1p")
    return where(above(scaled, threshold), input, curve if beta == 1 else curve / beta)


def elu(input: Value, alpha: float = 1, inplace: bool = False) -> Value:
    curve = input.apply("elu")
    return curve if alpha == 1 else where(above(input, 0), input, curve * alpha)


def gelu(input: Value, approximate: str = "none") -> Value:
    if approximate == "none":
        return input * ((input * math.sqrt(0.5)).apply("erf") * 0.5 + 0.5)
    inner = input * (input * input * 0.044715 + 1) * math.sqrt(2 / math.pi)
    return input * (inner.apply("tanh") * 0.5 + 0.5)


def leaky_relu(input: Value, negative_slope: float = 0.01, inplace: bool = False) -> Value:
    return input.with_setting("leaky_relu", float(negative_slope))


def same(input: Value, *_: Any, **__: Any) -> Value:
    return input


SAME = "to", "float", "half", "bfloat16", "clone", "contiguous", "expand", "broadcast_to"
AS_THEY_ARE = "exp", "log", "log1p", "sqrt", "sin", "cos", "erf", "tanh", "relu", "sigmoid"

# Those that give floats.
ARITHMETIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(SAME, same),
    **{name: on_values(name) for name in (*AS_THEY_ARE, "maximum", "minimum", "detach")},
    "add": lambda input, other, *, alpha=1: input + (other if alpha == 1 else other * alpha),
    "sub": lambda input, other, *, alpha=1: input - (other if alpha == 1 else other * alpha),
    "rsub": lambda input, other: other - input,
    "mul": lambda input, other: input * other,
    "div": divide,
    "rtruediv": lambda input, other: other / input,
    "pow": power,
    "rpow": lambda input, other: power(other, input),
    "neg": lambda input: input * -1,
    "square": lambda input: input * input,
    "reciprocal": lambda input: 1 / input,
    "rsqrt": lambda input: power(input, -0.5),
    "abs": absolute,
    "addcmul": lambda input, tensor1, tensor2, *, value=1: input + tensor1 * tensor2 * value,
    "lerp": lambda input, end, weight: input + (end - input) * weight,
    "where": where,
    "where of a tensor": lambda input, condition, other: where(condition, input, other),
    "masked_fill": lambda input, mask, value: where(mask, value, input),
    "clamp": clamp,
    "clamp_min": lambda input, min: clamp(input, min),
    "clamp_max": lambda input, max: clamp(input, None, max),
    "leaky_relu": leaky_relu,
    "elu": elu,
    "gelu": gelu,
    "silu": lambda input, inplace=False: input * input.apply("sigmoid"),
    "softplus": softplus,
    "mish": lambda input, inplace=False: input * softplus(input).apply("tanh"),
    "log_sigmoid": lambda input: softplus(input * -1) * -1,
}

# Those that give bools, as 1 and 0.
LOGIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("expand", "clone", "contiguous"), same),
    "gt": above,
    "lt": below,
    "ge": lambda a, b: above(a, b) + a.apply("equal", b),
    "le": lambda a, b: below(a, b) + a.apply("equal", b),
    "eq": lambda a, b: a.apply("equal", b),
    "ne": lambda a, b: 1 - a.apply("equal", b),
    "invert": lambda a: 1 - a,
    "and": lambda a, b: a * b,
    "or": lambda a, b: a.apply("maximum", b),
}


def length(squares: Value) -> Value:
    """At 0 its gradient is 0."""
    is_positive = above(squares, 0)
    return where(is_positive, where(is_positive, squares, 1).apply("sqrt"), squares * 0)


def euclidean(order: Any, dim: Any) -> Any:
    if order not in (2, "fro", None):
        raise TypeError
    return dim


# Sums over a row's last axes: those axes, each term, and the result from the sum and its count.
Sum = tuple[Callable[..., Any], Callable[[Value], Value], Callable[[Value, int], Value]]
SUMS: dict[str, Sum] = {
    "sum": (lambda input, dim, keepdim=False, dtype=None: dim, same, same),
    "mean": (lambda input, dim, keepdim=False, dtype=None: dim, same, lambda sum, n: sum / n),
    "norm": (
        lambda input, p=2, dim=None, keepdim=False, out=None, dtype=None: euclidean(p, dim),
        lambda input: input * input,
        lambda sum, _: length(sum),
    ),
    "linalg_vector_norm": (
        lambda input, ord=2, dim=None, keepdim=False, dtype=None: euclidean(ord, dim),
        lambda input: input * input,
        lambda sum, _: length(sum),
    ),
}
