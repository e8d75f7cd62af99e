"""Time Meep and Vicinal's CPU path on one scene, on the same cores, in turns.

The scene is a silicon waveguide in oxide with a dipole in it, and 12 cells of PML on six faces.
Both rates count all cells, and leave out setting up. Debian's Meep computes in float64, and Vicinal
in float32. The two probes' traces are compared, to show that the work was the same.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

COMMAND = Path(__file__).parents[1] / "build" / "bin" / "vicinal"
SIZE, CORE, PROBE = (5.0, 3.0, 2.0), (0.5, 0.22), (0.5, 0.0, 0.0)
OXIDE, SILICON, LAYER_CELLS = 1.444, 3.476, 12

MEEP = """
import json, sys, time, meep as mp
job = json.load(sys.stdin)
mp.verbosity(0)
dt, pulse = 0.5 / job["resolution"], job["pulse"]
current = mp.CustomSource(lambda t: pulse[min(int(t / dt + 1e-6), len(pulse) - 1)])
simulation = mp.Simulation(
    cell_size=mp.Vector3(*(side + 2 * job["layer"] for side in job["size"])),
    resolution=job["resolution"],
    default_material=mp.Medium(index=job["oxide"]),
    geometry=[mp.Block(mp.Vector3(mp.inf, *job["core"]), material=mp.Medium(index=job["silicon"]))],
    boundary_layers=[mp.PML(job["layer"])],
    sources=[mp.Source(current, mp.Ey, center=mp.Vector3())],
)
simulation.init_sim()
trace, seconds = [], 0
for step in range(len(pulse)):
    start = time.perf_counter()
    simulation.fields.step()
    seconds += time.perf_counter() - start if step > 0 else 0  # the first step allocates
    if step % 4 == 3:
        trace.append(simulation.get_field_point(mp.Ey, mp.Vector3(*job["probe"])).real)
grid = simulation.fields.gv
cells = [grid.nx(), grid.ny(), grid.nz()]
rate = cells[0] * cells[1] * cells[2] * (len(pulse) - 1) / seconds / 1e9
print("result", json.dumps({"rate": rate, "cells": cells, "trace": trace}))
"""


def pulse(steps: int, dt: float) -> list[float]:
    times = [step * dt - 2.5 for step in range(steps)]
    return [math.sin(2 * math.pi * t / 1.55) * math.exp(-((t / 0.8) ** 2)) for t in times]


def run_meep(options: argparse.Namespace, threads: int) -> dict[str, Any]:
    job = {
        "resolution": options.resolution,
        "pulse": pulse(options.steps, 0.5 / options.resolution),
        "layer": LAYER_CELLS / options.resolution,
        **{"size": SIZE, "core": CORE, "probe": PROBE, "oxide": OXIDE, "silicon": SILICON},
    }
    done = subprocess.run(
        [options.meep_python, "-c", MEEP],
        input=json.dumps(job),
        env=os.environ | {"OMP_NUM_THREADS": str(threads)},
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise SystemExit(f"Meep failed ({cause}); install python3-meep, or give --meep-python")
    result: dict[str, Any] = json.loads(done.stdout.partition("result ")[2].splitlines()[0])
    return result


def run_vicinal(options: argparse.Namespace, threads: int) -> dict[str, Any]:
    dt = 0.5 / options.resolution
    waveform = {"kind": "samples", "values": pulse(options.steps, dt)}
    scene = {
        "size": SIZE,
        "resolution": options.resolution,
        "background": {"index": OXIDE},
        "shapes": [{"kind": "box", "size": [1e9, *CORE], "index": SILICON}],
        "sources": [{"kind": "dipole", "component": "ey", "waveform": waveform}],
        "monitors": [
            {"kind": "probe", "name": "trace", "center": PROBE, "components": ["ey"], "every": 4}
        ],
        "time_step": dt,
        "time": options.steps * dt,
        "decay": 0,
    }
    with tempfile.TemporaryDirectory() as name:
        path, out = Path(name, "scene.json"), Path(name, "out")
        path.write_text(json.dumps(scene))
        words = [COMMAND, "fdtd", path, "--out", out, "--device", "cpu", "--threads", threads]
        report = json.loads(subprocess.check_output([*map(str, words), "--json"]))
        rows = (out / "trace.csv").read_text().splitlines()[1:]
    trace = [float(row.split(",")[1]) for row in rows]
    return {"rate": report["gcells_per_second"], "cells": report["cells"], "trace": trace}


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resolution", type=int, default=20, help="cells in a micrometre")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, len(cores)}))
    parser.add_argument("--meep-python", default="/usr/bin/python3", help="one that has Meep")
    options = parser.parse_args()

    print("| threads | cells | Meep, Gcell/s | Vicinal, Gcell/s | ratio | traces' correlation |")
    print("| --- | --- | --- | --- | --- | --- |")
    for threads in options.threads:
        os.sched_setaffinity(0, cores[:threads])
        turns = [
            (run_meep(options, threads), run_vicinal(options, threads))
            for _ in range(options.repeats)
        ]
        meep, ours = turns[0]
        if meep["cells"] != ours["cells"]:
            raise SystemExit(f"the grids differ: {meep['cells']} in Meep, {ours['cells']} here")
        theirs, mine = (statistics.median(turn[i]["rate"] for turn in turns) for i in (0, 1))
        likeness = statistics.correlation(meep["trace"], ours["trace"])
        if not likeness > 0.99:
            raise SystemExit(f"the traces differ: their correlation is {likeness:.4f}")
        cells = " x ".join(map(str, ours["cells"]))
        print(
            f"| {threads} | {cells} | {theirs:.3f} | {mine:.3f} | {mine / theirs:.1f} "
            f"| {likeness:.4f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
