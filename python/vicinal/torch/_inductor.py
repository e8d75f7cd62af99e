"""A pass of torch.compile, on graphs that hold Vicinal's ops and their backward pass.

It does what the trainer's compiler does: a ReLU and its dropout go into the sum or the product
before them, and their gradient into the one after. Only their output is then kept.
"""

import math
from typing import Any, NamedTuple

import torch
from torch._inductor.fx_passes import joint_graph
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import (
    has_free_unbacked_symbols,
    statically_known_true,
    sym_eq,
)

from vicinal.torch import _tall

aten, ours = torch.ops.aten, torch.ops.vicinal
CONVERT = torch.ops.prims.convert_element_type.default
ABSENT: Any = (None,)


def value(node: Any) -> Any:
    return node.meta["val"]


def are_same(*shapes: Any) -> bool:
    """Without a guard, which a size that depends on data would not allow."""
    return statically_known_true(sym_eq(*map(tuple, shapes)))


def operands(node: Any, op: Any) -> Any:
    """None unless the node is that op."""
    is_it = isinstance(node, Node) and node.target is op and not node.kwargs
    return node.args if is_it else None


def sole_user(node: Node | None, op: Any) -> Any:
    users = [] if node is None else list(node.users)
    return users[0] if len(users) == 1 and operands(users[0], op) else None


def add_before(place: Node, op: Any, *arguments: Any, **named: Any) -> Node:
    with place.graph.inserting_before(place):
        node = place.graph.call_function(op, arguments, named)
    node.meta = {key: it for key, it in place.meta.items() if key != "eager_input_vals"}
    with value(place).fake_mode:
        node.meta["val"] = op(*map_arg(arguments, value), **named)
    return node


def replace(old: Node, new: Node) -> None:
    """Under autocast the new one is narrower, and takes the place of the old one's casts too."""
    dtype = value(new).dtype
    for user in list(old.users):
        if operands(user, CONVERT) == (old, dtype):
            user.replace_all_uses_with(new)
    is_narrower = dtype != value(old).dtype
    old.replace_all_uses_with(
        add_before(old, CONVERT, new, value(old).dtype) if is_narrower else new
    )


class Kernel(NamedTuple):
    """The arguments of `finished_sum` or `finished_product`, up to the rate."""

    op: Any
    arguments: dict[str, Any]
    dtype: torch.dtype

    @staticmethod
    def of(op: Any, arguments: Any) -> "Kernel":
        names = [argument.name for argument in op._schema.arguments]
        return Kernel(op, dict(zip(names, arguments, strict=False)), value(arguments[0]).dtype)

    def plus(self, term: Any, result: Node) -> "Kernel | None":
        """As its bias or its addend, if it has room for that."""
        if not isinstance(term, Node) or not isinstance(added := value(term), torch.Tensor):
            return None
        is_bias = are_same(added.shape, value(result).shape[1:])
        name = "bias" if is_bias else "addend"
        fits = is_bias or (are_same(added.shape, value(result).shape) and added.dtype == self.dtype)
        if not fits or self.arguments.get(name, True) is not None:
            return None
        return self._replace(arguments=self.arguments | {name: term})

    def finished(self, place: Node, rate: float, seed_or_output: Node) -> Node:
        return add_before(place, self.op, *self.arguments.values(), rate, seed_or_output)


