"""Times PyTorch code, as it is and as a CUDA graph."""

import gc
import math
import statistics
import time
from collections.abc import Callable
from typing import TypeVar

import torch

T = TypeVar("T")
LEAST_SAMPLE_MS = 20


def finish(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()


def median_ms(work: Callable[[], object], device: torch.device, best_ms: float = math.inf) -> float:
    """Of one call, after the caller's warm-up. Work far slower than `best_ms` is timed once."""

    def timed(calls: int) -> float:
        finish(device)
        start = time.perf_counter()
        for _ in range(calls):
            work()
        finish(device)
        return 1000 * (time.perf_counter() - start) / calls

    first = timed(1)
    if first > max(1.5 * best_ms, LEAST_SAMPLE_MS):
        return first
    calls = math.ceil(LEAST_SAMPLE_MS / first)
    return statistics.median(timed(calls) for _ in range(5 if first < 100 else 3))


def waits_for_gpu(work: Callable[[], object]) -> bool:
    """Such work cannot be captured, and a failed capture breaks PyTorch's random numbers."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        work()
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def captured(work: Callable[[], T]) -> Callable[[], T]:
    """The same work as a CUDA graph."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> T:
        graph.replay()
        return result

    replay()
    return replay


def release_memory() -> None:
    """Gives the GPU back what PyTorch keeps of tensors that are gone."""
    gc.collect()
    torch.cuda.empty_cache()


def cause_of(error: Exception) -> str:
    if isinstance(error, torch.OutOfMemoryError):
        free = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
        return f"out of memory, with {free / 1e9:.0f} GB to use"
    return f"failed ({' '.join(str(error).split())[:200]})"
