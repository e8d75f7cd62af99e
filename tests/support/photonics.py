"""Small scenes with waveguides."""

import numpy as np

CORE, CLADDING = 2.85, 1.444
BAND = {"from": 1.5, "to": 1.6, "count": 5}


def box(center, size, **material):
    return {"kind": "box", "center": center, "size": size, **(material or {"index": CORE})}


def port(name, x, y=0, **keys):
    """On a guide along x, looking at the middle."""
    direction = "+x" if x < 0 else "-x"
    return {"name": name, "center": [x, y], "size": [0, 2], "direction": direction} | keys


def flat_guide(**keys):
    return {
        "size": [3, 2.4],
        "resolution": 20,
        "background": {"index": CLADDING},
        "shapes": [box([0, 0], [np.inf, 0.5])],
        "ports": [port("west", -1.2), port("east", 1.2)],
        "wavelengths": BAND,
    } | keys


def strip_guide(**keys):
    """500 x 220 nm of silicon."""
    return {
        "size": [1, 1.8, 1.4],
        "resolution": 25,
        "boundaries": {"kind": "pml", "thickness": 0.32},
        "background": {"index": CLADDING},
        "shapes": [box([0, 0], [np.inf, 0.5, 0.22], index=3.476)],
        "ports": [port("west", -0.3), port("east", 0.3, excite=False)],
        "wavelengths": BAND,
    } | keys


def decibels(amplitudes):
    return 20 * np.log10(np.abs(amplitudes).max())
