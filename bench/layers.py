"""Time the same training scripts with PyG's layers and with those of vicinal.torch.

Only the import differs. `large` is the epoch of pyg.py on the generated shapes. `small` is a step
on a data set such as Cora, and `batches` a step on many small graphs, with new edges each time.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pyg import COMMAND, run_vicinal, time_layers
from scipy.io import mmread
from torch import Tensor
from torch_geometric import nn as pyg

import vicinal
import vicinal.torch

MODULES = {"PyG": pyg, "Vicinal": vicinal.torch}
LAYERS: dict[str, Callable[[Any, int, int], torch.nn.Module]] = {
    "GCN": lambda nn, a, b: nn.GCNConv(a, b),
    "SAGE": lambda nn, a, b: nn.SAGEConv(a, b),
    "GIN": lambda nn, a, b: nn.GINConv(torch.nn.Linear(a, b)),
    "GAT": lambda nn, a, b: nn.GATConv(a, b),
}
ROUNDS, STEPS = 7, 20
Batch = tuple[Tensor, Tensor, Tensor]


def large(shape: str, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run_vicinal(options.command, "generate", shape, folder, "--scale", options.scale)
        for form in ("csr", "plain"):
            cells = []
            for name, nn in MODULES.items():
                try:
                    timing = time_layers(Path(folder), "gcn-3x256", form, options.device, nn)
                    memory = f" in {timing.peak_bytes / 1e9:.1f} GB" if timing.peak_bytes else ""
                    cells.append(f"{name} {timing.epoch_ms:.1f} ms{memory}")
                except torch.OutOfMemoryError:
                    cells.append(f"{name} out of memory")
                torch.cuda.empty_cache()
            held = "edge_index" if form == "plain" else "sparse CSR"
            print(f"{shape}-shaped, GCN 3x256, {held}: {', '.join(cells)}", flush=True)


def stepper(convs: torch.nn.ModuleList, batches: Iterator[Batch]) -> Callable[[], float]:
    """Gives the milliseconds of a step, as the mean of a run of them."""
    optimizer = torch.optim.Adam(convs.parameters(), fused=True)

    def timed() -> float:
        start = time.perf_counter()
        for _ in range(STEPS):
            x, edges, labels = next(batches)
            optimizer.zero_grad()
            for number, conv in enumerate(convs):
                x = conv(x.relu() if number > 0 else x, edges)
            loss = torch.nn.functional.cross_entropy(x, labels)
            torch.autograd.backward(loss)
            optimizer.step()
        loss.item()
        return 1000 * (time.perf_counter() - start) / STEPS

    return timed


def compare(title: str, widths: list[int], batches: Iterator[Batch], device: torch.device) -> None:
    for kind, layer in LAYERS.items():
        timers = [
            stepper(
                torch.nn.ModuleList(layer(nn, *sizes) for sizes in pairwise(widths)).to(device),
                batches,
            )
            for nn in MODULES.values()
        ]
        # In turns, since the host's speed drifts. The first round warms up.
        rounds = [[timer() for timer in timers] for _ in range(ROUNDS + 1)][1:]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        print(f"{title}, {kind}: PyG {theirs:.2f} ms, Vicinal {ours:.2f} ms, {theirs / ours:.2f}x")


def small(folder: Path, device: torch.device) -> None:
    edges = torch.tensor(vicinal.Graph(folder).edge_index, device=device).long()
    features = np.asarray(mmread(folder / "features.mtx", spmatrix=False).todense(), np.float32)
    x = torch.from_numpy(features).to(device)
    labels = torch.randint(7, (len(x),), device=device)
    compare(folder.name, [x.size(1), 16, 7], cycle([(x, edges, labels)]), device)


def batches(graphs: int, device: torch.device) -> None:
    """Each graph has 30 nodes and 64 edges, as a molecule might."""

    def drawn() -> Batch:
        pairs = torch.randint(30, (2, graphs, 32)) + 30 * torch.arange(graphs).unsqueeze(1)
        edges = torch.cat([pairs, pairs.flip(0)], 2).flatten(1)
        x, labels = torch.randn(30 * graphs, 32), torch.randint(8, (30 * graphs,))
        return x.to(device), edges.to(device), labels.to(device)

    # A copy has no plan, as a batch from a loader has none.
    fresh = ((x, edges.clone(), y) for x, edges, y in cycle([drawn() for _ in range(STEPS)]))
    compare(f"batches of {graphs} graphs", [32, 64, 64, 8], fresh, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", nargs="*", default=["reddit", "products"], metavar="SHAPE")
    parser.add_argument("--small", type=Path, help="a data set's folder, with features.mtx")
    parser.add_argument("--batches", nargs="*", type=int, default=[32, 128, 2048], metavar="GRAPHS")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--command", type=Path, default=COMMAND, help="generates the shapes")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message="Sparse")
    torch.manual_seed(0)
    if options.small:
        small(options.small, options.device)
    for graphs in options.batches:
        batches(graphs, options.device)
    for shape in options.large:
        large(shape, options)


if __name__ == "__main__":
    main()
