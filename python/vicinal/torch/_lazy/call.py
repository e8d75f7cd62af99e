"""A torch function with all but its tensors filled in, if it treats each row on its own.

No table says which functions do. Each new form of call is tried once on a few random rows, and
again on some of those in another order.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes

from vicinal.torch._lazy.node import FLOATS
from vicinal.torch._tape import Size

PLAIN = {int, float, bool, str, type(None), type(...), torch.dtype, torch.device}
PLAIN |= {torch.memory_format, torch.layout}
SYMBOLS = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool, Size: int}
MODULES = None, "torch", "torch._tensor", "torch.functional", "torch.nn.functional"
ALIASES = {"rdiv": "rtruediv", "truediv": "div", "true_divide": "div", "multiply": "mul"}
ALIASES |= {"divide": "div", "subtract": "sub", "negative": "neg", "absolute": "abs"}
ALIASES |= {"clip": "clamp", "concat": "cat", "concatenate": "cat", "radd": "add", "rmul": "mul"}
ROWS, CHOSEN = 11, [7, 2, 10, 3, 5]


class Unrecordable(Exception):
    pass


class Argument(NamedTuple):
    has_rows: bool
    shape: tuple[int, ...]  # of a row, if it has rows
    dtype: torch.dtype
    device: torch.device


@lru_cache(maxsize=4096)
def name_of(function: Callable[..., Any]) -> str:
    """Without what marks an operator. Only torch's own functions get a bare name."""
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None)
    if module not in MODULES and not str(module).startswith("torch._C"):
        return f"{module}.{name}"
    if function is Tensor.where:  # whose arguments are in another order
        return "where of a tensor"
    name = name[2:-2] if name.startswith("__") else name
    return ALIASES.get(name, name)


def frozen(value: Any, tensors: list[Tensor]) -> tuple[Any, Any]:
    """Something hashable, with a gap for each tensor. Those are added to the list."""
    kind = type(value)
    if kind in PLAIN:
        return kind, value
    if isinstance(value, Tensor):
        tensors.append(value)
        return Tensor, None
    if isinstance(value, (tuple, list)):
        return list if isinstance(value, list) else kind if kind is torch.Size else tuple, tuple(
            [frozen(it, tensors) for it in value]
        )
    if isinstance(value, dict):
        return dict, tuple([(name, frozen(it, tensors)) for name, it in value.items()])
    if kind is slice:
        return slice, tuple([frozen(it, tensors) for it in (value.start, value.stop, value.step)])
    if kind in SYMBOLS:
        return frozen(SYMBOLS[kind](value), tensors)
    if isinstance(value, np.generic):
        return frozen(value.item(), tensors)
    raise Unrecordable


def thawed(template: tuple[Any, Any], gaps: Iterator[Any]) -> Any:
    kind, value = template
    if kind in PLAIN:
        return value
    if kind is Tensor:
        return next(gaps)
    if kind is dict:
        return {name: thawed(it, gaps) for name, it in value}
    items = [thawed(it, gaps) for it in value]
    return slice(*items) if kind is slice else kind(items)


def autocast_type(device: torch.device) -> torch.dtype | None:
    kind = device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


def casting_to(dtype: torch.dtype | None, device: torch.device) -> AbstractContextManager[Any]:
    if dtype == autocast_type(device):
        return nullcontext()
    return torch.autocast(device.type, dtype, dtype is not None)


class Call:
    """Equal calls are one object."""

    def __init__(
        self,
        function: Callable[..., Any],
        template: tuple[Any, Any],
        device: torch.device,
        autocast: torch.dtype | None,
    ) -> None:
        self.name, self.device, self.autocast = name_of(function), device, autocast
        self._function, self._template = function, template
        self.results: list[tuple[tuple[int, ...], torch.dtype]] = []
        self.container: type | None = None  # of several results
        self.is_view = False

    def filled(self, gaps: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        arguments, named = thawed(self._template, iter(gaps))
        return arguments, named

    def __call__(self, tensors: Sequence[Tensor], place: int, casts: bool = True) -> Tensor:
        with casting_to(self.autocast if casts else None, self.device):
            return self._all(tensors)[place]

    def _all(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        arguments, named = self.filled(tensors)
        found = self._function(*arguments, **named)
        self.container = None if isinstance(found, Tensor) else type(found)
        return [found] if self.container is None else found

    def infer(self, arguments: Sequence[Argument]) -> bool:
        """On tensors without data, so that a shape which depends on the data raises."""
        with FakeTensorMode(), casting_to(self.autocast, self.device):
            shapes = [(ROWS,) * it.has_rows + it.shape for it in arguments]
            found = self._all(
                [
                    torch.empty(shape, dtype=it.dtype, device=it.device)
                    for shape, it in zip(shapes, arguments, strict=True)
                ]
            )
        self.results = [(tuple(it.shape[1:]), it.dtype) for it in found]
        return all(
            it.shape[:1] == (ROWS,)
            and it.numel() > 0
            and it.device == self.device
            and it.layout == torch.strided
            and (it.dtype in FLOATS or not (it.is_floating_point() or it.is_complex()))
            for it in found
        )

    def is_rowwise(self, arguments: Sequence[Argument]) -> bool:
        """And whether it leaves its arguments and the random generator alone."""
        generator = torch.Generator().manual_seed(0)
        whole = [sample_of(it, generator) for it in arguments]
        part = [
            it[CHOSEN] if its.has_rows else it for it, its in zip(whole, arguments, strict=True)
        ]
        before, state = (
            [it.clone() if it.is_contiguous() else it for it in whole],
            torch.get_rng_state(),
        )
        with torch.random.fork_rng(devices=[]), torch.autocast("cpu", enabled=False):
            found, again = self._all(whole), self._all(part)
            draws = not torch.equal(state, torch.get_rng_state())
        addresses = {it.untyped_storage().data_ptr() for it in whole}
        self.is_view = any(it.untyped_storage().data_ptr() in addresses for it in found)
        return (
            not draws
            and all(a is b or torch.equal(a, b) for a, b in zip(whole, before, strict=True))
            and all(
                a[CHOSEN].shape == b.shape
                and torch.allclose(a[CHOSEN].double(), b.double(), 1e-4, 1e-5, equal_nan=True)
                for a, b in zip(found, again, strict=True)
            )
        )


def sample_of(argument: Argument, generator: torch.Generator) -> Tensor:
    shape = (ROWS,) * argument.has_rows + argument.shape
    drawn = shape[-1:] if not argument.has_rows and math.prod(shape) > 2**22 else shape
    values = torch.rand(drawn, generator=generator, dtype=torch.float32, device="cpu")
    if argument.dtype.is_floating_point:
        return (0.1 + 0.8 * values).expand(shape)
    return (values > 0.5).to(argument.dtype).expand(shape)


@lru_cache(maxsize=4096)
def call_of(
    function: Callable[..., Any],
    template: tuple[Any, Any],
    arguments: tuple[Argument, ...],
    device: torch.device,
    autocast: torch.dtype | None,
) -> Call | None:
    """None unless each row of its results follows from that row of its arguments alone."""
    call = Call(function, template, device, autocast)
    if "." in call.name:
        return None
    with (
        _disable_current_modes(),
        torch._C.DisableTorchFunction(),
        torch.no_grad(),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        try:
            return call if call.is_rowwise(arguments) and call.infer(arguments) else None
        except Exception:  # the real call will say what is wrong, if anything is
            return None
