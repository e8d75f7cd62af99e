"""Scenes in micrometres. The engine reads them as it reads the command's JSON."""

import json
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal import _native
from vicinal._arrays import existing_path, packed, to_numpy
from vicinal.errors import InputError


class Progress(NamedTuple):
    steps: int
    gcells_per_second: float
    level: float
    """The largest field, over what it has been."""


@dataclass(frozen=True)
class Reading:
    """What one monitor saw. What its kind does not have is empty."""

    kind: str
    values: NDArray[Any]
    """[time or wavelength, component, x, y, z]; of a flux, [wavelength]; of ε, [3, x, y, z]."""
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

    def __init__(self, native: _native.Outcome) -> None:
        self._native = native
        self.summary: dict[str, Any] = json.loads(native.summary())
        monitors = self.summary["monitors"]
        self._readings = {name: self._read(i, monitors[name]) for i, name in enumerate(monitors)}

    def _read(self, number: int, facts: dict[str, Any]) -> Reading:
        def numbers(key: str) -> NDArray[np.float64]:
            return np.array(facts.get(key, []), np.float64)

        values = self._native.values(number)
        if values is None:
            values = numbers("flux")
        elif facts["kind"] == "dft":
            values = values.view(np.complex64)[..., 0]
        return Reading(
            facts["kind"],
            values,
            tuple(facts.get("components", ())),
            self._native.times(number),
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
        self._native.save(Path(folder), overwrite)


def simulate(
    scene: Mapping[str, Any] | str | os.PathLike[str],
    *,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    gpu: int = 0,
    precision: Literal["fp32", "fp16"] = "fp32",
    ranks: int = 1,
    progress: Callable[[Progress], object] | None = None,
) -> Result:
    """Run a scene: a JSON file, or a dict with the same keys, in which arrays may stand for lists
    and for .npy files. docs/fdtd.md lists the keys. A CPU always computes in fp32.
    """
    if precision not in ("fp32", "fp16"):
        raise InputError(f"fields cannot be kept in precision {precision!r}; choose fp32 or fp16")
    run = grid_run(device, gpu, ranks, precision == "fp16", progress)
    if isinstance(scene, Mapping):
        arrays: dict[str, NDArray[Any]] = {}
        text = json.dumps(_as_json(scene, "", arrays))
        result = Result(_native.simulate_json(text, arrays, run))
    else:
        result = Result(_native.simulate_file(existing_path(scene), run))
    for warning in result.summary["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return result


def grid_run(
    device: str,
    gpu: int,
    ranks: int,
    is_half: bool,
    progress: Callable[[Progress], object] | None = None,
) -> _native.GridRun:
    if ranks < 1:
        raise InputError(f"ranks is {ranks}, but must be 1 or more")
    report = None if progress is None else lambda *status: progress(Progress(*status))
    return _native.GridRun(device, gpu, ranks, is_half, report)


def _as_json(value: Any, place: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """Arrays that may be large go into `arrays`, and leave their name behind."""
    if isinstance(value, Mapping):
        return {
            str(key): _as_json(item, f"{place}.{key}".lstrip("."), arrays)
            for key, item in value.items()
        }
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple) and not place.endswith(".epsilon"):
        return [_as_json(item, f"{place}[{i}]", arrays) for i, item in enumerate(value)]
    array = to_numpy(value, place)
    if array.ndim > 0 and place.endswith((".epsilon", ".values")):
        arrays[place] = packed(array, np.float32)
        return place
    if array.dtype == np.bool_:
        return array.tolist()
    if np.isnan(array).any():
        raise InputError(f"{place} is not a number")
    # JSON has no infinity, and a size this large is as good.
    return np.clip(array.astype(np.float64), -1e30, 1e30).tolist()
