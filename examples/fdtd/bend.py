"""How much light gets round a quarter turn of a waveguide, in two dimensions."""

import sys
from typing import Any

import numpy as np

from vicinal import fdtd

WIDTH, INDEX = 0.4, 2.8
WAVELENGTHS = np.linspace(1.5, 1.6, 11)


def bend(radius: float) -> dict[str, Any]:
    """It comes from the left along y = 0, and leaves upwards along x = radius."""
    angles = np.linspace(0, np.pi / 2, 33)

    def side(distance: float) -> list[list[float]]:
        arc = np.stack([distance * np.sin(angles), radius - distance * np.cos(angles)], axis=1)
        return [[-9, radius - distance], *arc.tolist(), [distance, 9]]

    outline = side(radius + WIDTH / 2) + side(radius - WIDTH / 2)[::-1]
    flux = {"kind": "flux", "size": [1.5, 1.5], "wavelengths": WAVELENGTHS}
    return {
        "size": [9, 6],
        "resolution": 25,
        "background": {"index": 1.44},
        "shapes": [{"kind": "polygon", "vertices": outline, "index": INDEX}],
        "reference": [{"kind": "box", "size": [np.inf, WIDTH], "index": INDEX}],
        "sources": [
            {
                "kind": "plane",
                "normal": "x",
                "center": [-4, 0],
                "waist": 0.25,
                "component": "ez",
                "waveform": {"kind": "pulse", "wavelengths": [1.3, 1.8]},
            }
        ],
        "monitors": [
            {**flux, "name": "straight", "normal": "x", "center": [4, 0]},
            {
                **flux,
                "name": "turned",
                "normal": "y",
                "center": [radius, 2.8],
                "relative_to": "straight",
            },
            {"kind": "dft", "name": "field", "components": ["ez"], "wavelengths": 1.55},
        ],
    }


for radius in (0.3, 1.5):
    result = fdtd.simulate(bend(radius))
    print(f"radius {radius}: transmission {result['turned'].ratio.mean():.3f}")
if len(sys.argv) > 1:
    result.save(sys.argv[1], overwrite=True)
