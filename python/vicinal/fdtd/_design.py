"""Gradients with respect to a region's ε, by the adjoint method.

At each frequency (curl curl - omega² ε) E = i omega J, which is symmetric when each cell is
weighted by its volume V. For a loss that changes by Re(g · dE), a second run with the current
g / V gives the field A, and the loss changes by Re(-i omega V A E) dε.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from vicinal import _native
from vicinal._arrays import is_jax, is_torch, packed, to_numpy
from vicinal.errors import InputError
from vicinal.fdtd._currents import currents_for
from vicinal.fdtd._grid import Array, Grid, Spectrum
from vicinal.fdtd._region import Region
from vicinal.fdtd._results import Result
from vicinal.fdtd._scene import SceneLike, Simulation, as_complex, grid_run

Outputs = dict[str, Any]


class Design:
    """A scene as a function of the ε in a box, which JAX and PyTorch can differentiate.

        design = Design(scene, size=(2, 2, 0.22))
        gradient = jax.grad(lambda epsilon: abs(design(epsilon)["s"][0, 1, 0]) ** 2)(epsilon)

    The box takes the place of the shapes there. `options` are those of `simulate`.
    """

    def __init__(
        self,
        scene: SceneLike,
        size: Sequence[float],
        center: Sequence[float] = (0, 0),
        **options: Any,
    ) -> None:
        self._run = grid_run(**options)
        self._simulation = simulation = Simulation(scene)
        self._region = region = Region(simulation.grid, center, size)
        for guide in simulation.guides:
            if region.meets(guide.first, guide.size):
                guide.refuse("lies in the design region; move it out")
        self._scene = simulation.scene.with_patch(region.center, region.size, region.first)

        self._spectra = simulation.scene.spectra()
        self.shapes: dict[str, tuple[int, ...]] = {}
        """Of each output."""
        bands: list[Any] = []
        if ports := simulation.ports:
            self.shapes["s"] = len(ports[0].wavelengths), len(ports), len(simulation.excited)
            bands.append(ports[0].wavelengths)
        for guide in simulation.monitors:
            self.shapes[guide.given.name] = len(guide.wavelengths), 2
            bands.append(guide.wavelengths)
        for name, _, cells, components, wavelengths in self._spectra:
            self.shapes[name] = len(wavelengths), len(components), *cells
            bands.append(wavelengths)
        if not bands:
            raise InputError("a design needs ports, or a monitor of the kind dft or mode")
        self._wavelengths = np.unique(np.concatenate(bands).round(9))
        runs = max(len(simulation.excited), 1)
        self.fields_shape = runs, len(self._wavelengths), 3, *region.cells
        """Of all that is kept for a gradient."""

    def __call__(self, epsilon: Any) -> Outputs:
        """Complex arrays, in the library of `epsilon`, which is [x, y] or [x, y, z].

        "s" is the S-matrix, and each dft or mode monitor's values go by its name.
        """
        if is_jax(epsilon):
            from vicinal.fdtd._design_jax import through_jax

            return through_jax(self, epsilon)
        if is_torch(epsilon):
            from vicinal.fdtd._design_torch import through_torch

            return through_torch(self, epsilon)
        return self.vjp(epsilon)[0]

    def simulate(self, epsilon: Any) -> Result:
        """All that `vicinal.fdtd.simulate` gives, with that ε."""
        return self._simulation.run(self._scene_with(epsilon), self._run)[0]

    def vjp(self, epsilon: Any) -> tuple[Outputs, Callable[[Mapping[str, Any]], Array]]:
        """The outputs, and a function from g, by name, to the gradient of Re(g · outputs)."""
        outputs, fields = self.forward(epsilon)
        return outputs, lambda cotangents: self.backward(epsilon, fields, cotangents)

    def forward(self, epsilon: Any) -> tuple[Outputs, Array]:
        tap = _native.Tap(self._region.first, self._region.cells, self._wavelengths.tolist())
        result, tapped = self._simulation.run(self._scene_with(epsilon), self._run, [tap], False)
        outputs = {
            name: result[name].values if name in result else result.s.matrix for name in self.shapes
        }
        return outputs, np.array([fields for (fields,) in tapped])

    def backward(self, epsilon: Any, fields: Array, cotangents: Mapping[str, Any]) -> Array:
        given = {name: np.zeros(shape, complex) for name, shape in self.shapes.items()}
        for name, values in cotangents.items():
            given[name] += np.asarray(values)
            if not np.isfinite(given[name]).all():
                raise InputError(
                    f"the gradient that reaches {name!r} is not finite; check the loss"
                )
        region, grid = self._region, self._simulation.grid
        gradient = np.zeros(fields.shape[2:])
        for number, forward in enumerate(fields):
            parts = [part for part in self._of_fields(number, given) if part.values.any()]
            if parts:
                gradient += self._overlap(self._scene_with(epsilon), parts, np.asarray(forward))
        return region.gathered(
            gradient * grid.volumes(region.first, region.cells), np.shape(epsilon)
        )

    def _scene_with(self, epsilon: Any) -> _native.Scene:
        values = to_numpy(epsilon, "epsilon").astype(float)
        if not (np.isfinite(values) & (values > 0)).all():
            raise InputError("a design's epsilon must be positive and finite")
        return self._scene.patched(packed(self._region.spread(values), np.float32))

    def _of_fields(self, run: int, cotangents: Mapping[str, Array]) -> Iterator[Spectrum]:
        """The cotangents of one run's outputs, as those of its E."""

        def times(weights: Spectrum, factors: Array) -> Spectrum:
            values = weights.values * factors[:, None, None, None, None]
            return Spectrum(weights.first, weights.wavelengths, values)

        simulation = self._simulation
        for number, weights in enumerate(simulation.leaving):
            yield times(weights, cotangents["s"][:, number, run])
        if run > 0:
            return
        for guide, pair in zip(simulation.monitors, simulation.passing, strict=True):
            yield from map(times, pair, cotangents[guide.given.name].T)
        for name, first, cells, components, wavelengths in self._spectra:
            values = np.zeros((len(wavelengths), 6, *cells), complex)
            values[:, components] = cotangents[name]
            yield Spectrum(first, np.array(wavelengths), values[:, :3])
            of_h = Spectrum(first, np.array(wavelengths), values[:, 3:])
            yield from _through_curl(simulation.grid, of_h)

    def _overlap(self, scene: _native.Scene, parts: list[Spectrum], forward: Array) -> Array:
        grid, region = self._simulation.grid, self._region
        rows = [np.searchsorted(self._wavelengths, part.wavelengths.round(9)) for part in parts]
        used = np.unique(
            np.concatenate(
                [row[part.values.any((1, 2, 3, 4))] for row, part in zip(rows, parts, strict=True)]
            )
        )
        wavelengths = self._wavelengths[used]
        densities = []
        for row, part in zip(rows, parts, strict=True):
            values = np.zeros((len(self._wavelengths), *part.values.shape[1:]), complex)
            np.add.at(values, row, part.values)
            volumes = grid.volumes(part.first, values.shape[2:])
            densities.append(Spectrum(part.first, wavelengths, values[used] / volumes))
        scales = _evened([each.values for each in densities])
        currents, delay = currents_for(densities, grid.dt, is_projected=True)
        pulse = len(_native.pulse(wavelengths.tolist(), grid.dt))
        adjoint = scene.adjoint(wavelengths.tolist(), (pulse + 2 * delay) * grid.dt)
        tap = _native.Tap(region.first, region.cells, wavelengths.tolist())
        fields = as_complex(adjoint.run(currents, [tap], False, False, self._run).taps[0])
        factors = -1j * grid.omega(wavelengths) * scales
        factors *= np.exp(-2j * np.pi * delay * grid.dt / wavelengths)
        return np.asarray(np.tensordot(factors, fields * forward[used], 1).real)


