"""Runs trials that compile side by side, and then have the machine to themselves in turn.

Each has its own process, so that its memory, its caches and its failures touch no other.
"""

import functools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import torch
import torch._functorch.config
import torch._inductor.config

T = TypeVar("T")
# A trial calls this before it times anything. Only the first call waits.
WaitTurn = Callable[[], None]
JOBS = os.cpu_count() or 1


def compiled(function: Callable[..., T], wait_turn: WaitTurn) -> Callable[..., T]:
    """`torch.compile`, whose first call waits between compiling and tuning the kernels."""

    def inductor(graph: torch.fx.GraphModule, inputs: list[Any]) -> Any:
        with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
            result = torch._inductor.compile(graph, inputs)
        wait_turn()
        return result

    return torch.compile(function, backend=inductor, dynamic=False)


def serve(trial: Callable[[WaitTurn], object], pipe: Connection, threads: int) -> None:
    @functools.cache
    def wait_turn() -> None:
        pipe.send(None)
        pipe.recv()

    torch.set_num_threads(threads)
    torch.manual_seed(0)
    torch._inductor.config.compile_threads = 1  # the other trials take the other cores
    warnings.filterwarnings("ignore", message="Sparse|TensorFloat32|Synchronization debug")
    pipe.send(trial(wait_turn))


def heard_from(pipe: Connection) -> Any:
    try:
        return pipe.recv()
    except EOFError:
        raise SystemExit("a trial ended without a result") from None


def in_turns(trials: Sequence[Callable[[WaitTurn], T]], jobs: int) -> Iterator[T]:
    """Their results, in order. Tensors among their arguments are shared, not copied."""
    context = torch.multiprocessing.get_context("spawn")
    for first in range(0, len(trials), jobs):
        started = []
        for trial in trials[first : first + jobs]:
            ours, theirs = context.Pipe()
            arguments = trial, theirs, torch.get_num_threads()
            process = context.Process(target=serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            started.append((process, ours))
        for _, pipe in started:
            heard_from(pipe)
        for process, pipe in started:
            pipe.send(None)
            result = heard_from(pipe)
            process.kill()  # Python's own way out takes seconds
            process.join()
            yield result
