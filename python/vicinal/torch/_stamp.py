"""Remembers what was made of a tensor, and tells whether the tensor is still the same."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar
from weakref import ref

from torch import Tensor

from vicinal.torch._runtime import is_capturing, lent, runtime_of, stream_of

Value = TypeVar("Value")


class ByTensor(Generic[Value]):
    """Holds a value for as long as a tensor lives. torch's WeakIdKeyDictionary is slower."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Value, object]] = {}

    def get(self, tensor: Tensor) -> Value | None:
        known = self._known.get(id(tensor))
        return None if known is None else known[0]

    def put(self, tensor: Tensor, value: Value) -> Value:
        key, me = id(tensor), ref(self)

        def forget(_: object) -> None:
            if (alive := me()) is not None:
                alive._known.pop(key, None)

        self._known[key] = value, ref(tensor, forget)
        return value


class Stamp:
    """torch counts the changes to a tensor, but misses those made through NumPy, in inference mode,
    and by compiled code that reuses a buffer. So the contents are hashed, unless the count is known
    to be sound: that spares a GPU a pass and a wait."""

    def __init__(self, parts: Sequence[Tensor], compiled: bool) -> None:
        self._looks = looks_of(parts)
        self._hashes = None if is_counted(parts[0], compiled) else hashes_of(parts)

    def fits(self, parts: Sequence[Tensor], compiled: bool) -> bool:
        looks = looks_of(parts)
        if looks == self._looks and is_counted(parts[0], compiled):
            return True
        if is_capturing(parts[0].device):  # nothing can be read then
            return looks == self._looks
        if self._hashes is None or hashes_of(parts) != self._hashes:
            return False
        self._looks = looks
        return True


def is_counted(tensor: Tensor, compiled: bool) -> bool:
    return tensor.is_cuda and not compiled and not tensor.is_inference()


def looks_of(parts: Sequence[Tensor]) -> list[Any]:
    return [
        (part.data_ptr(), part.shape, part.stride(), 0 if part.is_inference() else part._version)
        for part in parts
    ]


def hashes_of(parts: Sequence[Tensor]) -> list[Any]:
    device = parts[0].device
    runtime, stream = runtime_of(device), stream_of(device)
    words = [part.float() if part.is_floating_point() else whole(part) for part in parts]
    return [(word.shape, device, runtime.fingerprint(stream, lent(word))) for word in words]


def whole(ids: Tensor) -> Tensor:
    """As int32 or int64."""
    return ids if ids.element_size() >= 4 else ids.int()
