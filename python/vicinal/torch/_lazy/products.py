"""Moves matrix products from the edges to the nodes."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from vicinal.torch import _tall
from vicinal.torch._lazy.build import (
    applied,
    converted,
    gathered,
    is_affine,
    is_gathered,
    is_last_axis_join,
    is_sum,
    projected,
    reshaped,
)
from vicinal.torch._lazy.call import Call, autocast_type, casting_to
from vicinal.torch._lazy.node import FLOATS, Node
from vicinal.torch._lazy.tiles import tile_bytes
from vicinal.torch._lazy.trace import Trace

# A kernel multiplies so many features of an edge with a matrix as it goes.
MOST_FEATURES = 16
# Differences this narrow are often of coordinates. They are taken before any product, since the
# products' difference would cancel.
MOST_COORDINATES = 4


class LinearMap:
    """Of a sum or concatenation of rows: a product for each end, on the nodes, and one for each
    other part."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._terms: dict[object, tuple[Node, Tensor]] = {}
        self._subtracts = False

    def add(self, node: Node, weight: Tensor) -> None:
        if is_last_axis_join(node):
            parts = weight.split([it.form.shape[-1] for it in node.arguments], 1)
            for part, its_weight in zip(node.arguments, parts, strict=True):
                self.add(part, its_weight)
        elif is_sum(node) and is_affine(node) and not has_near_difference(node):
            first, second = node.arguments
            self._subtracts |= node.name == "sub"
            for term, its_weight in (
                (first, weight),
                (second, -weight if node.name == "sub" else weight),
            ):
                is_shared = term.form.rows == "one"
                whole = (
                    Node.given(term.tensor().expand(1, *node.form.shape)[0], "one")
                    if is_shared
                    else term
                )
                self.add(whole, its_weight)
        else:
            key = (node.form.op, id(node.arguments[0].value)) if is_gathered(node) else node
            self._terms[key] = node, weight + self._terms[key][1] if key in self._terms else weight

    def result(self, bias: Tensor | None, dtype: torch.dtype) -> Node | None:
        """None if it is a plain product on the edges."""
        trace, others = self._trace, []
        ends: dict[str, list[tuple[Tensor, Tensor]]] = {}
        for node, weight in self._terms.values():
            if node.form.rows == "one":
                shift = self._product(node.tensor(), weight, True)
                bias = shift if bias is None else bias + shift
            elif is_gathered(node):
                rows = trace.lasting(node.arguments[0])
                ends.setdefault(node.form.op, []).append((rows, weight))
            elif node.form.op == "project":
                features, matrix = node.arguments
                others.append(
                    projected(features, self._product(matrix.tensor(), weight, True), dtype)
                )
            elif len(node.form.shape) == 1 and node.form.shape[0] <= MOST_FEATURES:
                others.append(projected(node, weight.t(), dtype))
            elif len(self._terms) == 1:
                return None
            else:
                others.append(applied(trace.device, linear, node, Node.given(weight, "one")))
        terms = []
        for op, parts in sorted(ends.items(), reverse=True):
            total = self._product(*parts[0], self._subtracts, bias)
            for rows, weight in parts[1:]:
                total = total + self._product(rows, weight, self._subtracts)
            terms.append(gathered(op, total))
            bias = None
        terms += others if bias is None else [*others, Node.given(bias, "one")]
        whole = terms[0]
        for term in terms[1:]:
            whole = applied(trace.device, torch.add, whole, term)
        return converted(trace.device, whole, dtype)

    def _product(
        self, rows: Tensor, weight: Tensor, in_float32: bool, bias: Tensor | None = None
    ) -> Tensor:
        if bias is not None and bias.dim() > 1:
            return self._product(rows, weight, in_float32) + bias
        if not in_float32:
            # A concatenation would have widened the rows.
            rows = rows if autocast_type(rows.device) else rows.to(weight.dtype)
            return _tall.linear(rows, weight, None if bias is None else bias.to(weight.dtype))
        with casting_to(None, rows.device):
            return _tall.linear(
                rows.float(), weight.float(), None if bias is None else bias.float()
            )


def has_near_difference(node: Node) -> bool:
    if not is_sum(node):
        return False
    is_narrow = node.name == "sub" and prod(node.form.shape) <= MOST_COORDINATES
    return is_narrow or any(map(has_near_difference, node.arguments))


def mapped(trace: Trace, call: Call, arguments: Sequence[Node]) -> Node | None:
    """A call of `linear` or `matmul` whose matrix all rows share."""
    x, *shared = arguments
    if x.form.rows != "edges" or not shared or any(it.form.rows != "one" for it in shared):
        return None
    given, named = call.filled([x, *[it.tensor() for it in shared]])
    if len(given) < 2 or given[0] is not x or given[1].dim() != 2 or x.form.dtype not in FLOATS:
        return None
    parts = LinearMap(trace)
    parts.add(x, given[1] if call.name == "linear" else given[1].t())
    return parts.result(given[2] if len(given) > 2 else named.get("bias"), call.results[0][1])


def as_linear_map(node: Node) -> tuple[Node, Tensor, Tensor | None] | None:
    """Its features, a matrix with a row for each, and its bias; if that is how it was made."""
    node = node.arguments[0] if node.form.op == "reshape" else node
    if node.name == "linear" and len(node.form.shape) == 1:
        features, *shared = node.arguments
        if all(it.form.rows == "one" for it in shared):
            return features, shared[0].tensor().t(), shared[1].tensor() if shared[1:] else None
    bias = None
    if node.name == "add" and is_sum(node) and node.arguments[1].form.rows == "one":
        node, bias = node.arguments[0], node.arguments[1].tensor().expand(1, *node.form.shape)
    if node.form.op != "project":
        return None
    return node.arguments[0], node.arguments[1].tensor(), bias


def with_edge_matrices(trace: Trace, call: Call, rows: Node, matrices: Node) -> Node | None:
    """A gathered row times a matrix that is linear in the edge's features, as in NNConv. A node's
    row meets each feature's matrix once, and an edge weighs those products."""
    found = as_linear_map(matrices) if len(matrices.form.shape) == 2 else None
    if found is None or not is_gathered(rows) or rows.form.shape != (1, matrices.form.shape[0]):
        return None
    (features, weight, bias), (inputs, outputs) = found, matrices.form.shape
    x, device, count = rows.arguments[0].tensor(), trace.device, features.form.shape[0] + 1
    if x.size(0) > tile_bytes(device) // (2 * count * outputs):
        return None
    last = (
        weight.new_zeros(1, inputs, outputs) if bias is None else bias.reshape(1, inputs, outputs)
    )
    whole = torch.cat([weight.reshape(-1, inputs, outputs), last.to(weight.dtype)])
    products = trace.lasting(rows.arguments[0]).flatten(1) @ whole.transpose(0, 1).flatten(1)
    factors = reshaped(applied(device, pad, features, (0, 1), "constant", 1.0), (count, 1))
    terms = applied(
        device, torch.mul, factors, gathered(rows.form.op, products.view(-1, count, outputs))
    )
    shape, dtype = call.results[0]
    total = applied(device, Tensor.sum, converted(device, terms, dtype), 1)
    return reshaped(converted(device, total, dtype), shape)
