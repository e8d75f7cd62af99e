"""Registers ops as torch.ops.vicinal.NAME."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor

from vicinal.torch._plan import Guess, Plan
from vicinal.torch._tape import taping

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

library = torch.library.Library("vicinal", "DEF")
PLAIN_TYPES = Tensor, torch.nn.Parameter


def in_graph(function: Function) -> Function:
    """Dynamo makes a call of it one node, which the compiler after it traces through."""
    torch.compiler.allow_in_graph(function)
    return function


def never_compiled(function: Function) -> Function:
    disabled: Function = torch.compiler.disable(function)
    return disabled


def is_batched(tensor: Any) -> bool:
    """As the gradients of a vectorised Jacobian are."""
    return torch._C._functorch.is_legacy_batchedtensor(tensor)


def is_traced(first: object) -> bool:
    """Whether something needs to see a call as an op: a compiler, a mode or a tensor subclass."""
    return (
        torch.compiler.is_compiling()
        or type(first) not in PLAIN_TYPES
        or is_batched(first)
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state() is not None
        or torch.autograd.forward_ad._current_level >= 0
    )


def is_transformed() -> bool:
    """Forward mode and torch.func.grad would take an op for a constant."""
    kinds = torch._C._functorch.TransformType
    return torch.autograd.forward_ad._current_level >= 0 or (
        not torch.compiler.is_compiling()
        and any(
            one.key() == kinds.Grad for one in torch._C._functorch.get_interpreter_stack() or ()
        )
    )


class Op(Generic[Arguments, Result]):
    """A custom op that neither changes its arguments nor returns one. A plain call goes round the
    dispatcher, which takes longer than all the rest of a small graph's layer. It may then be
    given a Plan or a Guess in place of a token."""

    def __init__(self, body: Callable[Arguments, Result]) -> None:
        name = body.__name__
        # Which plan an op runs is decided on the host, so torch.compile must not capture it.
        tags = torch.Tag.cudagraph_unsafe, torch.Tag.pt2_compliant_tag
        library.define(name + torch.library.infer_schema(body, mutates_args=()), tags=tags)
        library.impl(name, torch.compiler.disable(body), "CompositeExplicitAutograd")
        self._registered: Callable[..., Result] = getattr(torch.ops.vicinal, name).default
        self._body: Callable[..., Result] = body
        self._recorded: Callable[..., Result] = body
        self._name = name
        parameters = list(inspect.signature(body).parameters)
        self._plan_place = parameters.index("plan") if "plan" in parameters else 0

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if named or is_traced(arguments[0]):
            if is_transformed():
                raise NotImplementedError(
                    "Vicinal's ops have no forward mode and no torch.func.grad; use torch.autograd"
                )
            return self._registered(
                *[it.token() if isinstance(it, (Plan, Guess)) else it for it in arguments], **named
            )
        if taping.tape is not None:
            return taping.tape.step(self, *arguments)
        run = self._recorded if torch.is_grad_enabled() else self._body
        if not isinstance(guess := arguments[self._plan_place], Guess):
            return run(*arguments)
        before, after = arguments[: self._plan_place], arguments[self._plan_place + 1 :]
        result = run(*before, likely := guess.plan, *after)
        if guess.checked() is likely:
            return result
        del result, likely
        return run(*before, guess.plan, *after)

    def shapes(self, fake: Callable[..., Result]) -> None:
        torch.library.register_fake(f"vicinal::{self._name}", fake, lib=library)

    def register_gradient(self, backward: Callable[..., Any], keep: Callable[..., None]) -> None:
        """For calls that go through the dispatcher. `gradient` serves the plain ones too."""
        name = f"vicinal::{self._name}"
        torch.library.register_autograd(name, backward, setup_context=keep, lib=library)

    def gradient(self, backward: Callable[..., Any], keep: Callable[..., None]) -> None:
        def forward(ctx: Any, *arguments: Any) -> Result:
            result = self._body(*arguments)
            keep(ctx, arguments, result)
            return result

        self.register_gradient(backward, keep)
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(
            self._name.title().replace("_", ""), (torch.autograd.Function,), methods
        )
        self._recorded = super(torch.autograd.Function, function).apply  # type: ignore[misc]
