"""Makes nodes, and tells their kinds apart."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from vicinal.torch._lazy.call import Argument, Call, autocast_type, call_of, frozen
from vicinal.torch._lazy.node import ENDS, FLOATS, Form, Node

RESHAPES = {"view", "reshape", "unsqueeze", "squeeze", "flatten", "unflatten"}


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


def gathered(op: str, rows: Tensor, is_private: bool = True) -> Node:
    node = Node.given(rows, ENDS[op])
    node.is_private = is_private
    return node.along(op, "edges")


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
        view = Node.given(rows.reshape(rows.size(0), *shape), form.rows)
        view.is_private, view.reads_nodes = node.is_private, node.reads_nodes
        return view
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
    if form.op == "reshape":
        return reshaped(node.arguments[0], shape)
    return Node(Form("reshape", form.rows, shape, form.dtype, form.needs_grad), node)
