"""Time a training step on small graphs with PyG's layers and with those of vicinal.torch.

The two scripts differ only in their import. PyG is also timed under torch.compile, with its self
loops and normalisation made beforehand. The graph is a data set such as Cora, or a batch of many
small graphs with new edges in each step. pyg.py times large graphs.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from peers import Data, Model, Stack
from scipy.io import mmread
from timing import median_ms
from torch_geometric import nn as pyg
from turns import Turn, add_turn_options, in_turns

import vicinal
import vicinal.torch

KINDS = ["gcn", "sage", "gat", "gin"]
DROPOUT = 0.5
ROUNDS = 3


def stepper(stack: Stack, batches: list[Data], turn: Turn | None) -> Callable[[], None]:
    """It is compiled if it is given `turn`."""
    optimizer, stream = stack.adam(), cycle(batches)
    loss_of = turn.compiled(stack.loss) if turn else stack.loss

    def step() -> None:
        data = next(stream)
        edges, *weights = data.graph("edge_index")
        # A copy has no plan, as a batch from a loader has none.
        edges = edges.clone() if len(batches) > 1 else edges
        optimizer.zero_grad()
        torch.autograd.backward(loss_of(data.features, data.labels, edges, *weights))
        optimizer.step()

    for _ in range(3):
        step()
    return step


def compare(title: str, model: Model, batches: list[Data], turn: Turn) -> str:
    first = batches[0]
    prepared = [data.prepared(model.kind) for data in batches]
    steps = {"PyG compiled": stepper(Stack(model, first, DROPOUT, "compiled"), prepared, turn)}
    for name, nn in ("PyG", pyg), ("Vicinal", vicinal.torch):
        steps[name] = stepper(Stack(model, first, DROPOUT, "plain", nn), batches, None)
    # In turns, since the host's speed drifts.
    device = first.features.device
    rounds = [
        {name: median_ms(step, device) for name, step in steps.items()} for _ in range(ROUNDS)
    ]
    cells = [f"{name} {statistics.median(one[name] for one in rounds):.2f} ms" for name in steps]
    return f"{title}, {model.kind}: {', '.join(cells)}"


def read(folder: Path, device: torch.device) -> Data:
    edges = torch.tensor(vicinal.Graph(folder).edge_index, device=device).long()
    features = np.asarray(mmread(folder / "features.mtx", spmatrix=False).todense(), np.float32)
    labels = torch.randint(7, (len(features),), device=device)
    return Data(torch.from_numpy(features).to(device), labels, 7, edges)


def drawn(graphs: int, device: torch.device) -> Data:
    """Each graph has 30 nodes and 64 edges, as a molecule might, and no self loop."""
    sources = torch.randint(30, (graphs, 32))
    targets = (sources + torch.randint(1, 30, (graphs, 32))) % 30
    pairs = torch.stack([sources, targets]) + 30 * torch.arange(graphs).unsqueeze(1)
    edges = torch.cat([pairs, pairs.flip(0)], 2).flatten(1)
    features, labels = torch.randn(30 * graphs, 32), torch.randint(8, (30 * graphs,))
    return Data(features.to(device), labels.to(device), 8, edges.to(device))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=Path, help="a data set's folder, with features.mtx")
    parser.add_argument("--batches", nargs="*", type=int, default=[128], metavar="GRAPHS")
    parser.add_argument("--kinds", nargs="+", default=KINDS[:3], choices=KINDS)
    parser.add_argument("--device", type=torch.device, default="cuda")
    add_turn_options(parser)
    options = parser.parse_args()
    torch.manual_seed(0)
    cases: list[tuple[str, tuple[int, ...], list[Data]]] = []
    if options.small:
        cases.append((options.small.name, (16,), [read(options.small, options.device)]))
    for graphs in options.batches:
        batches = [drawn(graphs, options.device) for _ in range(10)]
        cases.append((f"batches of {graphs} graphs", (64, 64), batches))
    trials = [
        partial(compare, title, Model(kind, hidden), batches)
        for title, hidden, batches in cases
        for kind in options.kinds
    ]
    for line in in_turns(trials, options):
        print(line, flush=True)


if __name__ == "__main__":
    main()
