"""The engine, on torch's memory and streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from vicinal import _native
from vicinal.errors import VicinalError
from vicinal.torch._tape import taping

# A dropout's rate, and one tensor: the int64 seed of a ReLU with that dropout, or its output, for
# its gradient.
Finish = tuple[float, Tensor]


@cache
def runtime_of(device: torch.device) -> _native.Runtime:
    if device.type not in ("cpu", "cuda"):
        raise TypeError(f"Vicinal runs on cpu and cuda, not on {device.type}")

    def allocate(size: int) -> Any:
        return to_dlpack(torch.empty(size, dtype=torch.int8, device=device))

    return _native.Runtime(device.index if device.type == "cuda" else None, allocate)


# These two run several times in each layer. Only a GPU has an index.


def stream_of(device: torch.device) -> int:
    if taping.tape is not None:  # every call of the engine asks, and a tape would miss this one
        taping.tape.is_spoilt = True
    # torch.cuda.current_stream costs as much as a launch.
    return 0 if device.index is None else torch._C._cuda_getCurrentRawStream(device.index)


def is_capturing(device: torch.device) -> bool:
    return device.index is not None and torch.cuda.is_current_stream_capturing()


def refuse_in_capture(device: torch.device) -> None:
    if is_capturing(device):
        raise VicinalError(
            "a graph cannot be planned while a CUDA graph is captured; first run the same step, "
            "backward pass included, on the same edge_index tensor or Graph"
        )


def lent(tensor: Tensor | None) -> Any:
    return None if tensor is None else to_dlpack(tensor.contiguous())


def lent_rows(matrix: Tensor | None) -> Any:
    """The kernels read rows at any distance, as long as each is in one piece."""
    if matrix is not None and (
        matrix.is_contiguous()
        or (matrix.dim() == 2 and matrix.stride(1) == 1 and matrix.stride(0) >= matrix.size(1) > 1)
    ):
        return to_dlpack(matrix)
    return lent(matrix)


def lent_finish(finish: Finish | None) -> tuple[float, Any] | None:
    return finish and (finish[0], lent_rows(finish[1]))


def why_plain_ops() -> str | None:
    """Why a layer must now run in torch's own ops."""
    # Dynamo takes is_exporting() for true whenever it traces.
    if torch.compiler._is_exporting_flag:
        return "it is being exported"
    if torch.compiler.is_dynamo_compiling():
        return None
    if torch._C._get_tracing_state() is not None:
        return "it is being exported"
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return "it runs under torch.func or in forward mode"
    return None


@contextmanager
def untraced() -> Iterator[None]:
    """What is computed within is a constant to an exporter."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        with _disable_current_modes():
            yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]
