"""Writes down the real ops of one call as straight Python, with its sizes as variables."""

import operator
import re
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

PLAIN = (int, float, str, type(None), type(...), torch.dtype, torch.device, torch.layout)
# What a call may ask of a tensor, since the answer is the same for all inputs of the same form.
FIXED = {"dim", "ndim", "dtype", "device", "layout", "requires_grad", "_version", "element_size"}
FIXED |= {"untyped_storage", "is_floating_point", "is_complex", "is_inference", "_set_grad_enabled"}
FIXED |= {"is_cuda", "is_cpu", "is_sparse", "is_nested", "is_meta", "promote_types", "_is_view"}
WRITES = re.compile(r".*[^_]_|__setitem__|__i(?!nvert|ndex|nt|ter)\w+__")


class Mismatch(Exception):
    """With these sizes the call would have gone another way."""


class Size(int):
    """A comparison with it becomes a check on the tape. So does its value, once that is used in a
    way that the tape cannot follow."""

    tape: "Tape"
    name: str

    def pinned(self) -> int:
        self.tape.check(operator.eq, self, value := int.__int__(self))
        return value

    __int__ = pinned
    __hash__ = int.__hash__

    def __bool__(self) -> bool:
        return self != 0

    def __float__(self) -> float:
        return float(self.pinned())


def value_of(number: Any) -> Any:
    """Without a check."""
    return int.__int__(number) if isinstance(number, Size) else number


def follow(name: str, how: Callable[..., Any]) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(Size, f"__{name}__", lambda a, b: how(a, function, a, b))
    if hasattr(int, f"__r{name}__"):
        setattr(Size, f"__r{name}__", lambda a, b: how(a, function, b, a))


def on_numbers(how: str) -> Callable[..., Any]:
    def apply(size: Size, function: Callable[..., Any], a: Any, b: Any) -> Any:
        if how != "pinned" and isinstance(a, int) and isinstance(b, int):
            return getattr(size.tape, how)(function, a, b)
        if not all(isinstance(it, (int, float)) for it in (a, b)):
            return NotImplemented
        return function(*(it.pinned() if isinstance(it, Size) else it for it in (a, b)))

    return apply


for way, names in {
    "check": ("eq", "ne", "lt", "le", "gt", "ge"),
    "computed": ("add", "sub", "mul", "floordiv", "mod"),
    "pinned": ("truediv", "pow", "lshift", "rshift"),
}.items():
    for operation in names:
        follow(operation, on_numbers(way))


class Line(NamedTuple):
    text: str
    reads: set[str]
    writes: list[str]
    is_pure: bool


def modes(device: str) -> tuple[bool, torch.dtype | None]:
    casts = torch.is_autocast_enabled(device)
    return torch.is_grad_enabled(), torch.get_autocast_dtype(device) if casts else None


def in_modes(its: tuple[bool, Any], device: str, call: Any, /, *given: Any, **named: Any) -> Any:
    with torch.set_grad_enabled(its[0]), torch.autocast(device, its[1], its[1] is not None):
        return call(*given, **named)


