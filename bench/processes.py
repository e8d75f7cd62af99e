"""Compare the peak host memory of one process with that of the largest of several under mpirun.

Each trains a GCN on the same graph, in each format; or with --edge-width a GINE. The peak is the
resident set, mapped files included, as the system reports it.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from command import COMMAND, measured, run_vicinal

FORMATS = ["stored", "npy", "csv", "parquet"]


def compare(data: Path, options: argparse.Namespace) -> str:
    train = [options.command, "train", data, "--device", options.device, "--json"]
    train += ["--epochs", 2, "--hidden", options.hidden]
    train += ["--model", "gine" if options.edge_width else "gcn"]
    train += ["--task", "link", "--metric", "roc-auc"] if options.links else []
    alone = measured(*train)[2]
    largest = measured("mpirun", "--oversubscribe", "-np", options.processes, *train)[2]
    return f"{alone / 1e9:>11.2f} {largest / 1e9:>11.2f} {largest / alone:>9.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", nargs="?", default="products")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--formats", nargs="*", default=FORMATS, choices=FORMATS)
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--hidden", type=int, default=16)
    parser.add_argument("--edge-width", type=int, default=0, help="features of each edge")
    parser.add_argument("--links", action="store_true", help="predict links, and not labels")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--command", type=Path, default=COMMAND)
    options = parser.parse_args()
    print(f"{'format':<8} {'alone, GB':>11} {'largest, GB':>11} {'fraction':>9}")
    with tempfile.TemporaryDirectory() as folder:
        arrays = Path(folder, "npy")
        run_vicinal(options.command, "generate", options.shape, arrays, "--scale", options.scale)
        if options.edge_width:
            shape = np.load(arrays / "edges.npy", "r").shape[1], options.edge_width
            rows = np.random.default_rng(0).random(shape, np.float32)
            np.save(arrays / "edge_features.npy", rows)
        for name in options.formats:
            data = Path(folder, name)
            if data != arrays:
                form = [] if name == "stored" else ["--to", name]
                run_vicinal(options.command, "convert", arrays, data, *form)
            print(f"{name:<8} {compare(data, options)}", flush=True)
            if data != arrays:
                shutil.rmtree(data)


if __name__ == "__main__":
    main()
