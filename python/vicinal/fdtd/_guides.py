"""Ports, mode sources and mode monitors.

On two neighbouring planes, the overlaps of E with a mode's H give that mode's amplitude each way.
So an amplitude is a weighted sum of E. By reciprocity the same weights, taken as a current, send
the mode the other way alone. The modes are those of the grid and its time step, so both are exact.
"""

from typing import NoReturn

import numpy as np

from vicinal import _native
from vicinal.errors import InputError
from vicinal.fdtd._currents import currents_for
from vicinal.fdtd._grid import Array, Grid, Spectrum
from vicinal.fdtd._modes import MOST_AT_EDGE, Mode, Section
from vicinal.fdtd._needs import needed

MOST_SOLVED = 7  # wavelengths; more are interpolated
Solutions = dict[tuple[object, ...], list[Mode]]
"""Of a scene's cross-sections, since most of its ports have the same."""


class Guide:
    def __init__(
        self, given: _native.Guide, scene: _native.Scene, grid: Grid, solutions: Solutions
    ) -> None:
        self.given, self.grid, self._solutions = given, grid, solutions
        self.axes = [(given.normal + k) % 3 for k in (1, 2, 0)]
        self.wavelengths = np.array(given.wavelengths)
        if given.role == "source":
            self.wavelengths = _chebyshev_points(self.wavelengths)
        self._place()

        solved = np.unique(self.wavelengths)
        if len(solved) > MOST_SOLVED:
            solved = _chebyshev_points(solved)
        phases, weights = self._solve(scene, solved)
        if len(solved) > 1:
            between = needed("scipy.interpolate", "modes").barycentric_interpolate
            phases = between(1 / solved, phases, 1 / self.wavelengths)
            weights = between(1 / solved, weights, 1 / self.wavelengths)
        self._phases = np.broadcast_to(phases, self.wavelengths.shape)
        self._overlaps = np.broadcast_to(weights, (len(self.wavelengths), *weights.shape[1:]))

    def refuse(self, cause: str) -> NoReturn:
        role, name = self.given.role, self.given.name
        raise InputError(f"{name if role == 'source' else f'the {role} {name!r}'} {cause}")

    def amplitude(self, sign: int) -> Spectrum:
        """The weights for the wave that goes in its direction, or with -1 against it."""
        way = self.given.direction
        return self._weights(min(self.plane, self.plane + way), sign * way)

    def currents(self, amplitude: float) -> list[_native.Current]:
        """They lie just behind the planes on which the amplitudes are taken."""
        way = self.given.direction
        weights = self._weights(min(self.plane - way, self.plane - 2 * way), -way)
        volumes = self.grid.volumes(weights.first, weights.values.shape[2:])
        densities = -4 * amplitude * weights.values / volumes
        currents, delay = currents_for(
            [Spectrum(weights.first, self.wavelengths, densities)], self.grid.dt
        )
        if delay > 0:
            self.refuse('has a mode that crosses another in the band; give its "component"')
        return currents

    def _place(self) -> None:
        """Its box holds the five planes that it may use."""
        self.first, self.size = [0, 0, 0], [1, 1, 1]
        self._is_open: list[bool] = []
        for axis in self.axes[:2]:
            ruler, edges = self.grid.rulers[axis], self.grid.edges[axis]
            if ruler.wavevector != 0:
                self.refuse("cannot lie across a Bloch boundary")
            center, half = self.given.center[axis], min(self.given.size[axis], 1e9) / 2 + 1e-9
            domain = self.grid.domain(axis)
            low, high = (self._nearest(edges, center + side * half, *domain) for side in (-1, 1))
            if not ruler.is_flat and high - low < 3:
                self.refuse("is under three cells across; widen it")
            self.first[axis], self.size[axis] = low, high - low
            self._is_open += [not (ruler.has_walls and end in domain) for end in (low, high)]
        normal = self.given.normal
        low, high = self.grid.domain(normal)
        if high - low < 6:
            self.refuse("needs a domain of six cells along its direction")
        center = self.given.center[normal]
        self.plane = self._nearest(self.grid.edges[normal], center, low + 3, high - 3)
        self.first[normal], self.size[normal] = self.plane - 2, 5

    @staticmethod
    def _nearest(edges: Array, position: float, low: int, high: int) -> int:
        return low + int(np.argmin(np.abs(edges[low : high + 1] - position)))

    def _solve(self, scene: _native.Scene, wavelengths: Array) -> tuple[Array, Array]:
        """The phase over one cell, and [3, u, v], whose sum with E is the mode's share of it."""
        dt = self.grid.dt
        seen = (2 / dt * np.tan(np.pi * dt / wavelengths)).tolist()  # by the trapezoidal rule
        epsilons = scene.permittivities(self.first, self.size, seen).view(complex)[..., 0]
        epsilons = epsilons[:, self.axes].transpose(0, 1, *(2 + a for a in self.axes))
        *widths, steps = (self.grid.widths[a][self.first[a] :][: self.size[a]] for a in self.axes)
        middle = epsilons[..., 2]
        if np.ptp(steps) > 1e-6 * steps[0] or not np.allclose(
            epsilons[:, :2], middle[:, :2, ..., None], 0.1
        ):
            self.refuse("is where the guide or its cells change; move it onto a straight part")
        # Between conductors even vacuum is a guide.
        if all(self._is_open) and np.allclose(middle[0], middle[0, 0, 0, 0], 1e-6):
            self.refuse("is off the guide: all that it crosses is of one material; move it")

        phases, overlaps = [], []
        for wavelength, epsilon in zip(wavelengths, middle, strict=True):
            section, omega = Section(epsilon, widths), float(self.grid.omega(wavelength))
            mode = self._chosen(section, omega, wavelength)
            sine = complex(mode.n_eff) * omega * steps[0] / 2
            if sine.real > 0.7:
                self.refuse("has under four cells to a wavelength; raise the resolution")
            phases.append(2 * np.arcsin(sine))
            # H lies half a cell from E, so the grid's power is less by a cosine.
            overlap = np.array([mode.h[1], -mode.h[0], 0 * mode.h[2]]) * section.areas / 2
            overlaps.append(overlap * np.sqrt(np.cos(phases[-1] / 2)))
            if len(overlaps) > 1 and np.vdot(overlaps[-2], overlaps[-1]).real < 0:
                overlaps[-1] *= -1
        return np.array(phases), np.array(overlaps)

    def _chosen(self, section: Section, omega: float, wavelength: float) -> Mode:
        number, component = self.given.mode, self.given.component
        count = number + 1 if component is None else 3 * number + 3
        arrays = (section.epsilon, *section.widths)
        key = omega, count, section.epsilon.shape, *(each.round(10).tobytes() for each in arrays)
        if key not in self._solutions:
            self._solutions[key] = section.modes(omega, count)
        found = self._solutions[key]
        if component is not None:
            own = self.axes.index(component)
            found = [m for m in found if np.linalg.norm(m.e[own]) > np.linalg.norm(m.e[1 - own])]
        where = f"mode {number} at the wavelength {wavelength:.4g}"
        leak = section.leak(found[number], self._is_open) if number < len(found) else np.inf
        if leak == np.inf or (
            leak > MOST_AT_EDGE and found[number].n_eff.real <= section.cladding_index()
        ):
            self.refuse(
                f"asks for {where}, which is not guided; choose a lower one, or widen the guide"
            )
        if leak > MOST_AT_EDGE:
            self.refuse(
                f"is too small, or off the guide's middle: {where} has {leak:.0%} of its "
                "peak intensity at the edge"
            )
        return found[number]

    def _weights(self, plane: int, way: int) -> Spectrum:
        """On that plane and the next, with the phase of the guide's own centre."""
        normal = self.given.normal
        edges = self.grid.edges[normal][plane : plane + 2]
        places = way * (edges - self.given.center[normal]) / (edges[1] - edges[0])
        factors = np.exp(-1j * np.outer(self._phases, places[::-1])) * [-1, 1]
        factors /= 2j * way * np.sin(self._phases)[:, None]
        values = self._overlaps[..., None] * factors[:, None, None, None]
        back = np.argsort(self.axes)
        first = [plane if a == normal else self.first[a] for a in range(3)]
        return Spectrum(first, self.wavelengths, values[:, back].transpose(0, 1, *(2 + back)))


def _chebyshev_points(wavelengths: Array) -> Array:
    """In frequency, over their range."""
    high, low = 1 / wavelengths.min(), 1 / wavelengths.max()
    if high == low:
        return wavelengths[:1]
    return np.asarray(
        1 / (low + (high - low) * (1 + np.cos(np.linspace(0, np.pi, MOST_SOLVED))) / 2)
    )
