"""What a scene's monitors and ports saw."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal import _native
from vicinal.errors import InputError
from vicinal.fdtd._scattering import Scattering, table_of


@dataclass(frozen=True)
class Reading:
    """What one monitor saw. What its kind does not have is empty."""

    kind: str
    values: NDArray[Any]
    """[time or wavelength, component, x, y, z]; of a flux, [wavelength]; of ε, [3, x, y, z]; of a
    mode, [wavelength, 2], for its direction and against it."""
    components: tuple[str, ...]
    times: NDArray[np.float64]
    wavelengths: NDArray[np.float64]
    x: NDArray[np.float64]
    """The corners of the cells. A component of E lies half a cell on, along its own axis."""
    y: NDArray[np.float64]
    z: NDArray[np.float64]
    reference: NDArray[np.float64]
    """Of a flux: that of the reference run."""

    @property
    def ratio(self) -> NDArray[Any]:
        """A flux over its reference."""
        if self.reference.size == 0:
            raise InputError('only a flux has a ratio, and only in a scene with a "reference"')
        return np.asarray(self.values / self.reference)


class Result(Mapping[str, Reading]):
    """The monitors by name. `summary` is what the command writes to summary.json."""

    def __init__(
        self,
        native: _native.Outcome,
        amplitudes: Mapping[str, tuple[NDArray[Any], NDArray[Any]]],
        scattering: Scattering | None,
        inputs: Sequence[Path],
    ) -> None:
        """`amplitudes` has each mode monitor's wavelengths and values."""
        self._native, self._scattering, self._inputs = native, scattering, list(inputs)
        notes: dict[str, Any] = {"monitors": {}}
        texts = {}
        for name, (wavelengths, values) in amplitudes.items():
            columns = dict(zip(("forward", "backward"), values.T, strict=True))
            texts[f"{name}.csv"] = table_of(wavelengths, columns)
            facts = {"wavelengths": wavelengths.tolist(), "components": list(columns)}
            notes["monitors"][name] = {"kind": "mode", **facts}
        if scattering:
            texts |= scattering.files()
            notes["s"] = {
                "ports": scattering.ports,
                "excited": scattering.excited,
                "wavelengths": scattering.wavelengths.tolist(),
                "real": scattering.matrix.real.tolist(),
                "imag": scattering.matrix.imag.tolist(),
            }
        native.texts, native.notes = texts, json.dumps(notes)
        self.summary: dict[str, Any] = json.loads(native.summary())
        self._readings = {
            name: self._read(facts, amplitudes[name][1], np.empty(0))
            if name in amplitudes
            else self._read(facts, native.values(number), native.times(number))
            for number, (name, facts) in enumerate(self.summary["monitors"].items())
        }

    @property
    def s(self) -> Scattering:
        if self._scattering is None:
            raise InputError('only a scene with "ports" has S-parameters')
        return self._scattering

    @staticmethod
    def _read(facts: dict[str, Any], values: NDArray[Any] | None, times: NDArray[Any]) -> Reading:
        def numbers(key: str) -> NDArray[np.float64]:
            return np.array(facts.get(key, []), np.float64)

        if values is None:
            values = numbers("flux")
        elif facts["kind"] == "dft":
            values = values.view(np.complex64)[..., 0]
        return Reading(
            facts["kind"],
            values,
            tuple(facts.get("components", ())),
            times,
            *map(numbers, ("wavelengths", "x", "y", "z", "reference")),
        )

    def __getitem__(self, name: str) -> Reading:
        return self._readings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._readings)

    def __len__(self) -> int:
        return len(self._readings)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the arrays, tables and pictures that `vicinal fdtd --out` does."""
        _native.check_results_folder(Path(folder), overwrite, self._inputs)
        self._native.save(Path(folder))
