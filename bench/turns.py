"""Runs trials that compile side by side, and then have the machine to themselves in turn.

Each has its own process, so that its memory, its caches and its failures touch no other.
"""

import argparse
import faulthandler
import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Lock
from typing import Any, TypeVar

import torch
import torch._functorch.config
import torch._inductor.config
from timing import release_memory

T = TypeVar("T")
CONTEXT = torch.multiprocessing.get_context("spawn")


class Turn:
    """A trial calls `wait` before it times anything."""

    def __init__(self, pipe: Connection, gpu: Lock, compile_seconds: float) -> None:
        self.pipe, self.gpu, self.compile_seconds = pipe, gpu, compile_seconds
        self.has_come = False

    def wait(self) -> None:
        if self.has_come:
            return
        faulthandler.cancel_dump_traceback_later()
        release_memory()
        self.pipe.send(None)
        self.pipe.recv()
        self.has_come = True

    def compiled(self, function: Callable[..., T], dynamic: bool = False) -> Callable[..., T]:
        """`torch.compile`, whose first call waits between compiling and tuning the kernels."""
        if self.compile_seconds == 0:
            raise TimeoutError("it did not compile within --compile-seconds")
        return torch.compile(function, backend=self.inductor, dynamic=dynamic)

    def inductor(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> Any:
        held = ExitStack()

        # Between these two passes it times matrix products at full size, to choose their padding.
        def take_gpu(_: object) -> None:
            held.enter_context(self.gpu)
            held.callback(release_memory)

        options = {
            "joint_custom_pre_pass": take_gpu,
            "joint_custom_post_pass": lambda _: held.close(),
        }
        with held, torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
            result = torch._inductor.compile(graph, inputs, options)
        self.wait()
        return result


def serve(trial: Callable[[Turn], object], turn: Turn, threads: int) -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    torch._inductor.config.compile_threads = 1  # the other trials take the other cores
    warnings.filterwarnings("ignore", message="Sparse|TensorFloat32|Synchronization debug")
    if turn.compile_seconds > 0:
        faulthandler.dump_traceback_later(0.8 * turn.compile_seconds)  # to show what is slow
    result = trial(turn)
    turn.wait()
    turn.pipe.send(result)


class Worker:
    def __init__(self, trial: Callable[[Turn], object], gpu: Lock, compile_seconds: float) -> None:
        self.pipe, theirs = CONTEXT.Pipe()
        arguments = trial, Turn(theirs, gpu, compile_seconds), torch.get_num_threads()
        self.process = CONTEXT.Process(target=serve, args=arguments, daemon=True)
        self.process.start()
        theirs.close()

    def hear(self) -> Any:
        try:
            return self.pipe.recv()
        except EOFError:
            raise SystemExit("a trial ended without a result") from None

    def end(self) -> None:
        self.process.kill()  # Python's own way out takes seconds
        self.process.join()


def add_turn_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases to compile at once")
    parser.add_argument(
        "--compile-seconds", type=float, default=600, help="after which a case goes uncompiled"
    )


def in_turns(trials: Sequence[Callable[[Turn], T]], options: argparse.Namespace) -> Iterator[T]:
    """Their results, in order. Tensors among their arguments are shared, not copied."""
    for first in range(0, len(trials), options.jobs):
        batch, gpu = trials[first : first + options.jobs], CONTEXT.Lock()
        workers = [Worker(trial, gpu, options.compile_seconds) for trial in batch]
        deadline = time.monotonic() + options.compile_seconds
        for number, trial in enumerate(batch):
            if not workers[number].pipe.poll(max(deadline - time.monotonic(), 0)):
                workers[number].end()
                workers[number] = Worker(trial, gpu, 0)
        for worker in workers:
            worker.hear()
        for worker in workers:
            worker.pipe.send(None)
            result = worker.hear()
            worker.end()
            yield result
