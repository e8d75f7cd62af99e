"""How near the hardware's limits a stretch of a program runs."""

import json
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_args

from vicinal import _native
from vicinal.errors import InputError

Arithmetic = Literal[
    "fp16", "fp32", "fp64", "tensor fp16", "tensor bf16", "tensor tf32", "tensor fp64"
]

_one_at_a_time = threading.Lock()
_open: _native.Profiler | None = None


class Profile:
    """What `profile` found, from the end of its block on. Printed, it is a table."""

    def __init__(self) -> None:
        self._found: _native.Profile | None = None

    @property
    def report(self) -> dict[str, Any]:
        """All of it, as in the report's .profile.json."""
        parsed: dict[str, Any] = json.loads(self._finished().json())
        return parsed

    @property
    def ops(self) -> list[dict[str, Any]]:
        """A row for each op, kernel and region, the longest first."""
        return list(self.report["ops"])

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write NAME.html, and beside it NAME.profile.json and NAME.trace.json."""
        _native.check_report_files(Path(out), overwrite)
        self._finished().save(Path(out))

    def __str__(self) -> str:
        return self._finished().text().rstrip("\n")

    def _finished(self) -> _native.Profile:
        if self._found is None:
            raise InputError("a profile has its results once its `with` block has run to the end")
        return self._found


@contextmanager
def profile(
    out: str | os.PathLike[str] | None = None,
    *,
    name: str = "profile",
    counters: bool = False,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    overwrite: bool = False,
) -> Iterator[Profile]:
    """Profile a block: Vicinal's ops and, on a GPU, the kernels of PyTorch or any other library.

    `out` names an .html page to write. The whole block is a region called `name`. With `counters`,
    the current GPU measures FLOPs and bytes, which takes tens of milliseconds for each kernel;
    without, only Vicinal's ops and regions with a cost have them.
    """
    global _open
    if out is not None:
        out = Path(out).absolute()  # the block may change the folder
        _native.check_report_files(out, overwrite)
    torch = sys.modules.get("torch")
    if (
        torch
        and torch.autograd._profiler_enabled()
        and device != "cpu"
        and not _native.why_no_gpu()
    ):
        raise InputError("torch.profiler is running, and would lose its kernels; use one at a time")
    if not _one_at_a_time.acquire(blocking=False):
        raise InputError("a profile is open already; mark a part of it with vicinal.region")
    result, profiler = Profile(), None
    try:
        refuses = counters and _has_other_processes()
        _open = profiler = _native.Profiler(device, counters and not refuses, _text_of(name))
        if refuses:
            profiler.note("Counters need a job of one process, so counts come from costs.")
        yield result
        result._found = profiler.finish(_text_of(name))
    finally:
        _open = None
        if profiler is not None:
            profiler.close()
        _one_at_a_time.release()
    if out is not None:
        result._found.save(out)
    if counters and result.report["counts"] != "counters":
        for note in result.report["notes"]:
            warnings.warn(note, stacklevel=3)


@contextmanager
def region(
    name: str, *, flops: float = 0, bytes: float = 0, arithmetic: Arithmetic = "fp32"
) -> Iterator[None]:
    """Give the work of a block a row of its own in the open profile. Outside one it does nothing.

    `flops` and `bytes` are those of one pass through it, and serve where there are no counters.
    """
    kinds = get_args(Arithmetic)
    name = _text_of(name)
    if arithmetic not in kinds:
        raise InputError(f"there is no arithmetic {arithmetic!r}; choose {', '.join(kinds)}")
    if not (0 <= flops < 2**63 and 0 <= bytes < 2**63):
        raise InputError(f"flops and bytes must be from 0 to 2**63, not {flops} and {bytes}")
    if (profiler := _open) is None:
        yield
        return
    opened = _native.Region(profiler, name, int(flops), int(bytes), kinds.index(arithmetic))
    try:
        yield
    finally:
        opened.end()


def _text_of(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a region's name must be a str, not {type(name).__name__}")
    return name.encode(errors="replace").decode()


def _has_other_processes() -> bool:
    """Counting a kernel puts the GPU's memory back, with what other processes wrote meanwhile."""
    group = sys.modules.get("torch.distributed")
    if group is not None and group.is_available() and group.is_initialized():
        return bool(group.get_world_size() > 1)
    sizes = "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"
    return any(os.getenv(name, "1") != "1" for name in sizes)
