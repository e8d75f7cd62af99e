"""Keeps what was made of a tensor for as long as the tensor holds the same values.

torch's count of changes misses `.data`, other libraries, custom kernels, inference mode and
compiled code that reuses a buffer. So the values themselves are hashed, in every call.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import ref

import torch
from torch import Tensor

from vicinal.torch._runtime import is_capturing, lent, refuse_in_capture, runtime_of, stream_of

Value = TypeVar("Value")

CHANGED_IN_REPLAY = (
    "vicinal: the edges have changed since this CUDA graph was captured; run a step on the new "
    "edges, and capture again"
)

# A replay reads these, and nothing tells us when the last one is over.
captured: dict[int, object] = {}


class Reading:
    """One call's look at a tensor, whose values lie in `parts`. A GPU hashes them beside the work
    that is queued next, and only `fingerprints` waits for that."""

    def __init__(self, tensor: Tensor, parts: Sequence[Tensor]) -> None:
        self.tensor, self._parts = tensor, parts
        self._device = device = parts[0].device
        self.form = device, tensor.layout, [(it.dtype, it.shape, it.stride()) for it in parts]
        self.is_captured = is_capturing(device)
        runtime, stream = runtime_of(device), stream_of(device)
        self._pending = [
            runtime.start_fingerprint(stream, in_memory_order(part))
            for part in (() if self.is_captured else parts)
        ]

    @property
    def is_under_way(self) -> bool:
        return self._device.index is not None and not self.is_captured

    def fingerprints(self) -> list[int]:
        return [pending.wait() for pending in self._pending]

    def require_in_replays(self, fingerprints: list[int]) -> None:
        """No plan can be made in a replay, so the GPU asserts that none is needed."""
        runtime, stream = runtime_of(self._device), stream_of(self._device)
        for part, wanted in zip(self._parts, fingerprints, strict=True):
            captured[id(part)] = part
            blocks = min(1 + (part.nbytes >> 15), 1024)
            terms = torch.empty(blocks, dtype=torch.int64, device=self._device)
            runtime.write_fingerprint_terms(stream, in_memory_order(part), lent(terms))
            signed = (wanted + 2**63) % 2**64 - 2**63
            torch._assert_async(terms.sum() == signed, CHANGED_IN_REPLAY)


def in_memory_order(part: Tensor) -> Any:
    """An edge_index is often the transpose of a list of pairs, which needs no copy."""
    return lent(part.t() if part.dim() == 2 and part.stride(0) == 1 else part)


class Entry(NamedTuple):
    form: object
    fingerprints: list[int]
    value: Any
    tensor: object  # a weak reference, which removes this


class ByContents(Generic[Value]):
    """A value for each tensor. torch's WeakIdKeyDictionary is slower."""

    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}

    def likely(self, reading: Reading) -> Value | None:
        """The tensor's last value, without waiting to hear whether that still holds."""
        entry = self._entry(reading)
        return None if entry is None else entry.value

    def get(self, reading: Reading, make: Callable[[], Value]) -> Value:
        entry = self._entry(reading)
        if entry is not None and reading.is_captured:
            reading.require_in_replays(entry.fingerprints)
        elif entry is None or entry.fingerprints != reading.fingerprints():
            refuse_in_capture(reading.tensor.device)
            entry = self._put(reading, make())
        value: Value = entry.value
        return value

    def _entry(self, reading: Reading) -> Entry | None:
        entry = self._entries.get(id(reading.tensor))
        return entry if entry is not None and entry.form == reading.form else None

    def _put(self, reading: Reading, value: Value) -> Entry:
        key, me = id(reading.tensor), ref(self)

        def forget(_: object) -> None:
            if (alive := me()) is not None:
                alive._entries.pop(key, None)

        entry = Entry(reading.form, reading.fingerprints(), value, ref(reading.tensor, forget))
        self._entries[key] = entry
        return entry
