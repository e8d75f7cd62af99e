"""Currents in time that have given spectra.

A mode's shape changes with the wavelength, and an adjoint source is anything at all at each one.
Either becomes a few fixed shapes, each with a waveform of its own: those of least energy under a
Gaussian window. The window is the scene's pulse's, and grows if the spectra are too rough for it.
"""

from collections.abc import Sequence

import numpy as np

from vicinal import _native
from vicinal._arrays import packed
from vicinal.errors import InputError
from vicinal.fdtd._grid import Array, Spectrum

TOLERANCE = 1e-4
MOST_GAIN = 10  # in amplitude, over a waveform whose terms do not cancel
LONGEST_DELAY = 2_000_000  # steps


def currents_for(
    spectra: Sequence[Spectrum], dt: float, *, is_projected: bool = False
) -> tuple[list[_native.Current], int]:
    """Their spectrum is the given one times that of the pulse, so many steps later.

    All have the same wavelengths, which are the pulse's band.
    """
    wavelengths = spectra[0].wavelengths
    pulse = _native.pulse(wavelengths.tolist(), dt)
    turns = 2 * np.pi * dt / wavelengths
    of_pulse = np.exp(1j * np.outer(turns, np.arange(len(pulse)) + 0.5)) @ pulse
    factors = [_factored(each.values.reshape(len(wavelengths), -1)) for each in spectra]
    wanted = of_pulse[:, None] * np.hstack([terms for terms, _ in factors])

    delay = 0
    while (waveforms := _fitted(wanted, turns, len(pulse), delay)) is None:
        delay += (len(pulse) + 2 * delay) // 5
        if delay > LONGEST_DELAY:
            raise InputError("some wavelengths are too close to tell apart; make them the same")

    currents = []
    for spectrum, (_, shapes) in zip(spectra, factors, strict=True):
        own, waveforms = np.split(waveforms, [len(shapes)])
        for shape, waveform in zip(shapes, own, strict=True):
            peak = np.abs(waveform).max()
            for component, values in enumerate(shape.reshape(spectrum.values.shape[1:])):
                # Rounding errors must not wake the other polarisation of a flat scene.
                if np.abs(values).max() > 1e-6 * np.abs(shape).max():
                    arrays = packed(peak * values, np.float32), packed(waveform / peak, np.float32)
                    currents.append(
                        _native.Current(component, spectrum.first, *arrays, is_projected)
                    )
    return currents, delay


def _factored(values: Array) -> tuple[Array, Array]:
    """Complex [wavelength, term] times real [term, point], with few terms."""
    parts = np.vstack([values.real, values.imag])
    squares, mixes = np.linalg.eigh(parts @ parts.T)
    kept = squares > TOLERANCE**2 * squares.max()
    sizes, mixes = np.sqrt(squares[kept]), mixes[:, kept]
    real, imaginary = np.split(mixes * sizes, 2)
    return real + 1j * imaginary, (mixes / sizes).T @ parts


def _fitted(wanted: Array, turns: Array, steps: int, delay: int) -> Array | None:
    """[term, step] from [wavelength, term], if a window so long can hold them."""
    times = np.arange(steps + 2 * delay) + 0.5 - delay
    root = np.exp(-(np.linspace(-5.5, 5.5, len(times)) ** 2) / 4)
    phases = np.outer(turns, times)
    # The last row sums to zero, so that no charge stays behind.
    basis = np.vstack([np.cos(phases), np.sin(phases), np.ones(len(times))]) * root
    target = np.vstack([wanted.real, wanted.imag, np.zeros(wanted.shape[1])])
    squares, mixes = np.linalg.eigh(basis @ basis.T)
    kept = squares > 1e-10 * squares.max()
    weights = mixes[:, kept] @ (mixes[:, kept].T @ target / squares[kept, None])
    found = weights.T @ basis
    size = np.linalg.norm(target)
    is_exact = np.linalg.norm(basis @ found.T - target) <= TOLERANCE * size
    is_tame = np.linalg.norm(found) * np.sqrt(squares.max()) <= MOST_GAIN * size
    return found * root if is_exact and is_tame else None
