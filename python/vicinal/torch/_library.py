"""Registers ops as torch.ops.vicinal.NAME."""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

library = torch.library.Library("vicinal", "DEF")


class Op(Generic[Arguments, Result]):
    """As `torch.library.custom_op` makes one, without the checks that cost more on each call than
    a small graph's kernel. No op here changes its arguments or returns one."""

    def __init__(self, body: Callable[Arguments, Result]) -> None:
        name = body.__name__
        # Which plan an op runs is decided on the host, so torch.compile must not capture it.
        tags = torch.Tag.cudagraph_unsafe, torch.Tag.pt2_compliant_tag
        library.define(name + torch.library.infer_schema(body, mutates_args=()), tags=tags)
        library.impl(name, torch.compiler.disable(body), "CompositeExplicitAutograd")
        self.body = body
        self.overload: Callable[Arguments, Result] = getattr(torch.ops.vicinal, name).default
        self._name = f"vicinal::{name}"

    def shapes(self, fake: Callable[..., Result]) -> None:
        torch.library.register_fake(self._name, fake, lib=library)

    def gradient(self, backward: Callable[..., Any], keep: Callable[..., None]) -> None:
        torch.library.register_autograd(self._name, backward, setup_context=keep, lib=library)
