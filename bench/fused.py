"""Time PyG's layers forward and backward: fused, as they are, and under torch.compile.

On a graph's shape it times one layer. On `batches` it times a training step of three such layers
on 128 small graphs, whose sizes and edges change from step to step.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from command import COMMAND, run_vicinal
from timing import cause_of, finish, median_ms
from torch import Tensor
from torch.nn import Linear, ReLU, Sequential
from torch_geometric import nn as pyg
from turns import Turn, add_turn_options, in_turns

import vicinal.torch

EDGE_FEATURES, RELATIONS = 8, 32
OURS, THEIRS = ["fused", "fused-compiled"], ["eager", "compiled"]


def pna(width: int) -> Any:
    scalers = ["identity", "amplification", "attenuation"]
    return pyg.PNAConv(width, width, ["mean", "min", "max", "std"], scalers, torch.ones(30))


LAYERS: dict[str, Callable[[int], Any]] = {
    "gine": lambda w: pyg.GINEConv(Linear(w, w), edge_dim=EDGE_FEATURES),
    "transformer": lambda w: pyg.TransformerConv(w, w // 4, 4),
    "gatedgcn": lambda w: pyg.ResGatedGraphConv(w, w),
    "gen": lambda w: pyg.GENConv(w, w),
    "edge": lambda w: pyg.EdgeConv(Sequential(Linear(2 * w, w), ReLU(), Linear(w, w))),
    "pna": pna,
    "rgcn": lambda w: pyg.RGCNConv(w, w, RELATIONS),
}


@dataclass
class Timing:
    ms: float | None = None
    gigabytes: float | None = None
    first_seconds: float = 0
    failure: str = ""

    def __str__(self) -> str:
        memory = "" if self.gigabytes is None else f" in {self.gigabytes:.1f} GB"
        return self.failure or f"{self.ms:.4g} ms{memory}, first call {self.first_seconds:.2g} s"


def arguments_for(
    name: str, edges: Tensor, nodes: int, options: argparse.Namespace
) -> list[Tensor]:
    count, device = edges.size(1), options.device
    given = [torch.randn(nodes, options.width, device=device, requires_grad=True), edges.to(device)]
    if name == "gine":
        given.append(torch.randn(count, EDGE_FEATURES, device=device))
    if name == "rgcn":
        given.append(torch.randint(RELATIONS, (count,), device=device))
    return given


def small_graphs(graphs: int = 128) -> tuple[Tensor, int]:
    """Of 20 to 40 nodes and twice as many edges, as molecules might be."""
    parts, first = [], 0
    for size in torch.randint(20, 41, (graphs,)).tolist():
        pairs = first + torch.randint(size, (2, size))
        parts += [pairs, pairs.flip(0)]
        first += size
    return torch.cat(parts, 1), first


def work_of(
    name: str, form: str, folder: Path | None, options: argparse.Namespace, turn: Turn
) -> Callable[[], None]:
    layers = torch.nn.ModuleList(LAYERS[name](options.width) for _ in range(1 if folder else 3))
    layers.to(options.device)
    if form in OURS:
        vicinal.torch.fuse(layers, strict=True)
    graphs = [small_graphs() for _ in range(0 if folder else 10)]
    if folder:
        edges = torch.from_numpy(np.load(folder / "edges.npy")).long().contiguous()
        graphs = [(edges, len(np.load(folder / "labels.npy")))]
    batches = cycle([arguments_for(name, *graph, options) for graph in graphs])
    optimizer = torch.optim.Adam(layers.parameters(), fused=True)

    def stack(x: Tensor, *others: Tensor) -> Tensor:
        for number, layer in enumerate(layers):
            x = layer(x.relu() if number else x, *others)
        return x if folder else x.square().mean()

    model = turn.compiled(stack, dynamic=folder is None) if "compiled" in form else stack
    gradient = torch.randn_like(next(batches)[0]) if folder else None

    def work() -> None:
        x, edges, *others = next(batches)
        layers.zero_grad()
        x.grad = None
        # A copy has no plan, as a batch from a loader has none.
        torch.autograd.backward(model(x, edges if folder else edges.clone(), *others), gradient)
        if folder is None:
            optimizer.step()

    return work


def measure(
    name: str, form: str, folder: Path | None, options: argparse.Namespace, turn: Turn
) -> Timing:
    warnings.filterwarnings("ignore", message="The usage of")
    device = options.device
    try:
        if "compiled" not in form:
            turn.wait()
        work = work_of(name, form, folder, options, turn)
        start = time.perf_counter()
        work()
        finish(device)
        first = time.perf_counter() - start
        turn.wait()
        for _ in range(1 if folder else 20):
            work()
        if device.type != "cuda":
            return Timing(median_ms(work, device), None, first)
        torch.cuda.reset_peak_memory_stats()
        return Timing(median_ms(work, device), torch.cuda.max_memory_allocated() / 1e9, first)
    except (RuntimeError, TimeoutError) as error:
        return Timing(failure=cause_of(error))


def compare(title: str, folder: Path | None, options: argparse.Namespace) -> None:
    cases = [(name, form) for name in options.layers for form in options.forms]
    trials = [partial(measure, *case, folder, options) for case in cases]
    found = {}
    for (name, form), timing in zip(cases, in_turns(trials, options), strict=True):
        print(f"{title:16} {name:12} {form:14} {timing}", flush=True)
        found[name, form] = timing.ms
    for own in OURS:
        ratios = {}
        for name in options.layers:
            theirs = [ms for form in THEIRS if (ms := found.get((name, form)))]
            if theirs and (ours := found.get((name, own))):
                ratios[name] = min(theirs) / ours
        if ratios:
            each = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
            mean = statistics.geometric_mean(ratios.values())
            print(f"{title}, {own} over PyG's best: {each}; geometric mean {mean:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["arxiv"], help="shapes, or batches")
    parser.add_argument("--layers", nargs="+", default=list(LAYERS), choices=LAYERS)
    parser.add_argument("--forms", nargs="+", default=OURS + THEIRS, choices=OURS + THEIRS)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--scale", type=float, default=1, help="of the shapes")
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--command", type=Path, default=COMMAND)
    add_turn_options(parser)
    options = parser.parse_args()
    for shape in options.graphs:
        if shape == "batches":
            compare(shape, None, options)
            continue
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary) / shape
            run_vicinal(options.command, "generate", shape, folder, "--scale", options.scale)
            compare(f"{shape}-shaped", folder, options)


if __name__ == "__main__":
    main()
