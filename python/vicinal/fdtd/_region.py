"""A design's box, and the linear map from its pixels to the cells of the grid."""

from collections.abc import Sequence

import numpy as np

from vicinal.errors import InputError
from vicinal.fdtd._grid import Array, Grid


class Region:
    def __init__(self, grid: Grid, center: Sequence[float], size: Sequence[float]) -> None:
        if np.shape(center) not in ((2,), (3,)) or np.shape(size) not in ((2,), (3,)):
            raise InputError("a design's center and size must be [x, y, z] or [x, y]")
        self.grid = grid
        self.center = [*map(float, center), 0][:3]
        self.size = [*map(float, size), np.inf][:3]
        self.first, self.cells = [0, 0, 0], [1, 1, 1]
        for axis, ruler in enumerate(grid.rulers):
            if ruler.is_flat:
                self.center[axis], self.size[axis] = 0, np.inf
                continue
            # A shape that reaches an absorbing layer goes on through it, which a design cannot.
            low, high = grid.domain(axis)
            room = grid.edges[axis][high - 1 if low > 0 else high] + 1e-9
            if not 0 < self.size[axis] / 2 <= room - abs(self.center[axis]):
                raise InputError(
                    f"the design region must have a size along {'xyz'[axis]}, and lie within "
                    f"{room:.4g} of the origin"
                )
            touched = np.flatnonzero(sum(self._fractions(axis, c, 1) for c in range(3)))
            self.first[axis], self.cells[axis] = int(touched[0]), int(np.ptp(touched)) + 1

    def meets(self, first: Sequence[int], cells: Sequence[int]) -> bool:
        low = np.maximum(first, self.first)
        return bool((low < np.minimum(np.add(first, cells), np.add(self.first, self.cells))).all())

    def spread(self, pixels: Array) -> Array:
        """[3, x, y, z]: each pixel's value times the fraction of the cell that it fills."""
        if pixels.ndim not in (2, 3) or pixels.size == 0:
            raise InputError(
                f"epsilon has the shape {list(pixels.shape)}; give [x, y] or [x, y, z]"
            )
        pixels = np.atleast_3d(pixels)
        maps = self._maps(pixels.shape)
        return np.array([np.einsum("ijk,xi,yj,zk", pixels, *own, optimize=True) for own in maps])

    def gathered(self, values: Array, shape: Sequence[int]) -> Array:
        """The transpose of `spread`."""
        terms = zip(values, self._maps([*shape, 1][:3]), strict=True)
        return np.reshape(
            sum(np.einsum("xyz,xi,yj,zk", x, *own, optimize=True) for x, own in terms), shape
        )

    def _maps(self, shape: Sequence[int]) -> list[list[Array]]:
        return [
            [self._fractions(a, c, shape[a])[self.first[a] :][: self.cells[a]] for a in range(3)]
            for c in range(3)
        ]

    def _fractions(self, axis: int, component: int, pixels: int) -> Array:
        """[cell, pixel]"""
        ruler = self.grid.rulers[axis]
        if ruler.is_flat:
            if pixels > 1:
                raise InputError(f"epsilon varies along {'xyz'[axis]}, where the scene is flat")
            return np.ones((1, 1))
        low, high = (ends[:, None] for ends in self.grid.reaches(axis, component))
        edges = self.center[axis] + self.size[axis] * np.linspace(-0.5, 0.5, pixels + 1)
        images = [edges, edges - np.ptp(ruler.edges)] if ruler.is_periodic else [edges]
        lengths = sum(np.diff(np.clip(image, low, high)) for image in images)
        return np.where(lengths > 1e-9 * (high - low), lengths / (high - low), 0)
