"""Scenes in micrometres. The engine reads them as it reads the command's JSON."""

import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal import _native
from vicinal._arrays import existing_path, packed, to_numpy
from vicinal.errors import InputError
from vicinal.fdtd._grid import Grid
from vicinal.fdtd._guides import Guide, Solutions
from vicinal.fdtd._layout import read_layer
from vicinal.fdtd._results import Result
from vicinal.fdtd._scattering import Scattering

SceneLike = Mapping[str, Any] | str | os.PathLike[str]


class Progress(NamedTuple):
    steps: int
    gcells_per_second: float
    level: float
    """The largest field, over what it has been."""


class Simulation:
    """A scene whose modes have been solved. It makes one run, or one for each excited port."""

    def __init__(self, scene: SceneLike) -> None:
        self.inputs: list[Path] = []
        if isinstance(scene, Mapping):
            arrays: dict[str, NDArray[Any]] = {}
            text = json.dumps(_as_json(scene, "", arrays))
            self.scene = _native.parse_scene(text, arrays, read_layer)
        else:
            self.scene, self.inputs = _native.read_scene(existing_path(scene), read_layer)
        self.grid = Grid(self.scene)
        solutions: Solutions = {}
        self.guides = [
            Guide(given, self.scene, self.grid, solutions) for given in self.scene.guides
        ]
        self.ports, sources, self.monitors = (
            [guide for guide in self.guides if guide.given.role == role]
            for role in ("port", "source", "monitor")
        )
        self.excited = [port for port in self.ports if port.given.amplitude]
        self.leaving = [port.amplitude(-1) for port in self.ports]
        self.passing = [(guide.amplitude(1), guide.amplitude(-1)) for guide in self.monitors]
        self._currents = [port.currents(1) for port in self.excited] or [
            [current for source in sources for current in source.currents(source.given.amplitude)]
        ]

    def run(
        self,
        scene: _native.Scene,
        run: _native.GridRun,
        taps: Sequence[_native.Tap] = (),
        draws: bool = True,
    ) -> tuple[Result, list[list[NDArray[Any]]]]:
        """Of its own scene, or a patched one. It also gives what the taps took in each run."""
        outcomes, columns, tapped = [], [], []
        amplitudes = {}
        for number, currents in enumerate(self._currents):
            is_first = number == 0  # and only that one has monitors
            passing = self.passing if is_first else []
            own = [weights.tap() for weights in [*self.leaving, *(pair[0] for pair in passing)]]
            outcomes.append(scene.run(currents, [*own, *taps], is_first, draws and is_first, run))
            fields = iter(map(as_complex, outcomes[-1].taps))
            columns.append([_sum(weights.values, next(fields)) for weights in self.leaving])
            for guide, pair, field in zip(self.monitors, passing, fields, strict=False):
                values = np.stack([_sum(weights.values, field) for weights in pair], axis=1)
                amplitudes[guide.given.name] = guide.wavelengths, values
            tapped.append(list(fields))

        scattering = None
        if self.ports:
            names = [
                tuple(port.given.name for port in ports) for ports in (self.ports, self.excited)
            ]
            scattering = Scattering(
                names[0], names[1], self.ports[0].wavelengths, np.transpose(columns)
            )
        outcomes[0].warnings = list(dict.fromkeys(text for it in outcomes for text in it.warnings))
        for warning in outcomes[0].warnings:
            warnings.warn(warning, stacklevel=3)
        return Result(outcomes[0], amplitudes, scattering, self.inputs), tapped


def as_complex(pairs: NDArray[Any]) -> NDArray[Any]:
    return pairs.view(np.complex64)[..., 0]


def _sum(weights: NDArray[Any], field: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.sum(weights * field, axis=(1, 2, 3, 4)), np.complex64)


def simulate(
    scene: SceneLike,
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
    run = grid_run(device, gpu, precision, ranks, progress)
    simulation = Simulation(scene)
    return simulation.run(simulation.scene, run)[0]


def grid_run(
    device: str = "auto",
    gpu: int = 0,
    precision: str = "fp32",
    ranks: int = 1,
    progress: Callable[[Progress], object] | None = None,
) -> _native.GridRun:
    if precision not in ("fp32", "fp16"):
        raise InputError(f"fields cannot be kept in precision {precision!r}; choose fp32 or fp16")
    _native.require_device(device)
    if ranks < 1:
        raise InputError(f"ranks is {ranks}, but must be 1 or more")
    report = None if progress is None else lambda *status: progress(Progress(*status))
    return _native.GridRun(device, gpu, ranks, precision == "fp16", report)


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
