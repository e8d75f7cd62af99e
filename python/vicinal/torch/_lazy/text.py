"""Writes a message function as src/vicinal/nn/traced.hpp reads it."""

import json
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
import torch


class Extent(IntEnum):
    """What a row holds a number for. A lesser one broadcasts to a greater one."""

    scalar = 0
    head = 1
    column = 2


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@dataclass(frozen=True)
class Value:
    text: "Text"
    place: int
    extent: Extent
    is_one_row: bool

    def apply(self, op: str, *others: "Operand") -> "Value":
        values = [self, *map(self.text.value_of, others)]
        extent = max(value.extent for value in values)
        is_one_row = all(value.is_one_row for value in values)
        return self.text.add([op, *(value.place for value in values)], extent, is_one_row)

    def with_setting(self, op: str, setting: Any) -> "Value":
        return self.text.add([op, self.place, setting], self.extent, self.is_one_row)

    def sum_channels(self, heads: int) -> "Value":
        return replace(self.with_setting("sum_channels", heads), extent=Extent.head)

    def cast(self, dtype: torch.dtype) -> "Value":
        return self.with_setting("cast", name_of(dtype))

    def __add__(self, other: "Operand") -> "Value":
        return self.apply("add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.apply("sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.apply("mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.apply("div", other)

    def __rsub__(self, other: float) -> "Value":
        return self.text.value_of(other) - self

    def __rtruediv__(self, other: float) -> "Value":
        return self.text.value_of(other) / self

    def __radd__(self, other: float) -> "Value":
        return self + other

    def __rmul__(self, other: float) -> "Value":
        return self * other


Operand: TypeAlias = Value | float


class Text:
    """Rows are "sources", "targets", "edges" or a fixed count."""

    def __init__(self) -> None:
        self._ops: list[list[Any]] = []

    def add(self, op: list[Any], extent: Extent, is_one_row: bool = False) -> Value:
        self._ops.append(op)
        return Value(self, len(self._ops) - 1, extent, is_one_row)

    def value_of(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        with np.errstate(over="ignore"):
            bits = int(np.float32(float(operand)).view(np.uint32))
        return self.add(["number", bits], Extent.scalar, True)

    def input(
        self, rows: str | int, extent: Extent, width: int, dtype: torch.dtype, takes_gradient: bool
    ) -> Value:
        op = ["input", rows, extent.name, width, name_of(dtype), takes_gradient]
        return self.add(op, extent, rows == 1)

    def mask(self, extent: Extent, width: int, rate: float, key: int) -> Value:
        return self.add(["mask", "edges", extent.name, width, rate, key], extent)

    def broadcast(
        self, value: Value, rows: str, extent: Extent, width: int, dtype: torch.dtype
    ) -> Value:
        return self.add(
            ["broadcast", rows, extent.name, width, name_of(dtype), value.place], extent
        )

    def finished(self, outputs: list[Value], name: str, is_distributed: bool) -> str:
        places = [output.place for output in outputs]
        whole = {
            "name": name,
            "is_distributed": is_distributed,
            "outputs": places,
            "ops": self._ops,
        }
        return json.dumps(whole, separators=(",", ":"))
