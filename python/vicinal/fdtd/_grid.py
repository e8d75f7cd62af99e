"""Where a scene's cells lie, and spectra on boxes of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal import _native

Array = NDArray[Any]


@dataclass(frozen=True)
class Spectrum:
    """A vector at the Yee points of E, in a box of cells."""

    first: Sequence[int]
    wavelengths: Array
    values: Array
    """[wavelength, 3, x, y, z]"""

    def tap(self) -> _native.Tap:
        """Records E at the same points."""
        return _native.Tap(self.first, self.values.shape[2:], self.wavelengths.tolist())


class Grid:
    def __init__(self, scene: _native.Scene) -> None:
        self.rulers = scene.mesh()
        self.dt = scene.time_step()
        self.edges = [np.array(ruler.edges) for ruler in self.rulers]
        self.widths = [np.ones(1) if r.is_flat else np.diff(r.edges) for r in self.rulers]

    def domain(self, axis: int) -> tuple[int, int]:
        """Its first and last edge, between the absorbing layers."""
        layer = self.rulers[axis].layer
        return layer, len(self.widths[axis]) - layer

    def omega(self, wavelengths: Array) -> Array:
        """What a difference in time makes of each angular frequency."""
        return np.asarray(2 / self.dt * np.sin(np.pi * self.dt / wavelengths))

    def reaches(self, axis: int, component: int) -> tuple[Array, Array]:
        """The two ends of the stretch that each sample of a component of E stands for."""
        ruler, cells = self.rulers[axis], range(len(self.widths[axis]))
        low, high = np.transpose([ruler.reach(cell, axis == component) for cell in cells])
        return low, high

    def volumes(self, first: Sequence[int], size: Sequence[int]) -> Array:
        """[3, x, y, z]. A flat axis counts as 1."""

        def lengths(axis: int, component: int) -> Array:
            if self.rulers[axis].is_flat:
                return np.ones(1)
            low, high = self.reaches(axis, component)
            return np.asarray((high - low)[first[axis] :][: size[axis]])

        return np.array([np.einsum("x,y,z", *(lengths(a, c) for a in range(3))) for c in range(3)])
