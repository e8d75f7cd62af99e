"""Moves work from the edges to the nodes as it is recorded, where torch does it at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vicinal.torch._lazy.build import (
    RESHAPES,
    applied,
    called,
    converted,
    gathered,
    is_affine,
    is_gathered,
    is_last_axis_join,
    is_sum,
    projected,
    reshaped,
)
from vicinal.torch._lazy.call import Argument, Call, call_of, frozen
from vicinal.torch._lazy.node import FLOATS, Node
from vicinal.torch._lazy.products import mapped, with_edge_matrices
from vicinal.torch._lazy.trace import Trace

REARRANGEMENTS = RESHAPES | {"getitem", "select", "narrow", "split", "chunk", "unbind", "repeat"}
REARRANGEMENTS |= {"transpose", "permute", "stack"}
LINEAR = REARRANGEMENTS | {"sum", "mean", "neg"}
# At a node without edges any other might give an infinity, which no gradient of 0 would cancel.
FINITE = LINEAR | {"add", "sub", "rsub", "mul", "square", "cat", "matmul", "einsum", "to", "float"}
FINITE |= {"relu", "leaky_relu", "elu", "gelu", "silu", "softplus", "tanh", "sigmoid", "abs"}
FINITE |= {"clamp", "layer_norm", "normalize", "softmax", "linear"}
# Their gradients do not read their inputs.
FORGETFUL = LINEAR | {"add", "sub", "rsub", "cat", "relu", "tanh", "sigmoid"}


def moved(trace: Trace, call: Call, place: int, arguments: Sequence[Node]) -> Node | None:
    """The call on nodes, or on the matrix of a projection, if that gives the same."""
    rows = [it for it in arguments if it.form.rows != "one"]
    first, dtype = rows[0], call.results[place][1]
    if dtype not in FLOATS or call.name in RESHAPES:
        return None

    def within(which: int, casts: bool) -> Tensor:
        inner = [it.arguments[which] if it in rows else it for it in arguments]
        is_read_once = call.is_view or call.name in FORGETFUL
        return call(
            [it.tensor() if is_read_once else trace.lasting(it) for it in inner], place, casts
        )

    if all(is_gathered(it) and it.form.op == first.form.op for it in rows):
        is_private = not call.is_view or first.arguments[0].is_private
        return gathered(first.form.op, within(0, True), is_private) if call.name in FINITE else None
    if all(it.form.op == "project" and it.arguments[0] is first.arguments[0] for it in rows):
        is_scaled = call.name == "mul" and len(rows) == 1
        if call.name in LINEAR or is_scaled:
            return projected(first.arguments[0], within(1, False), dtype)
    if call.name not in REARRANGEMENTS or len(rows) < len(arguments):
        return None
    if call.name == "getitem" and is_last_axis_join(first):
        return joined_parts(trace, call, first)
    if all(is_sum(it) and it.name == first.name and is_affine(it) for it in rows):
        terms = [term_of(trace, call, place, rows, side) for side in (0, 1)]
        if all(terms) and terms[0] and terms[0].form.rows != "one":
            return converted(
                trace.device, applied(trace.device, getattr(torch, first.name), *terms), dtype
            )
    return None


def term_of(trace: Trace, call: Call, place: int, sums: list[Node], side: int) -> Node | None:
    terms = [it.arguments[side] for it in sums]
    shared = [it.form.rows == "one" for it in terms]
    if not any(shared):
        return (
            moved(trace, call, place, terms) if len({it.form.dtype for it in terms}) == 1 else None
        )
    if not all(shared):
        return None
    rows = [it.tensor().expand(1, *its.form.shape) for it, its in zip(terms, sums, strict=True)]
    return Node.given(call(rows, place, False), "one")


def joined_parts(trace: Trace, call: Call, whole: Node) -> Node | None:
    """An index into a concatenation that leaves its last axis alone goes to each part."""
    key = call.filled([None])[0][1]
    is_early = type(key) is tuple and len(key) <= len(whole.form.shape)
    if not is_early or not all(type(it) in (int, slice) for it in key):
        return None
    parts = [applied(trace.device, Tensor.__getitem__, part, key) for part in whole.arguments]
    parts = [moved(trace, it.form.detail[0], 0, it.arguments) or it for it in parts]
    forms = [Argument(True, *it.form[2:4], trace.device) for it in parts]
    template = frozen((([torch.empty(0)] * len(parts), -1), {}), [])
    join = call_of(torch.cat, template, tuple(forms), trace.device, None)
    return None if join is None else called(join, 0, "edges", parts)


def without_detach(node: Node) -> Node:
    return without_detach(node.arguments[0]) if node.name == "detach" else node


def softmax_logits(powers: Node, totals: Node) -> Node | None:
    """Of their quotient, if it is exp(x - top) over each target's sum of that, as PyG writes it."""
    if powers.name != "exp" or totals.form.op != "at_target":
        return None
    total, shifted = totals.arguments[0], powers.arguments[0]
    if total.name == "add" and len(total.arguments) == 1:
        given, named = total.form.detail[0].filled([0])
        total = total.arguments[0] if not named and 0 <= sum(given) <= 1e-12 else total
    if total.form.op != "sum" or total.arguments[0] is not powers:
        return None
    if shifted.name != "sub" or not is_sum(shifted) or shifted.arguments[1].form.op != "at_target":
        return None
    logits, top = shifted.arguments[0], without_detach(shifted.arguments[1].arguments[0])
    if top.form.op != "max" or without_detach(top.arguments[0]) is not without_detach(logits):
        return None
    return logits


def rewritten(trace: Trace, call: Call, place: int, arguments: Sequence[Node]) -> Node | None:
    if call.name in ("linear", "matmul", "mm") and (found := mapped(trace, call, arguments)):
        return found
    if call.name in ("matmul", "bmm") and [it.form.rows for it in arguments] == ["edges"] * 2:
        return with_edge_matrices(trace, call, *arguments) or moved(trace, call, place, arguments)
    if call.name == "div" and len(arguments) == 2 and call.filled([0, 0]) == ((0, 0), {}):
        logits = softmax_logits(*arguments)
        if logits is not None:
            return converted(trace.device, logits, call.results[0][1]).along("softmax", "edges")
    if call.name in ("stack", "cat") and len(arguments) == 1:
        return reshaped(arguments[0], call.results[0][0])
    return moved(trace, call, place, arguments)
