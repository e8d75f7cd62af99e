"""The modes of a waveguide's cross-section, on the Yee grid.

The axes u and v lie across the guide, and w along it. Fields vary as exp(i beta w - i omega t).
Perfect conductors surround the section, so E along an edge is zero and is no unknown.
"""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._arrays import to_numpy
from vicinal.errors import InputError
from vicinal.fdtd._needs import needed

Array = NDArray[Any]
# Of its peak intensity, a mode that has more than this at the section's edge is not held within it.
MOST_AT_EDGE = 0.01


@dataclass(frozen=True)
class Mode:
    """It travels along the third axis, and carries a power of 1 where H is in units of E."""

    n_eff: Any
    """A float; in a lossy guide, a complex number."""
    group_index: float
    e: Array
    """[3, x, y], at the Yee points."""
    h: Array


class Section:
    """`epsilon` is [3, u, v], as each component of E sees it, and `widths` are the cells'."""

    def __init__(self, epsilon: Array, widths: Sequence[Array]) -> None:
        self.epsilon = epsilon if epsilon.imag.any() else epsilon.real
        self.widths = widths
        self.corners = [(np.roll(width, 1) + width) / 2 for width in widths]
        (du, dv), (cu, cv) = widths, self.corners
        self.areas = np.array([np.outer(du, cv), np.outer(cu, dv), np.outer(cu, cv)])
        u, v = (slice(len(width) > 1, None) for width in widths)
        self.is_free = np.zeros(epsilon.shape, bool)
        self.is_free[0, :, v] = self.is_free[1, u] = self.is_free[2, u, v] = True

    def modes(self, omega: float, count: int) -> list[Mode]:
        """Up to so many of the highest index, guided or not."""
        sparse = needed("scipy.sparse", "modes")
        (fu, bu), (fv, bv) = self._differences(0), self._differences(1)
        across = sparse.diags(self.epsilon[:2].ravel())
        curl = sparse.hstack([-fv, fu])
        # Gauss's law gives E along w, which is i / beta times this.
        along = sparse.diags((self.is_free[2] / self.epsilon[2]).ravel())
        along = along @ sparse.hstack([bu, bv]) @ across
        whole = omega**2 * across - sparse.vstack([bv, -bu]) @ curl
        whole += sparse.vstack([fu, fv]) @ along
        free = self.is_free[:2].ravel()
        highest = 1.001 * omega**2 * self.epsilon.real.max()
        squares, vectors = _eigenpairs(whole.tocsr()[free][:, free], highest, count + 1)

        modes = []
        for square, vector in zip(squares, self._untangled(squares, vectors).T, strict=True):
            if square.real <= 0:
                break
            beta = np.sqrt(square)
            e_across = np.zeros(len(free), complex)
            e_across[free] = vector
            eu, ev = e_across.reshape(2, -1)
            ew = 1j / beta * (along @ e_across)
            h = np.array([fv @ ew - 1j * beta * ev, 1j * beta * eu - fu @ ew, curl @ e_across])
            fields = np.array([[eu, ev, ew], h / (1j * omega)]).reshape(2, *self.epsilon.shape)
            modes.append(self._normalized(beta / omega, *fields))
        return modes[:count]

    def _differences(self, axis: int) -> tuple[Any, Any]:
        """Forward and backward. They wrap round, onto the conductor at index 0."""
        sparse = needed("scipy.sparse", "modes")
        cells = len(self.widths[axis])
        step = sparse.eye(cells, k=1) + sparse.eye(cells, k=1 - cells) - sparse.eye(cells)
        other = sparse.eye(len(self.widths[1 - axis]))
        forward = sparse.diags(1 / self.widths[axis]) @ step
        backward = sparse.diags(-1 / self.corners[axis]) @ step.T
        if axis == 0:
            return sparse.kron(forward, other), sparse.kron(backward, other)
        return sparse.kron(other, forward), sparse.kron(other, backward)

    def _untangled(self, squares: Array, vectors: Array) -> Array:
        """Modes of one index mix freely, so they are sorted into E along u, and along v."""
        along_u = np.count_nonzero(self.is_free[0])
        breaks = 1 + np.flatnonzero(np.abs(np.diff(squares)) > 1e-7 * np.abs(squares[1:]))
        for first, end in itertools.pairwise([0, *breaks, len(squares)]):
            basis = np.linalg.qr(vectors[:, first:end])[0]
            turn = np.linalg.eigh(basis[:along_u].conj().T @ basis[:along_u])[1]
            vectors[:, first:end] = basis @ turn[:, ::-1]
        return vectors

    def _normalized(self, n_eff: complex, e: Array, h: Array) -> Mode:
        """No product is conjugated, since only then are lossy modes orthogonal."""
        power = np.sum(e[0] * h[1] * self.areas[0] - e[1] * h[0] * self.areas[1]) / 2
        signs = np.array([1, 1, -1])[:, None, None]
        of_h = np.array([self.areas[1], self.areas[0], np.outer(*self.widths)])
        energy = np.sum(signs * (self.epsilon * e**2 * self.areas + h**2 * of_h)) / 4
        scale = 1 / np.sqrt(power)
        # The first strong value is positive. The strongest could be either lobe of an odd mode.
        values = (scale * e[:2]).real.ravel()
        scale *= np.sign(values[np.argmax(np.abs(values) > np.abs(values).max() / 2)])
        index = complex(n_eff) if np.iscomplexobj(self.epsilon) else float(n_eff.real)
        return Mode(index, float((energy / power).real), scale * e, scale * h)

    def at_edges(self, values: Array, is_open: Sequence[bool] = (True,) * 4) -> float:
        """The largest of [u, v] in the outermost cells. An axis of one cell has no edges."""
        edges = values[0], values[-1], values[:, 0], values[:, -1]
        counted = (i for i in range(4) if is_open[i] and len(self.widths[i // 2]) > 1)
        return max((float(edges[i].max()) for i in counted), default=0)

    def leak(self, mode: Mode, is_open: Sequence[bool] = (True,) * 4) -> float:
        """The intensity of H at the edges, where E vanishes anyway, over its peak."""
        intensity = np.sum(np.abs(mode.h) ** 2, axis=0)
        return self.at_edges(intensity, is_open) / float(intensity.max())

    def cladding_index(self) -> float:
        return float(np.sqrt(max(self.at_edges(self.epsilon[2].real), 0)))


def _eigenpairs(matrix: Any, shift: float, count: int) -> tuple[Array, Array]:
    """Those nearest the shift, in falling order."""
    if count + 1 < matrix.shape[0]:
        start = np.random.default_rng(0).standard_normal(matrix.shape[0])
        solve = needed("scipy.sparse.linalg", "modes").eigs
        values, vectors = solve(matrix.tocsc(), count, sigma=shift, v0=start, tol=1e-10)
    else:
        values, vectors = np.linalg.eig(matrix.toarray())
    order = np.argsort(-values.real)
    return values[order].astype(complex), vectors[:, order].astype(complex)


def modes(epsilon: Any, spacing: Any, wavelength: float, count: int = 1) -> list[Mode]:
    """The guided modes of a cross-section, in falling order of `n_eff`.

    Args:
        epsilon: [x, y], with a value for each cell; or [3, x, y], as the components of E see it.
            Nothing varies along a side of one cell.
        spacing: The cells' size in micrometres, or one for each axis.
        wavelength: In micrometres.

    Raises:
        InputError: Fewer than `count` are guided.
    """
    values = to_numpy(epsilon, "epsilon", "biufc").astype(complex)
    if values.size == 0 or values.ndim < 2 or values.shape[:-2] not in ((), (3,)):
        raise InputError(f"epsilon has the shape {list(values.shape)}; give [x, y] or [3, x, y]")
    if not (np.isfinite(values).all() and values.all()):
        raise InputError("epsilon must be finite, and nowhere 0")
    steps = to_numpy(spacing, "spacing").astype(float)
    if steps.shape not in ((), (2,)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(f"spacing is {spacing!r}; give one positive number, or two")
    if not 0 < wavelength < np.inf or operator.index(count) < 1:
        raise InputError(f"wavelength is {wavelength} and count {count}; make both positive")

    shape = (3, *values.shape[-2:])
    lengths = np.broadcast_to(steps, 2) * [cells > 1 for cells in shape[1:]]
    widths = [np.full(n, length or 1) for n, length in zip(shape[1:], lengths, strict=True)]
    for axis in (-2, -1):  # or the conductors would cut a slab into a strip
        if (values == values.take([0], axis)).all():
            values, widths[axis] = values.take([0], axis), widths[axis].sum(keepdims=True)
    section = Section(values if values.ndim == 3 else _at_yee_points(values), widths)
    found = (
        section.modes(2 * np.pi / wavelength, count) if values[..., 0, 0].size < values.size else []
    )
    cladding = section.cladding_index()
    for number in range(count):
        mode = found[number] if number < len(found) else None
        if mode is None or (mode.n_eff.real <= cladding and section.leak(mode) > MOST_AT_EDGE):
            raise InputError(
                f"mode {number} is not guided at the wavelength {wavelength:g}: this section "
                f"guides {number} in all; ask for fewer, or widen the guide or its cladding"
            )
    return [
        replace(
            mode, e=np.broadcast_to(mode.e, shape).copy(), h=np.broadcast_to(mode.h, shape).copy()
        )
        for mode in found
    ]


def _at_yee_points(cells: Array) -> Array:
    """A component of E lies along the faces of the cells that it touches, and sees their mean."""
    padded = np.pad(cells, ((1, 0), (1, 0)), mode="edge")
    along_u = (padded[:, 1:] + padded[:, :-1]) / 2
    along_v = (padded[1:, 1:] + padded[:-1, 1:]) / 2
    return np.array([along_u[1:], along_v, (along_u[1:] + along_u[:-1]) / 2])
