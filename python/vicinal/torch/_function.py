"""A message function's text, compiled."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from vicinal import _native
from vicinal.torch._lazy.text import Extent, Text
from vicinal.torch._runtime import runtime_of

HOST = torch.device("cpu")
ROWS = "sources", "targets", "edges"


class Function:
    """The backward pass reads what is `kept` of the inputs and the results, and then the gradients
    at the outputs in `seeded`. It gives those at the inputs in `reached`."""

    def __init__(self, text: str, device: torch.device) -> None:
        self.native = native = _native.Function(runtime_of(device), text)
        self.outputs, self.kept = len(native.output_gradients), native.kept
        self.seeded = [i for i, form in enumerate(native.output_gradients) if form]
        self.reached = [i for i, form in enumerate(native.gradients) if form]
        self.drops, self.reduces_to_sources = '["mask"' in text, '["sum_at_source"' in text
        self._forms = [
            [(rows, count, width, getattr(torch, dtype)) for rows, count, width, dtype in forms]
            for forms in (native.results, filter(None, native.gradients))
        ]

    def written(self, is_backward: bool, like: Tensor, sizes: Sequence[Any]) -> list[Tensor]:
        """Room for the results or the gradients. The sizes are in the order of ROWS."""
        counts = dict(zip(ROWS, sizes, strict=True))
        return [
            like.new_empty(counts.get(rows, count), width, dtype=dtype)
            for rows, count, width, dtype in self._forms[is_backward]
        ]


# A number that follows a schedule makes a new text in every step, though no new kernel.
@lru_cache(maxsize=1024)
def function_of(text: str, device: torch.device) -> Function:
    return Function(text, device)


def described(text: str) -> Function:
    """For what needs no device. It raises an InputError if no kernel can take the function."""
    return function_of(text, HOST)


@lru_cache(maxsize=256)
def dot_text(width: int, dtypes: tuple[torch.dtype, torch.dtype], is_distributed: bool) -> str:
    text = Text()
    sources = text.input("sources", Extent.column, width, dtypes[0], False).apply("at_source")
    targets = text.input("targets", Extent.column, width, dtypes[1], False).apply("at_target")
    return text.finished([(sources * targets).sum_channels(1)], "edge dot", is_distributed)
