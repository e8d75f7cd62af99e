"""The message functions of the ops in `functional`, which need no tracing."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from vicinal.torch._lazy.text import Extent, Text
from vicinal.torch._library import in_graph
from vicinal.torch._message_ops import run


@lru_cache(maxsize=256)
def softmax_text(heads: int, takes_gradient: bool, is_distributed: bool) -> str:
    text = Text()
    logits = text.input("edges", Extent.head, heads, torch.float32, takes_gradient)
    return text.finished([logits.apply("softmax")], "edge softmax", is_distributed)


@lru_cache(maxsize=256)
def extreme_text(
    reduce: str, width: int, dtype: torch.dtype, learnt: tuple[bool, ...], is_distributed: bool
) -> str:
    text = Text()
    messages = text.input("sources", Extent.column, width, dtype, learnt[0]).apply("at_source")
    for takes_gradient in learnt[1:]:
        messages *= text.input("edges", Extent.scalar, 1, torch.float32, takes_gradient)
    return text.finished([messages.apply(reduce)], "aggregate", is_distributed)


@in_graph
def softmax(logits: Tensor, plan: Any, sources: int, targets: int, is_distributed: bool) -> Tensor:
    """Of a float32 matrix."""
    text = softmax_text(int(logits.size(1)), logits.requires_grad, is_distributed)
    return run(plan, text, [sources, targets, logits.size(0)], [logits])[0]


@in_graph
def extreme(
    x: Tensor, weights: Tensor | None, plan: Any, reduce: str, targets: int, is_distributed: bool
) -> Tensor:
    inputs = [x] if weights is None else [x, weights.unsqueeze(1)]
    learnt = tuple(it.requires_grad for it in inputs)
    text = extreme_text(reduce, int(x.size(1)), x.dtype, learnt, is_distributed)
    return run(plan, text, [x.size(0), targets, inputs[-1].size(0)], inputs)[0]
