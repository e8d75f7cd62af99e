"""What a layer did to the rows of a graph, as a graph of ops."""

from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vicinal.errors import VicinalError

FLOATS = torch.float32, torch.bfloat16, torch.float16
ENDS = {"at_source": "sources", "at_target": "targets"}
REDUCTIONS = "sum", "max", "min", "sum_at_source"


numbers = count()


class NotFusedError(VicinalError):
    """A layer cannot be fused, and `strict=True` forbids running it as PyG would."""


class StartOver(Exception):
    """The layer did what cannot be put off, so its call starts again on real tensors."""


class Form(NamedTuple):
    """All that kernels are chosen by. It holds no count of nodes or edges.

    op: given, number, mask, reshape, project, softmax, call, or one of ENDS or REDUCTIONS.
    rows: edges, sources or targets; "one" for a tensor that all rows share; or a fixed count.
    shape: Of a row; or of the whole, if all rows share it.
    detail: A number's value, a mask's rate and key, or a Call with the place of its result.
    """

    op: str
    rows: str | int
    shape: tuple[int, ...]
    dtype: torch.dtype
    needs_grad: bool
    detail: Any = None


def version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


class Node:
    __slots__ = "_version", "arguments", "form", "is_private", "number", "reads_nodes", "value"

    def __init__(self, form: Form, *arguments: "Node") -> None:
        self.form, self.arguments, self.number = form, arguments, next(numbers)
        self.value: Tensor | None = None
        self.is_private = form.op != "given"  # no code but Vicinal's has its tensor
        self.reads_nodes: bool = form.op in ENDS or any(it.reads_nodes for it in arguments)

    @staticmethod
    def given(tensor: Tensor, rows: str | int) -> "Node":
        needs_grad = tensor.requires_grad
        if needs_grad and not torch.is_grad_enabled():
            tensor, needs_grad = tensor.detach(), False
        shape = tuple(map(int, tensor.shape if rows == "one" else tensor.shape[1:]))
        node = Node(Form("given", rows, shape, tensor.dtype, needs_grad))
        node.hold(tensor)
        return node

    def as_given(self) -> "Node":
        """What it holds, so that no rewrite looks behind that."""
        node = Node(Form("given", *self.form[1:5]))
        node.hold(self.tensor())
        node.reads_nodes = self.reads_nodes
        return node

    def hold(self, tensor: Tensor) -> None:
        self.value, self._version = tensor, version_of(tensor)

    def tensor(self) -> Tensor:
        """What it holds."""
        assert self.value is not None
        if version_of(self.value) != self._version:
            raise StartOver("it changes a tensor in place after a message has read it")
        return self.value

    def along(self, op: str, rows: str) -> "Node":
        return Node(Form(op, rows, *self.form[2:5]), self)

    @property
    def name(self) -> str:
        """Its op, or that of the torch function which it calls."""
        name: str = self.form.detail[0].name if self.form.op == "call" else self.form.op
        return name


class Op(NamedTuple):
    """A node without its data. Its arguments are the places of earlier ops."""

    form: Form
    arguments: tuple[int, ...]


def listed(roots: list[Node]) -> tuple[tuple[Op, ...], tuple[int, ...], list[Node]]:
    """The ops that the roots need, each once; the roots' places; and a node for each op."""
    places: dict[object, int] = {}
    ops: list[Op] = []
    nodes: list[Node] = []

    def place_of(node: Node) -> int:
        if (known := places.get(id(node))) is not None:
            return known
        key: object
        if node.value is None:
            key = op = Op(node.form, tuple(map(place_of, node.arguments)))
        else:
            op = Op(Form("given", *node.form[1:5]), ())
            key = op, id(node.value)
        place = places[id(node)] = places.setdefault(key, len(ops))
        if place == len(ops):
            ops.append(op)
            nodes.append(node)
        return place

    found = tuple(map(place_of, roots))
    place_of = None  # type: ignore[assignment]  # or its cycle would hold the tensors
    return tuple(ops), found, nodes
