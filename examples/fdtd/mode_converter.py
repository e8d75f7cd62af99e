"""Design a converter from a silicon guide's first TE mode to its second, and write its layout."""

import argparse
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.example_libraries.optimizers import adam
from jax.scipy.signal import convolve2d

from vicinal import fdtd

SIDE, WIDTH, HEIGHT = 2.4, 0.8, 0.24  # of the design, of the guide, and of both
PIXEL, RADIUS = 0.04, 0.16  # the filter's radius sets the size of the features
SILICON, SILICA = 3.476, 1.444
SLAB = 2.85  # the effective index that stands for the silicon in two dimensions


def scene_of(resolution: float, is_flat: bool) -> dict[str, Any]:
    guide = {"kind": "box", "size": [2, WIDTH, HEIGHT], "index": SLAB if is_flat else SILICON}
    port = {"size": [0, 2.4], "component": "ey"}
    return {
        "size": [4, 3.2, 0 if is_flat else 1.6],
        "resolution": resolution,
        "mirrors": {} if is_flat else {"z": "pmc"},
        "background": {"index": SILICA},
        "shapes": [{**guide, "center": [side * (SIDE / 2 + 1), 0]} for side in (-1, 1)],
        "ports": [
            {**port, "name": "in", "center": [-1.7, 0], "direction": "+x"},
            {**port, "name": "out", "center": [1.7, 0], "direction": "-x", "mode": 1}
            | {"excite": False},
        ],
        "wavelengths": [1.52, 1.55, 1.58],
        "decay": 5e-3,
    }


def density_of(parameters: jax.Array, sharpness: float) -> jax.Array:
    """A blur removes small features, and a steep step then leaves silicon or silica."""
    reach = round(RADIUS / PIXEL)
    offsets = np.arange(-reach, reach + 1)
    cone = np.maximum(reach - np.hypot(offsets[:, None], offsets), 0)
    blurred = convolve2d(jnp.pad(parameters, reach, "edge"), cone / cone.sum(), "valid")
    return 0.5 + jnp.tanh(sharpness * (blurred - 0.5)) / (2 * jnp.tanh(sharpness / 2))


def optimize(design: fdtd.Design, core: float, iterations: int) -> jax.Array:
    def loss(parameters: jax.Array, sharpness: float) -> jax.Array:
        epsilon = SILICA**2 + (core**2 - SILICA**2) * density_of(parameters, sharpness)
        return -jnp.mean(jnp.abs(design(epsilon)["s"][:, 1, 0]) ** 2)

    # A start with the guide's own symmetry would convert nothing, and have no gradient.
    pixels = round(SIDE / PIXEL)
    start, update, read = adam(0.04)
    state = start(jnp.tile(jnp.linspace(0.48, 0.52, pixels), (pixels, 1)))
    for step, sharpness in enumerate(np.geomspace(4, 64, iterations)):
        value, gradient = jax.value_and_grad(loss)(read(state), sharpness)
        print(f"iteration {step}: {-value:.3f} converted", flush=True)
        state = update(step, gradient, state)
    return density_of(read(state), 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder for the layout and its results")
    parser.add_argument("--small", action="store_true", help="in two dimensions, for a CPU")
    options = parser.parse_args()
    scene = scene_of(25, is_flat=True) if options.small else scene_of(50, is_flat=False)
    core = scene["shapes"][0]["index"]
    design = fdtd.Design(scene, (SIDE, SIDE, HEIGHT))
    density = optimize(design, core, 20 if options.small else 60)

    options.out.mkdir(exist_ok=True)
    fdtd.write_gds(options.out / "converter.gds", density, (SIDE, SIDE))
    layers = [{"layer": [1, 0], "height": HEIGHT, "index": core}]
    scene["shapes"].append({"kind": "gds", "file": options.out / "converter.gds", "layers": layers})
    scene["monitors"] = [{"kind": "dft", "name": "field", "size": [4, 3.2, 0], "wavelengths": 1.55}]
    result = fdtd.simulate(scene)
    result.save(options.out / "results", overwrite=True)
    print(f"the layout: {np.mean(np.abs(result.s['out', 'in']) ** 2):.3f} converted")


if __name__ == "__main__":
    main()
