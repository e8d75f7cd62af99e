"""Compare Vicinal's partitions with METIS's and KaHIP's: halo rows, balance and time.

It needs `pip install pymetis kahip`. A graph is a file, a folder, or SHAPE@SCALE. All three get it
undirected, with the same load on each node, and `vicinal info` counts every halo. A peer runs
with each of its quick settings, and its smallest halo and its shortest time count. Times leave out
reading; the peers run on one thread, as they are built.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import kahip
import numpy as np
import pymetis
import scipy.sparse
from command import COMMAND, run_vicinal
from numpy.typing import ArrayLike, NDArray

IMBALANCE = 0.03


@dataclass(frozen=True)
class Graph:
    folder: Path
    offsets: NDArray[np.int64]
    neighbours: NDArray[np.int64]
    loads: NDArray[np.int64]


@dataclass(frozen=True)
class Cut:
    halo_rows: int
    balance: float
    seconds: float


def prepare(name: str, folder: Path, command: Path) -> Graph:
    source: str | Path = name
    if "@" in name:
        shape, scale = name.split("@")
        source = folder / "generated"
        run_vicinal(command, "generate", shape, source, "--scale", scale)
    stored = folder / "stored"
    run_vicinal(command, "convert", source, stored, "--undirected")
    offsets, indices = (np.load(stored / f"in_{array}.npy") for array in ("offsets", "indices"))
    nodes = len(offsets) - 1
    loads = np.diff(offsets) + max(len(indices) // nodes, 1)
    # The peers take no self loops.
    matrix = scipy.sparse.csr_array((np.ones(len(indices), bool), indices, offsets), (nodes, nodes))
    matrix.setdiag(False)
    matrix.eliminate_zeros()
    return Graph(stored, matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), loads)


def by_metis(graph: Graph, parts: int) -> Iterator[Callable[[], ArrayLike]]:
    def cut(objective: int) -> ArrayLike:
        found: ArrayLike = pymetis.part_graph(
            parts,
            pymetis.CSRAdjacency(graph.offsets, graph.neighbours),
            vweights=graph.loads,
            recursive=False,
            options=pymetis.Options(objtype=objective, ufactor=round(1000 * IMBALANCE)),
        ).vertex_part
        return found

    yield partial(cut, pymetis.ObjType.CUT)
    # Its time for the halo itself grows with the square of the degree.
    if np.square(np.diff(graph.offsets)).mean() < 1000:
        yield partial(cut, pymetis.ObjType.VOL)


def by_kahip(graph: Graph, parts: int) -> Iterator[Callable[[], ArrayLike]]:
    costs = np.ones_like(graph.neighbours)
    lists = [array.tolist() for array in (graph.loads, graph.offsets, costs, graph.neighbours)]

    def cut(mode: int) -> ArrayLike:
        found: ArrayLike = kahip.kaffpa(*lists, parts, IMBALANCE, True, 0, mode)[1]
        return found

    yield partial(cut, kahip.FAST)
    yield partial(cut, kahip.FASTSOCIAL)


PEERS = {"metis": by_metis, "kahip": by_kahip}


def judge(graph: Graph, parts: int, command: Path, partition: str | Path = "communities") -> Cut:
    report = run_vicinal(command, "info", graph.folder, "--ranks", parts, "--partition", partition)
    floor = max(report["edges"] // report["nodes"], 1)
    loads = [shard["edges"] + floor * shard["nodes"] for shard in report["shares"]]
    return Cut(report["rows_moved"], max(loads) * parts / sum(loads), report["partition_ms"] / 1e3)


def best_of(peer: str, graph: Graph, parts: int, command: Path) -> Cut:
    cuts = []
    for setting in PEERS[peer](graph, parts):
        start = time.perf_counter()
        owners = setting()
        seconds = time.perf_counter() - start
        file = graph.folder.with_name("owners")
        np.savetxt(file, owners, fmt="%d")
        cut = judge(graph, parts, command, file)
        cuts.append(Cut(cut.halo_rows, cut.balance, seconds))
    best = min(cuts, key=lambda cut: cut.halo_rows)
    return Cut(best.halo_rows, best.balance, min(cut.seconds for cut in cuts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--parts", nargs="*", type=int, default=[8, 64])
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    parser.add_argument("--command", type=Path, default=COMMAND)
    options = parser.parse_args()
    heading = "".join(f" | {who + ' halo':>12} balance  seconds" for who in ["our", *options.peers])
    print(f"{'graph':<20} {'edges':>11} parts{heading}")
    pairs: dict[str, list[tuple[Cut, Cut]]] = {peer: [] for peer in options.peers}
    for name in options.graphs:
        with tempfile.TemporaryDirectory() as folder:
            graph = prepare(name, Path(folder), options.command)
            for parts in options.parts:
                cuts = [judge(graph, parts, options.command)]
                for peer in options.peers:
                    cuts.append(best_of(peer, graph, parts, options.command))
                    pairs[peer].append((cuts[0], cuts[-1]))
                cells = "".join(
                    f" | {cut.halo_rows:>12,} {cut.balance:>7.3f} {cut.seconds:>8.3f}"
                    for cut in cuts
                )
                edges = len(graph.neighbours)
                print(f"{Path(name).name:<20} {edges:>11,} {parts:>5}{cells}", flush=True)
    for peer, found in pairs.items():
        halos = [ours.halo_rows / theirs.halo_rows for ours, theirs in found]
        times = [ours.seconds / theirs.seconds for ours, theirs in found]
        print(
            f"Over {peer}, as geometric means: halo {statistics.geometric_mean(halos):.2f} "
            f"(at most {max(halos):.2f}), time {statistics.geometric_mean(times):.2f}"
        )


if __name__ == "__main__":
    main()
