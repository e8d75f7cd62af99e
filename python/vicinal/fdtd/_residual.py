"""How far fdtdz's snapshots are from solving the wave equation at one frequency."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._arrays import to_numpy
from vicinal.errors import InputError


def residual(
    omega: float,
    fields: Any,
    epsilon: Any,
    dt: float,
    source_field: Any,
    source_waveform: Any,
    source_position: int,
    abs_mask: Any,
    pml_kappa: Any,
    pml_sigma: Any,
    pml_alpha: Any,
    pml_widths: Sequence[int],
    output_steps: Sequence[int],
) -> NDArray[Any]:
    """(curl curl - omega² ε) E - i omega J as (3, xx, yy, zz), as fdtdz defines it.

    Fields vary as exp(+i omega t). `fields` are two or more snapshots of the whole domain, and J is
    what the source adds to E in a unit of time, on average over its whole waveform.
    """
    snapshots, epsilon = to_numpy(fields, "fields"), to_numpy(epsilon, "epsilon")
    source, mask = to_numpy(source_field, "source_field"), to_numpy(abs_mask, "abs_mask")
    waveform = to_numpy(source_waveform, "source_waveform")
    kappa, sigma, alpha = (to_numpy(each, "the PML") for each in (pml_kappa, pml_sigma, pml_alpha))
    steps = np.arange(*output_steps)
    if len(steps) < 2 or snapshots.shape != (len(steps), *mask.shape, len(kappa)):
        raise InputError(
            f"fields has the shape {list(snapshots.shape)}, but must hold the whole domain, "
            f"{[*mask.shape, len(kappa)]}, at each of two or more output_steps"
        )

    turns = np.exp(1j * omega * dt * steps)
    fit = np.linalg.pinv(np.column_stack([turns.real, -turns.imag]))
    e = np.tensordot(fit[0] + 1j * fit[1], snapshots, 1)
    heights = kappa + sigma / (alpha + 1j * omega)

    def curl(field: NDArray[Any], way: int) -> NDArray[Any]:
        def slope(axis: int, component: int) -> Any:
            change = way * (np.roll(field[component], -way, axis) - field[component])
            return change / heights[:, int(way > 0)] if axis == 2 else change

        return np.array([slope(a, b) - slope(b, a) for a, b in ((1, 2), (2, 0), (0, 1))])

    phasors = np.exp(-1j * omega * dt * (np.arange(len(waveform)) - 0.5))
    current = np.zeros_like(e)
    for channel, amplitude in enumerate(2 * phasors @ waveform / (len(waveform) * dt)):
        if source.ndim == 5:
            current[:2, :, :, source_position] += amplitude * source[channel, ..., 0]
        elif channel <= source_position and source.shape[1] == 1:
            current[1:, source_position - channel] += amplitude * source[:, 0]
        elif channel <= source_position:
            current[::2, :, source_position - channel] += amplitude * source[:, :, 0]
    lossy = epsilon * (omega**2 - 1j * omega * mask[..., None])
    return np.asarray(curl(curl(e, 1), -1) - lossy * e - 1j * omega * current)
