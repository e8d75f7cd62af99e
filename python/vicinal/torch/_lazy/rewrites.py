"""Moves work from the edges to the nodes as it is recorded, where torch does it at once."""

from collections.abc import Callable, Sequence
from math import prod

import torch
from torch import Tensor
from torch.nn.functional import linear

from vicinal.torch._lazy.call import Argument, Call, autocast_type, call_of, casting_to, frozen
from vicinal.torch._lazy.node import ENDS, FLOATS, Form, Node
from vicinal.torch._lazy.trace import Trace

RESHAPES = {"view", "reshape", "unsqueeze", "squeeze", "flatten", "unflatten"}
REARRANGEMENTS = RESHAPES | {"getitem", "select", "narrow", "split", "chunk", "unbind", "repeat"}
REARRANGEMENTS |= {"transpose", "permute", "stack"}
LINEAR = REARRANGEMENTS | {"sum", "mean", "neg"}
# At a node without edges any other might give an infinity, which no gradient of 0 would cancel.
FINITE = LINEAR | {"add", "sub", "rsub", "mul", "square", "cat", "matmul", "einsum", "to", "float"}
FINITE |= {"relu", "leaky_relu", "elu", "gelu", "silu", "softplus", "tanh", "sigmoid", "abs"}
FINITE |= {"clamp", "layer_norm", "normalize", "softmax", "linear"}

# A kernel multiplies so many features of an edge with a matrix as it goes.
MOST_FEATURES = 16
# Differences this narrow are often of coordinates. They are taken before any product, since the
# products' difference would cancel.
MOST_COORDINATES = 4


def called(call: Call, place: int, rows: str | int, arguments: Sequence[Node]) -> Node:
    shape, dtype = call.results[place]
    needs_grad = dtype in FLOATS and any(it.form.needs_grad for it in arguments)
    if call.name in RESHAPES and arguments[0].form.dtype == dtype:
        return reshaped(arguments[0], shape)
    needs_grad &= call.name != "detach" and not call.name.endswith("_like")
    return Node(Form("call", rows, shape, dtype, needs_grad, (call, place)), *arguments)


def applied(device: torch.device, function: Callable[..., Tensor], *arguments: object) -> Node:
    """A plain function of nodes and numbers, which the first one's rows index."""
    nodes = [it for it in arguments if isinstance(it, Node)]
    items = [(Tensor, None) if isinstance(it, Node) else frozen(it, []) for it in arguments]
    template = tuple, ((tuple, tuple(items)), (dict, ()))
    forms = [Argument(it.form.rows != "one", *it.form[2:4], device) for it in nodes]
    call = call_of(function, template, tuple(forms), device, autocast_type(device))
    assert call is not None
    return called(call, 0, nodes[0].form.rows, nodes)


def converted(device: torch.device, node: Node, dtype: torch.dtype) -> Node:
    return node if node.form.dtype == dtype else applied(device, Tensor.to, node, dtype)


def gathered(op: str, rows: Tensor) -> Node:
    return Node.given(rows, ENDS[op]).along(op, "edges")


def projected(features: Node, matrix: Tensor, dtype: torch.dtype) -> Node:
    """The matrix has a row for each feature."""
    weights = Node.given(matrix, int(matrix.size(0)))
    needs_grad = features.form.needs_grad or weights.form.needs_grad
    return Node(Form("project", "edges", weights.form.shape, dtype, needs_grad), features, weights)


def is_gathered(node: Node) -> bool:
    return node.form.op in ENDS and node.arguments[0].value is not None


def is_sum(node: Node) -> bool:
    """Of two tensors that are each as large as it, or are shared by all rows."""
    if node.form.op != "call" or node.name not in ("add", "sub") or len(node.arguments) != 2:
        return False
    forms = [it.form for it in node.arguments]
    return node.form.detail[0].filled([0, 0]) == ((0, 0), {}) and all(
        it.dtype in FLOATS and (it.rows == "one" or it.shape == node.form.shape) for it in forms
    )


def is_affine(node: Node) -> bool:
    """In gathered rows and the edges' features."""
    if is_gathered(node) or node.form.op == "project" or node.form.rows == "one":
        return True
    return is_sum(node) and all(map(is_affine, node.arguments))


def is_last_axis_join(node: Node) -> bool:
    if node.name != "cat" or any(it.form.rows == "one" for it in node.arguments):
        return False
    return all(it.form.shape[:-1] == node.form.shape[:-1] for it in node.arguments)


def reshaped(node: Node, shape: tuple[int, ...]) -> Node:
    form = node.form
    if form.shape == shape:
        return node
    if form.op == "given":
        rows = node.tensor()
        return Node.given(rows.reshape(rows.size(0), *shape), form.rows)
    if is_gathered(node):
        return reshaped(node.arguments[0], shape).along(form.op, "edges")
    if form.op == "project":
        features, matrix = node.arguments
        return Node(form._replace(shape=shape), features, reshaped(matrix, shape))
    if is_sum(node) and is_affine(node) and node.arguments[0].form.rows != "one":
        terms = [
            Node.given(it.tensor().expand(1, *form.shape).reshape(shape), "one")
            if it.form.rows == "one"
            else reshaped(it, shape)
            for it in node.arguments
        ]
        device = form.detail[0].device
        return converted(device, applied(device, getattr(torch, node.name), *terms), form.dtype)
    inner = node.arguments[0] if form.op == "reshape" else node
    return Node(Form("reshape", form.rows, shape, form.dtype, form.needs_grad), inner)


def moved(trace: Trace, call: Call, place: int, arguments: Sequence[Node]) -> Node | None:
    """The call on nodes, or on the matrix of a projection, if that gives the same."""
    rows = [it for it in arguments if it.form.rows != "one"]
    first, dtype = rows[0], call.results[place][1]
    if dtype not in FLOATS or call.name in RESHAPES:
        return None

    def within(which: int, casts: bool) -> Tensor:
        inner = [it.arguments[which] if it in rows else it for it in arguments]
        tensors = [it.tensor() for it in inner]
        return call(tensors if call.is_view else [*map(trace.private, tensors)], place, casts)

    if all(is_gathered(it) and it.form.op == first.form.op for it in rows):
        return gathered(first.form.op, within(0, True)) if call.name in FINITE else None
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
        trace, ends, others = self._trace, {}, []
        for node, weight in self._terms.values():
            if node.form.rows == "one":
                shift = self._product(node.tensor(), weight, True)
                bias = shift if bias is None else bias + shift
            elif is_gathered(node):
                rows = trace.private(node.arguments[0].tensor())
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
            return linear(rows, weight, None if bias is None else bias.to(weight.dtype))
        with casting_to(None, rows.device):
            return linear(rows.float(), weight.float(), None if bias is None else bias.float())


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


def without_detach(node: Node) -> Node:
    return without_detach(node.arguments[0]) if node.name == "detach" else node


def as_softmax(powers: Node, totals: Node) -> Node | None:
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
    return logits.along("softmax", "edges")


def rewritten(trace: Trace, call: Call, place: int, arguments: Sequence[Node]) -> Node | None:
    if call.name in ("linear", "matmul", "mm") and (found := mapped(trace, call, arguments)):
        return found
    if call.name == "div" and len(arguments) == 2 and call.filled([0, 0]) == ((0, 0), {}):
        found = as_softmax(*arguments)
        return found and converted(trace.device, found, call.results[0][1])
    if call.name in ("stack", "cat") and len(arguments) == 1:
        return reshaped(arguments[0], call.results[0][0])
    return moved(trace, call, place, arguments)