def product_of(left: Node, right: Node) -> Kernel | None:
    rows = value(left)
    is_ours = rows.dtype in (torch.float32, torch.bfloat16) and _tall.splits_floats(rows.device)
    if not is_ours or has_free_unbacked_symbols((rows, value(right))) or not rows.is_contiguous():
        return None
    widths = _tall.shape_of(value(right))
    if not _tall.has_many_rows(rows) or not _tall.suits_widths(widths, 16 // rows.element_size()):
        return None
    turned = operands(right, aten.permute.default)
    turns = bool(turned) and list(turned[1]) == [1, 0]
    arguments = left, turned[0] if turns else right, False, turns, None, None
    return Kernel.of(ours.finished_product.default, arguments)


def kernel_behind(node: Any) -> Kernel | None:
    """One of ours that gives the node's value, if nothing else needs that."""
    if not isinstance(node, Node) or len(node.users) > 1:
        return None
    if given := operands(node, ours.edge_sum.default):
        return Kernel.of(ours.finished_sum.default, given)
    if given := operands(node, ours.tall_product.default):
        return Kernel.of(ours.finished_product.default, given)
    if given := operands(node, aten.mm.default):
        return product_of(*given)
    if given := operands(node, aten.addmm.default):
        return (kernel := product_of(*given[1:])) and kernel.plus(given[0], node)
    if given := operands(node, CONVERT):
        return kernel_behind(given[0]) if given[1] == torch.float32 else None
    given = operands(node, aten.add.Tensor) or ()
    for own, term in zip(given, reversed(given), strict=True):
        kernel = kernel_behind(own)
        if (
            kernel
            and are_same(value(own).shape, value(node).shape)
            and (both := kernel.plus(term, node))
        ):
            return both
    return None


class Activation(NamedTuple):
    """A ReLU and the dropout after it, as torch spells them out."""

    output: Node
    rate: float
    gradients: dict[Node, Node]  # at its input, each with that at its output


def activation_at(relu: Node) -> Activation | None:
    tests = [it for it in relu.users if operands(it, aten.le.Scalar) == (relu, 0)]
    gradients = {gate: gate.args[-1] for test in tests for gate in test.users}
    if not all(is_gate(gate, tests) for gate in gradients):
        return None
    readers = [it for it in relu.users if it not in tests]
    dropped = len(readers) == 1 and with_dropout(readers[0], gradients)
    return dropped or Activation(relu, 0.0, gradients)  # type: ignore[arg-type]


def is_gate(node: Node, tests: list[Node]) -> bool:
    test, otherwise, _ = operands(node, aten.where.self) or 3 * ABSENT
    made = test in tests and otherwise.target in (aten.scalar_tensor.default, aten.full.default)
    return made and otherwise.args[-1] == 0


def with_dropout(masked: Node, gradients: dict[Node, Any]) -> Activation | None:
    mask, _ = operands(masked, aten.mul.Tensor) or 2 * ABSENT
    draws, rate = operands(mask, aten.gt.Scalar) or 2 * ABSENT
    output = sole_user(masked, aten.mul.Tensor)
    if output is None or not isinstance(rate, float) or not 0 < rate < 1:
        return None
    scale = output.args[1]
    is_drawn = draws.target is aten.rand.default and are_same(
        value(draws).shape, value(output).shape
    )
    if not (is_drawn and isinstance(scale, float) and math.isclose(scale, 1 / (1 - rate))):
        return None
    if len(draws.users) > 1 or len(mask.users) != 1 + len(gradients):
        return None
    unmasked = {}
    for gate, product in gradients.items():
        unmasked[gate], factor = operands(product, aten.mul.Tensor) or 2 * ABSENT
        floats, times = operands(factor, aten.mul.Tensor) or 2 * ABSENT
        if times != scale or (operands(floats, CONVERT) or ABSENT)[0] is not mask:
            return None
        if any(len(it.users) > 1 for it in (product, factor, floats)):
            return None
    return Activation(output, rate, unmasked)


def fuse_activation(relu: Node) -> None:
    kernel, activation = kernel_behind(relu.args[0]), activation_at(relu)
    # A checkpoint would draw again.
    if kernel is None or activation is None or "recompute" in relu.meta:
        return
    output, rate, gradients = activation
    readers = [it for it in output.users if not operands(it, aten.le.Scalar)]
    is_narrowed = all(operands(it, CONVERT) == (output, kernel.dtype) for it in readers)
    if kernel.dtype != value(output).dtype and not is_narrowed:
        return
    like = {"dtype": torch.int64, "device": value(relu).device}
    if rate > 0:
        seed = add_before(relu, aten.randint.default, 2**62, [1], **like)
    else:
        seed = add_before(relu, aten.empty.memory_format, [1], **like)
    result = kernel.finished(relu, rate, seed)
    for gate, gradient in gradients.items():
        before = are_same(value(gradient).shape, value(result).shape) and kernel_behind(gradient)
        if before and before.dtype == kernel.dtype:
            replace(gate, before.finished(gate, rate, result))
        else:
            scaled = add_before(gate, aten.mul.Tensor, gradient, 1 / (1 - rate))
            is_shut = add_before(gate, aten.le.Scalar, result, 0)
            gate.args = is_shut, gate.args[1], scaled
    replace(output, result)


class Pass:
    def apply(self, graph: Graph) -> int:
        plans = graph.find_nodes(op="call_function", target=ours.plan.default)
        if not plans:
            return 0
        # Each would hash the edges again. Nothing in such a graph writes to them before its end.
        firsts: dict[object, Node] = {}
        for plan in plans:
            if (first := firsts.setdefault(plan.args, plan)) is not plan:
                plan.replace_all_uses_with(first)
        for relu in graph.find_nodes(op="call_function", target=aten.relu.default):
            fuse_activation(relu)
            graph.eliminate_dead_code(is_impure_node=lambda node: node.is_impure(False))
        return 1


joint_graph.pass_patterns.insert(0, Pass())  # type: ignore[arg-type]
