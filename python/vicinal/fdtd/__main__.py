"""`vicinal fdtd`, for scenes with ports, modes or layouts too. Its ranks are threads."""

import argparse
import json
import sys
from pathlib import Path

from vicinal import _native
from vicinal.errors import InputError, VicinalError
from vicinal.fdtd._results import Result
from vicinal.fdtd._scene import Simulation, grid_run


def report(result: Result, out: Path | None) -> str:
    summary = result.summary
    lines = {
        "grid": f"{' x '.join(map(str, summary['cells']))} cells, with the absorbing layers",
        "steps": f"{summary['steps']:,}, to the time {summary['time']:.4g}",
        "speed": f"{summary['gcells_per_second']:.3g} Gcell/s in {summary['precision']}",
    }
    if "s" in summary:
        s = result.s
        middle = len(s.wavelengths) // 2
        for source in s.excited:
            powers = (f"{port} {abs(s[port, source][middle]) ** 2:.4f}" for port in s.ports)
            lines[f"from {source}"] = f"{', '.join(powers)} at {s.wavelengths[middle]:.4g} um"
    files = ", ".join(summary["files"])
    lines["saved"] = f"{out}: {files}" if out else "no; give --out to keep the results"
    return "\n".join(f"{key:<11} {text}" for key, text in lines.items())


def main() -> int:
    parser = argparse.ArgumentParser("python -m vicinal.fdtd", description=__doc__)
    parser.add_argument("scene", type=Path, help="a JSON file")
    parser.add_argument("--out", type=Path, help="a folder for the results")
    parser.add_argument("--overwrite", action="store_true", help="replaces earlier results")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--precision", default="fp32", choices=["fp32", "fp16"])
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--json", action="store_true", help="prints the summary")
    options = parser.parse_args()
    try:
        run = grid_run(options.device, options.gpu, options.precision, options.ranks)
        simulation = Simulation(options.scene)
        if options.out:
            _native.check_results_folder(options.out, options.overwrite, simulation.inputs)
        result = simulation.run(simulation.scene, run)[0]
        if options.out:
            result.save(options.out, overwrite=options.overwrite)
        else:
            result.summary["files"] = []
    except (InputError, VicinalError, OSError, MemoryError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError | FileNotFoundError) else 1
    print(json.dumps(result.summary) if options.json else report(result, options.out))
    return 0


if __name__ == "__main__":
    sys.exit(main())
