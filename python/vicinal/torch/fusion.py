"""Any PyG model on Vicinal's kernels."""

import sys
from typing import Any, TypeVar

import torch
from torch.nn.utils.parametrize import is_parametrized

from vicinal.torch._lazy.entry import outcome_of
from vicinal.torch._lazy.scope import Outcome
from vicinal.torch._message_passing import MessagePassing
from vicinal.torch._pyg import fused_class

Model = TypeVar("Model", bound=torch.nn.Module)


def layers_of(model: torch.nn.Module) -> dict[str, Any]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"a model must be a torch.nn.Module, not {type(model).__name__}")
    # A model that has PyG's layers has imported them.
    pygs = getattr(sys.modules.get("torch_geometric.nn"), "MessagePassing", MessagePassing)
    return {
        name: it for name, it in model.named_modules() if isinstance(it, (MessagePassing, pygs))
    }


def fuse(model: Model, strict: bool = False) -> Model:
    """Run every `MessagePassing` layer of the model on generated kernels, which store no messages.

    The model is changed in place and returned. Its parameters, `state_dict` and results stay what
    they were. What cannot be fused runs as PyG runs it, and `explain` says why.

    Args:
        strict: Raise a `NotFusedError` instead, in the call that meets such a layer.
    """
    for layer in layers_of(model).values():
        if not isinstance(layer, MessagePassing) and not hasattr(layer, "_is_fused"):
            if is_parametrized(layer):  # which gave it a class of its own, and will take that back
                layer.__class__.__bases__ = (fused_class(layer.__class__.__base__),)
            else:
                layer.__class__ = fused_class(layer.__class__)
            if "propagate" in vars(layer):  # where PyG has switched it
                is_general = getattr(layer, "explain", None) or layer.decomposed_layers != 1
                vars(layer)["propagate"] = (
                    layer._orig_propagate if is_general else layer._jinja_propagate
                )
        outcome_of(layer).is_strict = strict
    return model


class Explanation(str):
    """A table with a line for each layer.

    Attributes:
        reasons: By each layer's name: None if it was fused, or else why not.
        saved_bytes: By each layer's name.
    """

    reasons: dict[str, str | None]
    saved_bytes: dict[str, int]

    def __repr__(self) -> str:
        return str(self)


def reason_of(layer: torch.nn.Module) -> str | None:
    outcome: Outcome | None = vars(layer).get("_outcome")
    if outcome is None:
        return "`fuse` was not called on it"
    return outcome.reason if outcome.has_run else "it has not been called outside torch.compile yet"


def size_text(size: float) -> str:
    for unit in "B", "kB", "MB":
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} GB"


def explain(model: torch.nn.Module) -> Explanation:
    """What became of each layer in its last call: whether it was fused, or why not, and the memory
    of the arrays on edges that PyG's forward pass would have made and this did not."""
    layers = {name or type(it).__name__: it for name, it in layers_of(model).items()}
    reasons = {name: reason_of(it) for name, it in layers.items()}
    outcomes = {name: vars(it).get("_outcome", Outcome()) for name, it in layers.items()}
    saved = {name: max(it.saved_bytes, 0) for name, it in outcomes.items()}
    rows = [("layer", "class", "saves", "")] + [
        (name, type(it).__name__, size_text(saved[name]), f"not fused: {why}" if why else "fused")
        for (name, it), why in zip(layers.items(), reasons.values(), strict=True)
    ]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    lines = [
        f"{a:{widths[0]}}  {b:{widths[1]}}  {c:>{widths[2]}}  {d}".rstrip() for a, b, c, d in rows
    ]
    explanation = Explanation(
        "\n".join(lines) if layers else "The model has no MessagePassing layer."
    )
    explanation.reasons, explanation.saved_bytes = reasons, saved
    return explanation
