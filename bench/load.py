"""Time the loading of a text edge list, against pandas.read_csv and SciPy's conversion to CSR.

Each side is a process of its own, whose peak memory the system reports. Vicinal's time is that of
the whole command `info`; the peers' leaves out their imports.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from command import COMMAND, measured

EDGES_TO_A_NODE = 20

# The work is done in children, since a child's peak starts from its parent's.
WRITE = """
import sys, numpy as np, pandas as pd
path, edges, nodes = sys.argv[1], *map(int, sys.argv[2:])
random = np.random.default_rng(0)
ids = random.permutation(nodes).astype(np.int32)
for first in range(0, edges, 10**6):
    ends = ids[(nodes * random.random((min(10**6, edges - first), 2)) ** 2).astype(np.int64)]
    frame = pd.DataFrame(ends, columns=["source", "target"])
    frame.to_csv(path, mode="a", header=first == 0, index=False)
"""
PEERS = """
import sys, time, numpy as np, pandas as pd, scipy.sparse
start = time.perf_counter()
frame = pd.read_csv(sys.argv[1], dtype=np.int32)
ends = frame["target"].to_numpy(), frame["source"].to_numpy()
matrix = scipy.sparse.coo_array((np.ones(len(frame), np.float32), ends)).tocsr()
print(time.perf_counter() - start)
"""


def compare(path: Path, options: argparse.Namespace) -> None:
    ours, theirs = [], []
    for _ in range(options.rounds):
        ours.append(measured(options.command, "info", path, "--json"))
        theirs.append(measured(sys.executable, "-c", PEERS, path))
    graph = json.loads(ours[0][0])
    graph_bytes = 8 * (graph["nodes"] + 1) + 4 * graph["edges"]
    seconds = statistics.median(run[1] for run in ours)
    peers = statistics.median(float(run[0]) for run in theirs)
    peak, peers_peak = (max(run[2] for run in side) for side in (ours, theirs))
    print(
        f"{graph['edges']:,} edges in {path.stat().st_size / 1e6:.0f} MB: Vicinal {seconds:.2f} s "
        f"and {peak / 1e6:.0f} MB, {peak / graph_bytes:.2f} times the graph; pandas and SciPy "
        f"{peers:.2f} s and {peers_peak / 1e6:.0f} MB; {peers / seconds:.1f} times as fast",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", nargs="*", type=int, default=[5_000_000, 50_000_000])
    parser.add_argument("--files", nargs="*", type=Path, default=[], help="CSV of source,target")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--command", type=Path, default=COMMAND)
    options = parser.parse_args()
    for edges in options.edges:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "edges.csv")
            measured(sys.executable, "-c", WRITE, path, edges, edges // EDGES_TO_A_NODE)
            compare(path, options)
    for path in options.files:
        compare(path, options)


if __name__ == "__main__":
    main()
