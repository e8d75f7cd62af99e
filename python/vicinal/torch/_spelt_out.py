"""A message function op by op, for gradients that have gradients in their turn.

Only gathers and sums run on the kernels, and each is the other's gradient. All that lies between
them is torch's, and is stored for each edge.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.torch._function import ROWS, described, function_of
from vicinal.torch._lazy.text import Extent, Text
from vicinal.torch._library import Op
from vicinal.torch._plan import Plan, plan_of

READS = {"at_source": "sources", "at_target": "targets"}
TRANSPOSES = {"at_source": "sum_at_source", "at_target": "sum"}
TRANSPOSES |= {later: first for first, later in TRANSPOSES.items()}

OF_ONE: dict[str, Callable[[Tensor], Tensor]] = {
    name: getattr(torch, name)
    for name in ("detach", "exp", "log", "log1p", "sqrt", "sin", "cos", "erf", "tanh", "relu")
} | {"sigmoid": torch.sigmoid, "elu": torch.nn.functional.elu}
OF_TWO: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "pow", "maximum", "minimum")
} | {
    "greater": lambda a, b: (a > b).float(),
    "equal": lambda a, b: (a == b).float(),
    "gate": lambda a, b: torch.where(b > 0, a, 0),
}


@Op
def along_edges(rows: Tensor, plan: Tensor, op: str, count: int) -> Tensor:
    """One gather or reduction of a float32 matrix, which gives `count` rows."""
    topology, text = plan_of(plan).topology, Text()
    read = text.input(READS.get(op, "edges"), Extent.column, rows.size(1), rows.dtype, False)
    whole = text.finished([read.apply(op)], "messages", topology.halo is not None)
    out = rows.new_empty(count, rows.size(1))
    topology.apply(function_of(whole, rows.device), False, [rows], [out])
    return out


@along_edges.shapes
def _(rows: Tensor, plan: Tensor, op: str, count: int) -> Tensor:
    return rows.new_empty(count, rows.size(1))


def keep_for_along(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.back = inputs[1], TRANSPOSES.get(inputs[2]), inputs[0].size(0)


along_edges.gradient(lambda ctx, at: (along_edges(at, *ctx.back), None, None, None), keep_for_along)


def spread(narrow: Tensor, width: int) -> Tensor:
    """Each head's number over its channels."""
    heads = narrow.size(1)
    return narrow if heads in (1, width) else narrow.repeat_interleave(width // heads, 1)


class SpeltOut:
    """Its values are float32 matrices."""

    def __init__(self, run: Callable[..., list[Tensor]], plan: Plan) -> None:
        self._run, self._plan = run, plan
        self._sizes: list[int] = [getattr(plan.topology, rows) for rows in ROWS]
        self._is_distributed = plan.topology.halo is not None

    def count(self, rows: str | int) -> int:
        return rows if isinstance(rows, int) else self._sizes[ROWS.index(rows)]

    def along(self, op: str, rows: Tensor) -> Tensor:
        plan: Any = self._plan
        if op in TRANSPOSES:
            return along_edges(rows, plan, op, self.count(READS.get(TRANSPOSES[op], "edges")))
        extreme = "max" if op == "softmax" else op
        tops = self.along(
            "at_target", along_edges(rows.detach(), plan, extreme, self.count("targets"))
        )
        if op == "softmax":
            powers = (rows - tops).exp()
            # A sum holds the top's own 1. Only a self loop that the plan leaves out has none.
            return powers / self.along("at_target", self.along("sum", powers)).clamp(min=1)
        hits = rows == tops
        ties = self.along("sum", hits.float()).clamp(min=1)
        return self.along("sum", torch.where(hits, rows, 0)) / ties

    def mask(self, op: list[Any], seed: Tensor | None) -> Tensor:
        text = Text()
        drawn = text.mask(Extent[op[2]], *op[3:])
        whole = text.finished([drawn], "messages", self._is_distributed)
        return self._run(self._plan, whole, self._sizes, [], seed)[0]

    def applied(self, op: list[Any], values: list[Tensor]) -> Tensor:
        name, last = op[0], op[-1]
        if name == "broadcast":
            return spread(values[last], op[3]).expand(self.count(op[1]), op[3])
        a = values[op[1]]
        if name in OF_TWO:
            width = max(a.size(1), values[last].size(1))
            return OF_TWO[name](spread(a, width), spread(values[last], width))
        others: dict[str, Callable[[], Tensor]] = {
            "cast": lambda: a,
            "project": lambda: a @ values[last],
            "leaky_relu": lambda: torch.nn.functional.leaky_relu(a, last),
            "sum_channels": lambda: a.view(len(a), last, a.size(1) // last).sum(2),
        }
        if name in others:
            return others[name]()
        return OF_ONE[name](a) if name in OF_ONE else self.along(name, a)


def differentiable_gradients(
    run: Callable[..., list[Tensor]],
    plan: Any,
    text: str,
    seed: Tensor | None,
    kept: dict[int, Tensor],
    at_outputs: list[Tensor],
) -> list[Tensor]:
    """At the inputs that the function reaches. One that is not among the `kept` is in no gradient,
    so zeros stand for it."""
    whole, function, like = json.loads(text), described(text), at_outputs[0]
    graph = SpeltOut(run, plan_of(plan))
    inputs: list[Tensor] = []
    values: list[Tensor] = []
    keeps_graph = torch.is_grad_enabled()
    with torch.autocast(like.device.type, enabled=False), torch.enable_grad():
        for op in whole["ops"]:
            if op[0] == "input":
                given = kept.get(len(inputs))
                if given is None:
                    given = torch.zeros(
                        graph.count(op[1]), op[3], dtype=getattr(torch, op[4]), device=like.device
                    )
                # A view, or an input that was made from another would count twice.
                tracked = given.view_as(given) if given.requires_grad else given.detach()
                inputs.append(tracked.requires_grad_() if op[5] else tracked.detach())
                values.append(inputs[-1].float())
            elif op[0] == "number":
                number = float(np.uint32(op[1]).view(np.float32))
                values.append(torch.full((1, 1), number, dtype=torch.float32, device=like.device))
            else:
                values.append(
                    graph.mask(op, seed) if op[0] == "mask" else graph.applied(op, values)
                )
    pairs = zip((values[whole["outputs"][i]] for i in function.seeded), at_outputs, strict=True)
    outputs, given_ones = zip(
        *[(it, at.float()) for it, at in pairs if it.requires_grad], strict=True
    )
    wanted = [inputs[place] for place in function.reached]
    return list(
        torch.autograd.grad(
            outputs, wanted, given_ones, create_graph=keeps_graph, materialize_grads=True
        )
    )