def _evened(arrays: list[Array]) -> Array:
    """Divide each wavelength's values by a number, and give those numbers.

    They leave each of one size, and in phase with the one before. Smooth spectra make short pulses.
    """
    scales = np.ones(len(arrays[0]), complex)
    for row in range(len(scales)):
        size = np.sqrt(sum(np.vdot(each[row], each[row]).real for each in arrays))
        overlap = sum(np.vdot(each[max(row - 1, 0)], each[row]) for each in arrays)
        scales[row] = (size or 1) * np.exp(1j * np.angle(overlap))
        for each in arrays:
            each[row] /= scales[row]
    return scales


def _through_curl(grid: Grid, of_h: Spectrum) -> Iterator[Spectrum]:
    """H is curl E / (i omega), so its cotangent reaches E in the same cells and the next ones."""
    values = of_h.values / (1j * grid.omega(of_h.wavelengths))[:, None, None, None, None]
    grown: Any = np.pad(0 * values, [(0, 0), (0, 0), *[(0, 1)] * 3])
    here = [slice(cells) for cells in values.shape[2:]]
    for component in range(3):
        for turn, sign in (1, 1), (2, -1):
            axis, of = (component + turn) % 3, (component - turn) % 3
            if grid.rulers[axis].is_flat:
                continue
            widths = grid.widths[axis][of_h.first[axis] :][here[axis]]
            share = sign * values[:, component] / widths.reshape(-1, *[1] * (2 - axis))
            ahead = [slice(1, None) if a == axis else here[a] for a in range(3)]
            grown[(slice(None), of, *ahead)] += share
            grown[(slice(None), of, *here)] -= share

    parts = [(list(of_h.first), grown)]
    for axis, ruler in enumerate(grid.rulers):
        if of_h.first[axis] + grown.shape[2 + axis] <= len(grid.widths[axis]):
            continue
        turn = np.exp(1j * ruler.wavevector * np.ptp(grid.edges[axis])) * ruler.is_periodic
        halves: list[Any] = [(first, *np.split(part, [-1], 2 + axis)) for first, part in parts]
        parts = [(first, inside) for first, inside, _ in halves]
        parts += [([*f[:axis], 0, *f[axis + 1 :]], turn * beyond) for f, _, beyond in halves]
    return (Spectrum(first, of_h.wavelengths, part) for first, part in parts)
