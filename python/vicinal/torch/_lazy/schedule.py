"""Cuts recorded ops into steps: message functions on the kernels, and torch's own ops between."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch._function import described
from vicinal.torch._lazy.call import casting_to
from vicinal.torch._lazy.group import Group, Input
from vicinal.torch._lazy.node import Op


class Graph(Protocol):
    @property
    def device(self) -> torch.device: ...
    def run(self, text: str, inputs: list[Tensor]) -> list[Tensor]: ...
    def count_of(self, rows: str | int) -> int: ...


class Kernels(NamedTuple):
    text: str
    inputs: list[Input]
    outputs: list[int]


class Schedule:
    """A step is a message function, or the place of an op that torch runs."""

    def __init__(self, ops: tuple[Op, ...], roots: tuple[int, ...], is_distributed: bool) -> None:
        self.ops, self.roots, self._is_distributed = ops, roots, is_distributed
        self.steps: list[Kernels | int] = []
        self.given = [place for place, op in enumerate(ops) if op.form.op == "given"]
        self._stored = set(self.given)
        self._store(roots)
        self.made = sorted(self._stored.difference(self.given))
        forms = [ops[place].form for place in self.made]
        self.edge_bytes = sum(
            prod(it.shape) * it.dtype.itemsize for it in forms if it.rows == "edges"
        )
        self.read_later = {place for step in self.steps for place in self._kept_by(step)}

    def _kept_by(self, step: Kernels | int) -> Sequence[int]:
        """For the backward pass."""
        if isinstance(step, int):
            return self.ops[step].arguments
        return [it.place for i, it in enumerate(step.inputs) if i in described(step.text).kept]

    def _store(self, places: Sequence[int]) -> None:
        while waiting := [it for it in dict.fromkeys(places) if it not in self._stored]:
            found = self._kernels(waiting) or self._kernels(waiting[:1])
            arguments = self.ops[waiting[0]].arguments
            if found is None:
                # With less before it, a kernel may take it after all.
                self._store(arguments)
                found = self._kernels(waiting[:1])
            else:
                self._store([it.place for it in found.inputs])
            self.steps.append(waiting[0] if found is None else found)
            self._stored.update(waiting[:1] if found is None else found.outputs)

    def _kernels(self, roots: list[int]) -> Kernels | None:
        """For the first root, and those that fit beside it. Torch is as good at what never leaves
        its row."""
        group = Group(self.ops, self._stored)
        if not group.add(roots[0]) or not group.ops_on_graph:
            return None
        for root in roots[1:]:
            group.add(root)
        if group.has_learnt_scalar and (group.heads or 1) > 1:
            group, chosen = Group(self.ops, self._stored, group.heads), group.roots
            if not all(map(group.add, chosen)):
                return None
        if any(it.place in group.roots for it in group.inputs):
            return None
        name = "attention" if "softmax" in group.ops_on_graph else "messages"
        text = group.text.finished(group.outputs, name, self._is_distributed)
        try:
            described(text)
        except InputError:
            return None
        return Kernels(text, group.inputs, group.roots)

    def run(self, graph: Graph, values: dict[int, Tensor]) -> None:
        """Adds to the given values those that it makes."""
        for step in self.steps:
            if isinstance(step, int):
                values[step] = self._by_torch(graph, self.ops[step], values)
                continue
            inputs = [it.of(values[it.place]) for it in step.inputs]
            for place, out in zip(step.outputs, graph.run(step.text, inputs), strict=True):
                form = self.ops[place].form
                out = out if len(form.shape) == 1 else out.view(out.size(0), *form.shape)
                out = out if out.dtype == form.dtype else out.to(form.dtype)
                values[place] = out.detach() if out.requires_grad and not form.needs_grad else out

    @staticmethod
    def _by_torch(graph: Graph, op: Op, values: dict[int, Tensor]) -> Tensor:
        form, tensors = op.form, [values[place] for place in op.arguments]
        if form.op == "call":
            call, place = form.detail
            out: Tensor = call(tensors, place)
            return out
        if form.op == "number":
            shape = graph.count_of(form.rows), *form.shape
            return torch.full((), form.detail, dtype=form.dtype, device=graph.device).expand(shape)
        out = tensors[0]
        if form.op == "project":
            with casting_to(None, graph.device):
                matrix = tensors[1].reshape(out.size(1), prod(form.shape))
                out = out.to(form.dtype) @ matrix.to(form.dtype)
        return out.reshape(out.size(0), *form.shape)


schedule_of = lru_cache(maxsize=1024)(Schedule)
