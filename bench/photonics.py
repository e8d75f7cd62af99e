"""Time a whole scene on a GPU, and an iteration of the mode converter's design against FDTDX.

The scene is a silicon guide with PML on six faces, two ports and 20 wavelengths. Its rate counts
all cells over the time of stepping, with the sources and monitors.

An iteration is the loss and its gradient, after a first one that compiles. FDTDX has the same
cells, mirror and simulated time, and its reversible gradient with the boundaries compressed, as in
its own examples. It gets a plain source and one plane of phasors, which are less work than modes.
"""

import argparse
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from vicinal import fdtd

TUTORIAL = runpy.run_path(str(Path(__file__).parents[1] / "examples/fdtd/mode_converter.py"))
SIDE, WIDTH, HEIGHT, PIXEL = (TUTORIAL[name] for name in ("SIDE", "WIDTH", "HEIGHT", "PIXEL"))
SILICON, SILICA = TUTORIAL["SILICON"], TUTORIAL["SILICA"]


def time_scene(size: list[float], precision: Any, options: argparse.Namespace) -> None:
    port = {"size": [0, 2.5, 2]}
    scene = {
        "size": size,
        "resolution": options.resolution,
        "background": {"index": SILICA},
        "shapes": [{"kind": "box", "size": [np.inf, 0.5, 0.22], "index": SILICON}],
        "ports": [
            {**port, "name": "in", "center": [0.5 - size[0] / 2, 0], "direction": "+x"},
            {**port, "name": "out", "center": [size[0] / 2 - 0.5, 0], "direction": "-x"}
            | {"excite": False},
        ],
        "wavelengths": {"from": 1.5, "to": 1.6, "count": 20},
    }
    start = time.perf_counter()
    result = fdtd.simulate(scene, device=options.device, precision=precision)
    summary, s = result.summary, result.s
    lost = np.abs(abs(s["out", "in"]) - 1).max()
    print(
        f"{' x '.join(map(str, summary['cells']))} cells, {summary['steps']} steps, {precision}: "
        f"{summary['gcells_per_second']:.1f} Gcell/s for {summary['seconds']:.2f} s of "
        f"{time.perf_counter() - start:.2f}; |S21| within {lost:.1e} of 1, "
        f"S11 under {20 * np.log10(abs(s['in', 'in']).max()):.0f} dB",
        flush=True,
    )


def median_seconds(iteration: Callable[[], Any]) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        value, gradient = jax.block_until_ready(iteration())
        times.append(time.perf_counter() - start)
    if not (np.isfinite(value) and all(np.any(leaf != 0) for leaf in jax.tree.leaves(gradient))):
        raise SystemExit("an iteration gave no gradient")
    return statistics.median(times[1:])


