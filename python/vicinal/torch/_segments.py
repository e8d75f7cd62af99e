"""Reductions over each target's in-edges in torch's own ops. Lazy messages take them over whole."""

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from vicinal.torch._lazy.tensor import Lazy
from vicinal.torch._library import in_graph


def spread(index: Tensor, like: Tensor) -> Tensor:
    return index.long().view(-1, *[1] * (like.dim() - 1)).expand_as(like)


@in_graph
def segment_reduce(messages: Tensor, index: Tensor, count: int, reduce: str) -> Tensor:
    """By sum, mean, max or min. A target without edges gets 0."""
    if isinstance(messages, Lazy) or isinstance(index, Lazy):
        lazy: Tensor = handle_torch_function(
            segment_reduce, (messages, index), messages, index, count, reduce
        )
        return lazy
    zeros, places = messages.new_zeros(count, *messages.shape[1:]), spread(index, messages)
    if reduce == "sum":
        return zeros.scatter_add(0, places, messages)
    ones = messages.new_ones(messages.size(0), *[1] * (messages.dim() - 1))
    degrees = segment_reduce(ones, index, count, "sum")
    if reduce == "mean":
        return zeros.scatter_add(0, places, messages) / degrees.clamp(min=1)
    # ONNX's scatter always counts the value that it starts from.
    far = torch.full_like(zeros, -torch.inf if reduce == "max" else torch.inf)
    extremes = far.scatter_reduce(0, places, messages, "a" + reduce).view_as(zeros)
    return torch.where(degrees > 0, extremes, zeros)


@in_graph
def segment_softmax(logits: Tensor, index: Tensor, count: int) -> Tensor:
    if isinstance(logits, Lazy) or isinstance(index, Lazy):
        lazy: Tensor = handle_torch_function(segment_softmax, (logits, index), logits, index, count)
        return lazy
    tops = segment_reduce(logits.detach(), index, count, "max")
    powers = (logits - tops.index_select(0, index)).exp()
    return powers / segment_reduce(powers, index, count, "sum").index_select(0, index)