class Tape(TorchFunctionMode):
    """Its source names values by number alone. Anything that it cannot follow spoils it."""

    def __init__(self, inputs: list[Tensor], constants: Iterable[Tensor]) -> None:
        super().__init__()
        self.is_spoilt = False
        self._device = inputs[0].device.type
        self._modes = modes(self._device)
        self._lines: list[Line] = []
        self._globals: dict[str, Any] = {"Mismatch": Mismatch}
        self._held: list[object] = []  # so that no id is used twice
        self._names = {id(it): self._constant(it) for it in constants}
        self._fixed = set(self._names)
        self._outside, self._has_effect = self._fixed | set(map(id, inputs)), False
        self._inputs = [self._variable(it) for it in inputs]
        self._sizes: dict[str, Size] = {}
        self._reads: set[str] = set()
        self._found: dict[tuple[Any, ...], Any] = {}
        self.edges: int | None = None  # their place among the inputs, if they can be read first

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        kinds = [kind for kind in types if kind not in (Tensor, torch.nn.Parameter)]
        if kinds:  # a lazy tensor, whose handler does the real ops
            with self:
                kind = max(kinds, key=lambda it: len(it.__mro__))
                return kind.__torch_function__(function, types, arguments, named)
        result = function(*arguments, **(named or {}))
        name = getattr(function, "__name__", "")
        name = function.__self__.__name__ if name == "__get__" else name  # type: ignore[attr-defined]
        if name in ("size", "shape", "numel", "__len__"):
            return self._measured(name, arguments[0], [*arguments[1:], *(named or {}).values()])
        is_idle = name in ("to", "float") and result is arguments[0]
        if name not in FIXED and name != "_base" and not is_idle:
            tensors = result if isinstance(result, (tuple, list)) else [result]
            gives_data = not all(it is None or isinstance(it, Tensor) for it in tensors)
            self.is_spoilt |= gives_data or not torch._C._is_fwd_grad_enabled()
            writes = WRITES.fullmatch(name) and arguments and id(arguments[0]) in self._outside
            self._has_effect |= name == "batch_norm" or bool(writes)
            self._add(function, arguments, named or {}, result)
        return result

    def step(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """One call, whatever it does within."""
        taping.tape = None
        try:
            with torch._C.DisableTorchFunction():
                result = function(*unsized(arguments))
        finally:
            taping.tape = self
        self._add(function, arguments, {}, result)
        return result

    def lookup(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """A step that gives the same whenever it is given the same."""
        key = function, id(arguments[0]), *unsized(arguments[1:])
        if key not in self._found:
            result = self.step(function, *arguments)
            # Two lookups that found the same plan might not in another call.
            self.is_spoilt |= any(result is other for _, other in self._found.values())
            self._found[key] = arguments, result
        for first, now in zip(self._found[key][0][1:], arguments[1:], strict=True):
            if isinstance(first, Size) or isinstance(now, Size):
                self.check(operator.eq, first, now)
        found: Result = self._found[key][1]
        return found

    def note_edges(self, edges: Tensor) -> None:
        if (name := self._names.get(id(edges), "")) in self._inputs and not self._has_effect:
            self.edges = self._inputs.index(name)

    def check(self, compare: Callable[[int, int], bool], a: int, b: int) -> bool:
        holds = compare(value_of(a), value_of(b))
        if a is not b and taping.tape is self:
            test = f"{self._constant(compare)}({self._text(a)}, {self._text(b)})"
            text = f"if {'not ' * holds}{test}: raise Mismatch"
            if all(line.text != text for line in self._lines):
                self._line(text, [], False)
                self.is_spoilt |= self._has_effect  # which a second try would have again
            self._reads = set()
        return holds

    def computed(self, function: Callable[[int, int], int], a: int, b: int) -> int:
        text = f"{self._constant(function)}({self._text(a)}, {self._text(b)})"
        return self._size(text, function(value_of(a), value_of(b)))

    def finished(self, result: Any) -> Callable[..., Any] | None:
        """A function of the inputs that gives the result."""
        self._line(f"return {self._text(result)}", [], False)
        needed: set[str] = set()
        lines: list[str] = []
        for line in reversed(self._lines):
            if line.is_pure and needed.isdisjoint(line.writes):
                continue
            last = [it for it in sorted(line.reads - needed) if it.startswith("v")]
            lines += [f"del {', '.join(last)}"] if last and lines else []
            lines.append(line.text)
            needed |= line.reads
        body = "".join(f"    {line}\n" for line in reversed(lines))
        exec(f"def replay({', '.join(self._inputs)}):\n{body}", self._globals)
        for kept in self._held, self._found, self._sizes:
            kept.clear()
        return None if self.is_spoilt else self._globals.pop("replay")

    def _measured(self, name: str, tensor: Tensor, dims: list[Any]) -> Any:
        def size(text: str, value: int) -> int:
            if id(tensor) in self._fixed:
                return value
            return self._size(f"{self._text(tensor)}.{text}", value)

        if name == "numel":
            return size("numel()", tensor.numel())
        if name == "__len__":
            return int(size("size(0)", len(tensor)))
        if dims:
            return size(f"size({int(dims[0]) % tensor.dim()})", tensor.size(dims[0]))
        return torch.Size([size(f"size({dim})", it) for dim, it in enumerate(tensor.shape)])

    def _size(self, text: str, value: int) -> Size:
        if text not in self._sizes:
            size = self._sizes[text] = Size(value)
            size.tape, size.name = self, f"s{len(self._sizes)}"
            self._line(f"{size.name} = {text}", [size.name], True)
        self._reads = set()
        return self._sizes[text]

    def _add(self, function: Any, arguments: Any, named: dict[str, Any], result: Any) -> None:
        if (its := modes(self._device)) != self._modes:
            function = partial(in_modes, its, self._device, function)
        given = [*map(self._text, arguments), *[f"**{self._text(named)}"] * bool(named)]
        call = f"{self._constant(function)}({', '.join(given)})"
        is_many = isinstance(result, (tuple, list))
        names = [self._variable(it) for it in (result if is_many else [result])]
        self._line(f"{'[' * is_many}{', '.join(names)}{']' * is_many} = {call}", names, False)

    def _line(self, text: str, writes: list[str], is_pure: bool) -> None:
        self._lines.append(Line(text, self._reads, writes, is_pure))
        self._reads = set()

    def _variable(self, value: object) -> str:
        # A tensor is freed when it would be without the tape, and then gives up its name.
        forget = partial(self._names.pop, id(value))
        self._held.append(weakref.ref(value, forget) if isinstance(value, Tensor) else value)
        name = f"v{len(self._held)}"
        if value is not None and id(value) not in self._fixed:
            self._names[id(value)] = name
        return name

    def _constant(self, value: object) -> str:
        name = next((key for key, it in self._globals.items() if it is value), None)
        name = name or f"c{len(self._globals)}"
        self._globals[name] = value
        return name

    def _text(self, value: Any) -> str:
        if isinstance(value, Size) or id(value) in self._names:
            self._reads.add(
                name := value.name if isinstance(value, Size) else self._names[id(value)]
            )
            return name
        if type(value) in (tuple, list, torch.Size):
            items = "".join(f"{self._text(it)}, " for it in value)
            return f"[{items}]" if type(value) is list else f"({items})"
        if type(value) is dict:
            return f"{{{', '.join(f'{self._text(k)}: {self._text(v)}' for k, v in value.items())}}}"
        if type(value) is slice:
            return f"slice(*{self._text((value.start, value.stop, value.step))})"
        is_named_tuple = isinstance(value, tuple) and all(isinstance(it, PLAIN) for it in value)
        self.is_spoilt |= not (is_named_tuple or isinstance(value, (*PLAIN, torch.memory_format)))
        return self._constant(value)


def unsized(value: Any) -> Any:
    return type(value)(map(unsized, value)) if type(value) in (tuple, list) else value_of(value)


class Taping(threading.local):
    tape: Tape | None = None


taping = Taping()


def one_step(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For what reaches the engine. It takes no keywords."""

    @wraps(function)
    def wrapper(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if taping.tape is None:
            return function(*arguments, **named)
        return taping.tape.step(function, *arguments)

    return wrapper
