"""Time an epoch in PyG and in Vicinal, on the same graphs, device and threads.

An epoch is forward, cross-entropy on all nodes, backward and fused Adam, without dropout. PyG's
normalisation is done beforehand, and its time is that of its fastest way to hold the graph.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric import nn as pyg
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_remaining_self_loops, to_torch_csr_tensor

COMMAND = Path(__file__).resolve().parents[1] / "build" / "bin" / "vicinal"
SAMPLES = 5
# Each model's kind of layer, and its hidden widths.
MODELS = {
    "gcn-2x16": ("gcn", [16]),
    "gcn-3x256": ("gcn", [256] * 2),
    "mgg-gin": ("gin", [64] * 4),
    "gat-2x8x8": ("gat", [64]),
}


@dataclass(frozen=True)
class Timing:
    form: str
    epoch_ms: float
    peak_bytes: int | None  # torch counts memory on a GPU only


def run_vicinal(command: Path, *arguments: object) -> Any:
    words = [str(command), *map(str, arguments), "--json"]
    done = subprocess.run(words, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise SystemExit(done.returncode)
    return json.loads(done.stdout)


def median_ms(work: Callable[[], None], device: torch.device) -> float:
    def timed() -> float:
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start)

    for _ in range(2):
        timed()
    return statistics.median(timed() for _ in range(SAMPLES))


def load_graph(
    folder: Path, nodes: int, kind: str, form: str, device: torch.device
) -> list[torch.Tensor]:
    """The arguments that follow the features in a call of a layer."""
    edges = torch.from_numpy(np.load(folder / "edges.npy")).to(device).long()
    weights = None
    if form == "plain":  # as most scripts have it, with all left to the layers
        return [edges]
    if kind == "gcn":
        edges, weights = gcn_norm(edges, num_nodes=nodes)
    elif kind == "gat":
        edges = add_remaining_self_loops(edges, num_nodes=nodes)[0]
    if form == "edge_index":
        return [edges] if weights is None else [edges, weights]
    return [to_torch_csr_tensor(edges.flip(0), weights, size=nodes)]


class Stack(torch.nn.Module):
    """The layers that `vicinal bench epoch` trains under this name."""

    def __init__(self, name: str, features: int, classes: int, nn: Any, normalize: bool) -> None:
        super().__init__()
        kind, sizes = MODELS[name]
        self.activation = torch.nn.ELU() if kind == "gat" else torch.nn.ReLU()
        self.convs = torch.nn.ModuleList()
        for inputs, outputs in pairwise([features, *sizes, classes]):
            if kind == "gcn":
                self.convs.append(nn.GCNConv(inputs, outputs, normalize=normalize))
            elif kind == "gin":
                self.convs.append(nn.GINConv(torch.nn.Linear(inputs, outputs), eps=0.5))
            else:
                heads = 8 if len(self.convs) < len(sizes) else 1
                self.convs.append(nn.GATConv(inputs, outputs // heads, heads, add_self_loops=False))

    def forward(self, x: torch.Tensor, *graph: torch.Tensor) -> torch.Tensor:
        for number, conv in enumerate(self.convs):
            x = conv(self.activation(x) if number > 0 else x, *graph)
        return x


def time_layers(
    folder: Path, model_name: str, form: str, device: torch.device, nn: Any = pyg
) -> Timing:
    """`nn` is the module that the layers are imported from."""
    features = torch.from_numpy(np.load(folder / "features.npy")).to(device)
    labels = torch.from_numpy(np.load(folder / "labels.npy")).to(device).long()
    classes = json.loads((folder / "vicinal.json").read_text())["classes"]
    graph = load_graph(folder, len(features), MODELS[model_name][0], form, device)
    model = Stack(model_name, features.shape[1], classes, nn, normalize=form == "plain").to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4, fused=True)

    def epoch() -> None:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(features, *graph), labels)
        torch.autograd.backward(loss)
        optimizer.step()

    if device.type != "cuda":
        return Timing(form, median_ms(epoch, device), None)
    torch.cuda.reset_peak_memory_stats()
    return Timing(form, median_ms(epoch, device), torch.cuda.max_memory_allocated())


def time_forms(folder: Path, model: str, forms: list[str], device: torch.device) -> list[Timing]:
    timings = []
    # GATConv makes a list of edges of any graph.
    for form in ["edge_index"] if MODELS[model][0] == "gat" else forms:
        try:
            timings.append(time_layers(folder, model, form, device))
        except torch.OutOfMemoryError:
            print(f"PyG with {form} ran out of memory on {model}")
        torch.cuda.empty_cache()
    return timings


def line_of(shape: str, ours: dict[str, Any], theirs: Timing | None) -> str:
    cells = [f"{shape + '-shaped':<16} {ours['model']:<10} {ours['precision']:<9}"]
    cells.append(f"{ours['epoch_ms']:>10.2f} {ours['peak_bytes'] / 1e9:>6.2f}")
    if theirs is not None:
        speedup = theirs.epoch_ms / ours["epoch_ms"]
        cells.append(f"{theirs.form:<10} {speedup:>8.2f} {theirs.epoch_ms:>9.2f}")
        if theirs.peak_bytes is not None:
            cells.append(f"{theirs.peak_bytes / 1e9:>6.2f}")
    return " ".join(cells)


def compare(shape: str, options: argparse.Namespace) -> dict[tuple[str, str], float]:
    """Print the times, and give the speed-up over PyG's best form by model and precision."""
    speedups = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        run_vicinal(options.command, "generate", shape, folder, "--scale", options.scale)
        bench = ["bench", "epoch", folder, "--models", ",".join(options.models)]
        bench += ["--device", options.device, "--threads", torch.get_num_threads()]
        reports = [
            run_vicinal(options.command, *bench, "--precision", precision)["results"]
            for precision in options.precisions
        ]
        for model, rows in zip(options.models, zip(*reports, strict=True), strict=True):
            timings = time_forms(folder, model, options.forms, torch.device(options.device))
            for ours in rows:
                lines = [line_of(shape, ours, theirs) for theirs in timings]
                print("\n".join(lines) or line_of(shape, ours, None), flush=True)
                if timings:
                    best_ms = min(one.epoch_ms for one in timings)
                    speedups[model, ours["precision"]] = best_ms / ours["epoch_ms"]
    return speedups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["arxiv", "reddit", "products"])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument("--forms", nargs="+", default=["csr"], choices=["csr", "edge_index"])
    parser.add_argument("--precisions", nargs="+", default=["fp32"], help="PyG keeps fp32")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--command", type=Path, default=COMMAND, help="the vicinal to time")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    warnings.filterwarnings("ignore", message="Sparse")

    header = f"{'graph':<16} {'model':<10} precision Vicinal ms     GB PyG form   speed-up"
    print(header + "    PyG ms" + ("     GB" if options.device == "cuda" else ""))
    by_shape = [compare(shape, options) for shape in options.shapes]
    for case in product(options.models, options.precisions):
        if speedups := [found[case] for found in by_shape if case in found]:
            mean, name = statistics.geometric_mean(speedups), " in ".join(case)
            print(f"{name}: {mean:.2f} times PyG's best (geometric mean of {len(speedups)})")


if __name__ == "__main__":
    main()