def fdtdx_iteration(summary: dict[str, Any], resolution: float) -> Callable[[], Any]:
    import fdtdx

    compression = [fdtdx.LinearReconstructEveryK(k=5), fdtdx.DtypeConversion(dtype=np.float16)]
    config = fdtdx.SimulationConfig(
        time=summary["time"] * 1e-6 / fdtdx.constants.c,
        grid=fdtdx.UniformGrid(spacing=1e-6 / resolution),
        backend=jax.default_backend(),
        symmetry=(0, 0, 1),
        gradient_config=fdtdx.GradientConfig(recorder=fdtdx.Recorder(modules=compression)),
    )
    materials = {n: fdtdx.Material(permittivity=n**2) for n in (SILICA, SILICON)}
    volume = fdtdx.SimulationVolume(
        partial_grid_shape=tuple(summary["cells"]), material=materials[SILICA]
    )
    layers, constraints = fdtdx.boundary_objects_from_config(
        fdtdx.BoundaryConfig.from_uniform_bound(thickness=12), volume
    )
    guide = fdtdx.UniformMaterialObject(
        partial_real_shape=(None, WIDTH * 1e-6, HEIGHT * 1e-6), material=materials[SILICON]
    )
    device = fdtdx.Device(
        name="design",
        partial_real_shape=(SIDE * 1e-6, SIDE * 1e-6, HEIGHT * 1e-6),
        partial_voxel_grid_shape=(1, 1, 1),
        materials={str(n): material for n, material in materials.items()},
        param_transforms=[],
    )
    waves = tuple(fdtdx.WaveCharacter(wavelength=each * 1e-6) for each in (1.55, 1.52, 1.58))
    source = fdtdx.UniformPlaneSource(
        partial_grid_shape=(1, None, None),
        wave_character=waves[0],
        direction="+",
        fixed_E_polarization_vector=(0, 1, 0),
    )
    detector = fdtdx.PhasorDetector(
        name="out",
        partial_grid_shape=(1, None, None),
        wave_characters=waves,
        components=("Ey",),
        exact_interpolation=False,
    )
    constraints += [each.place_at_center(volume) for each in (guide, device)]
    constraints += [
        each.place_at_center(volume, axes=(0,), margins=(x * 1e-6,))
        for each, x in ((source, -1.7), (detector, 1.7))
    ]
    key = jax.random.PRNGKey(0)
    objects, arrays, parameters, config, _ = fdtdx.place_objects(
        [volume, *layers.values(), guide, device, source, detector], config, constraints, key
    )
    print(f"FDTDX: fields of {arrays.fields.E.shape}, {config.time_steps_total} steps", flush=True)

    def loss(parameters: Any, arrays: Any) -> Any:
        arrays, placed, _ = fdtdx.apply_params(arrays, objects, parameters, key)
        _, arrays = fdtdx.run_fdtd(arrays, placed, config, key, show_progress=False)
        return (abs(arrays.detector_states["out"]["phasor"]) ** 2).sum()

    compiled = jax.jit(jax.value_and_grad(loss))
    return lambda: compiled(parameters, arrays)


def time_design(options: argparse.Namespace) -> None:
    scene = TUTORIAL["scene_of"](options.resolution, is_flat=False)
    pixels = round(SIDE / PIXEL)
    parameters = np.random.default_rng(0).uniform(size=(pixels, pixels))
    epsilon = SILICA**2 + (SILICON**2 - SILICA**2) * TUTORIAL["density_of"](parameters, 8)

    def time_in(precision: str) -> tuple[float, dict[str, Any]]:
        design = fdtd.Design(
            scene, (SIDE, SIDE, HEIGHT), device=options.device, precision=precision
        )
        summary = design.simulate(epsilon).summary
        iteration = jax.value_and_grad(lambda values: (abs(design(values)["s"][:, 1]) ** 2).sum())
        seconds = median_seconds(lambda: iteration(epsilon))
        gradients.append(iteration(epsilon)[1])
        print(
            f"Vicinal, {precision}: {seconds:.2f} s an iteration; a run of {summary['cells']} "
            f"cells and {summary['steps']} steps takes {summary['seconds']:.2f} s",
            flush=True,
        )
        return seconds, summary

    gradients: list[Any] = []
    ours, summary = time_in("fp32")
    time_in("fp16")
    error = np.linalg.norm(gradients[1] - gradients[0]) / np.linalg.norm(gradients[0])
    print(f"the gradient in fp16 differs by {error:.1%}", flush=True)
    if options.fdtdx:
        theirs = median_seconds(fdtdx_iteration(summary, options.resolution))
        print(f"FDTDX, fp32: {theirs:.2f} s an iteration, {theirs / ours:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--works", nargs="+", default=["scene", "design"], choices=["scene", "design"]
    )
    parser.add_argument("--resolution", type=float, default=50)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--fdtdx", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    for size in ([10.0, 4, 2], [20.0, 20, 2]) if "scene" in options.works else ():
        for precision in "fp16", "fp32":
            time_scene(size, precision, options)
    if "design" in options.works:
        time_design(options)


if __name__ == "__main__":
    main()
