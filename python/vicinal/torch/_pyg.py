"""What PyG's tools ask of a layer."""

import sys
from typing import Any, NoReturn

import torch

STEPS = "message", "aggregate", "message_and_aggregate", "update", "edge_update"


class FusedMessagePassing(torch.nn.Module):
    """`to_hetero`, `Explainer` and others look for PyG's MessagePassing, and pass over any other
    module without a word. So this becomes one if PyG is in use, and refuses what needs the messages
    at hand."""

    def __init__(self) -> None:
        torch.nn.Module.__init__(self)
        adopt_base()

    def __init_subclass__(cls) -> None:
        for step in STEPS:
            if step in vars(cls):
                raise NotImplementedError(
                    f"{cls.__name__}.{step} would never be called, since the kernels do that work; "
                    "build the layer from vicinal.torch.aggregate, edge_dot and edge_softmax"
                )

    def __setstate__(self, state: dict[str, Any]) -> None:
        torch.nn.Module.__setstate__(self, state)
        adopt_base()

    def __repr__(self) -> str:
        return torch.nn.Module.__repr__(self)

    @property
    def explain(self) -> None:
        return None

    @explain.setter
    def explain(self, wanted: bool | None) -> None:
        if wanted:
            self.propagate()

    def propagate(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(
            f"{type(self).__name__} forms no messages to mask or hook into; for that, load its "
            "state_dict into PyG's layer"
        )

    edge_updater = propagate
    register_propagate_forward_hook = register_propagate_forward_pre_hook = propagate
    register_message_forward_hook = register_message_forward_pre_hook = propagate
    register_aggregate_forward_hook = register_aggregate_forward_pre_hook = propagate


def adopt_base() -> None:
    """Importing PyG takes seconds, so that is left to the user."""
    base = getattr(sys.modules.get("torch_geometric.nn"), "MessagePassing", None)
    if base is not None and not issubclass(FusedMessagePassing, base):
        FusedMessagePassing.__bases__ = (base,)
