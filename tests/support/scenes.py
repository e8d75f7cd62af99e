"""Scenes for the grid solver, and what theory says of them."""

import json

import numpy as np

from support.scripts import ROOT

EXAMPLES = ROOT / "examples" / "fdtd"
PULSE = {"kind": "pulse", "wavelengths": [1.0, 2.0]}
DIPOLE = {"kind": "dipole", "component": "ez", "waveform": PULSE}


def example(name, **changes):
    return json.loads((EXAMPLES / f"{name}.json").read_text()) | changes


def speck(**changes):
    """A small scene in three dimensions, with a monitor of each kind."""
    return {
        "size": [1.3, 0.9, 0.7],
        "resolution": 10,
        "boundaries": {"kind": "pml", "thickness": 0.5},
        "shapes": [{"kind": "sphere", "center": [0.2, 0, 0], "radius": 0.3, "index": 2}],
        "sources": [DIPOLE | {"center": [-0.33, 0.1, 0]}],
        "monitors": [
            {"kind": "probe", "name": "point", "center": [0.3, 0, 0], "components": ["ez", "hy"]},
            {"kind": "snapshot", "name": "frames", "times": [4, 5, 6]},
            {"kind": "dft", "name": "wave", "size": [9, 9, 0], "wavelengths": [1.2, 1.5]},
            {"kind": "flux", "name": "power", "normal": "x", "wavelengths": [1.2, 1.5]},
            {"kind": "epsilon", "name": "medium"},
        ],
        "time": 12,
        "decay": 0,
    } | changes


def slab_transmission(wavelengths, index=3.476, thickness=0.22):
    """In air, at normal incidence. The index may be complex."""
    echo = (index - 1) / (index + 1)
    turn = np.exp(2j * np.pi * index * thickness / np.asarray(wavelengths))
    return np.abs((1 - echo**2) * turn / (1 - (echo * turn) ** 2)) ** 2
