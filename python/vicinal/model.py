"""A trained model, and how its training went."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal import _native
from vicinal._arrays import existing_path


class Epoch(NamedTuple):
    """The loss before an epoch's update, and the metric in each part of the split after it."""

    number: int
    loss: float
    train: float | None
    valid: float | None
    test: float | None


class Model:
    """What `train` gives and `predict` takes: the weights of the epoch that was best on validation.

    Attributes:
        report: What `vicinal train --json` prints, such as `test_accuracy` and `epoch_ms`. Its
            entries can also be read as `model["test_accuracy"]` or `model.test_accuracy`. It is
            empty for a model that was loaded.
        history: Each epoch.
    """

    def __init__(
        self,
        checkpoint: _native.Checkpoint,
        report: Mapping[str, Any] | None = None,
        history: Sequence[Epoch] = (),
    ) -> None:
        self._checkpoint = checkpoint
        self.report = dict(report or {})
        self.history = list(history)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        """Read a `model.safetensors`, or the folder that holds it."""
        return Model(_native.Checkpoint.read(existing_path(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, whole or not at all."""
        self._checkpoint.save(Path(path))

    @property
    def weights(self) -> dict[str, NDArray[np.float32]]:
        """Copies, under the names of PyG's `state_dict`."""
        return {name: array.copy() for name, array in self._checkpoint.weights.items()}

    @property
    def class_names(self) -> list[str]:
        """What each column of `predict` is the probability of; empty where classes are numbers."""
        return self._checkpoint.class_names

    def __getstate__(self) -> dict[str, Any]:
        with TemporaryDirectory() as folder:
            self.save(path := Path(folder, "model.safetensors"))
            return {**vars(self), "_checkpoint": path.read_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with TemporaryDirectory() as folder:
            (path := Path(folder, "model.safetensors")).write_bytes(state["_checkpoint"])
            vars(self).update(state, _checkpoint=_native.Checkpoint.read(path))

    def __getitem__(self, key: str) -> Any:
        return self.report[key]

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["report"][name]
        except KeyError:
            raise AttributeError(f"neither the model nor its report has '{name}'") from None

    def __repr__(self) -> str:
        if not self.report:
            return f"Model({sum(array.size for array in self.weights.values()):,} weights)"
        keys = "model", "widths", "best_epoch", f"test_{self['metric']}"
        return f"Model({', '.join(f'{key}={self[key]!r}' for key in keys)})"
