"""Sampled epochs of a SAGE beside PyTorch's, and their accuracy beside the whole graph's.

The graph is a generated shape, of whose nodes so many train and as many again validate. The peer
keeps everything on the device. It draws one neighbour from each of `fanout` equal stretches of a
node's row, which is cheaper than a uniform draw, and computes each layer only for the nodes that
the next one reads.
"""

import argparse
import csv
import itertools
import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from chart import text
from command import COMMAND, run_vicinal
from peers import Data
from timing import median_ms
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import SAGEConv

Curve = list[tuple[float, float]]
COLOURS = "#1f6feb", "#bc4c00"


class Peer:
    """`form` is PyG's layer on an `edge_index`, or its two maps around an `embedding_bag`."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        data = Data.load(folder, torch.device(options.device))
        self.options, self.features, self.labels = options, data.features, data.labels
        matrix = data.csr(data.edges.flip(0), None, True)
        self.offsets, self.sources = matrix.crow_indices().long(), matrix.col_indices()
        self.training = data.labels.new_tensor(np.flatnonzero(np.load(folder / "split.npy") == 0))
        hidden = [options.hidden] * (len(options.fanout) - 1)
        widths = self.features.size(1), *hidden, data.classes
        self.convs = [SAGEConv(*pair).to(options.device) for pair in itertools.pairwise(widths)]
        self.adam = torch.optim.Adam(torch.nn.ModuleList(self.convs).parameters(), fused=True)
        self.places = torch.empty_like(self.labels)

    def hop(self, nodes: Tensor, fanout: int) -> tuple[Tensor, Tensor]:
        """How many edges each node draws, and their sources."""
        first = self.offsets[nodes, None]
        degrees = self.offsets[nodes + 1, None] - first
        counts, steps = degrees.clamp(max=fanout), torch.arange(fanout + 1, device=nodes.device)
        ends = steps * degrees // counts.clamp(min=1)
        drawn = ends[:, :-1] + (torch.rand_like(ends[:, 1:].float()) * ends.diff()).long()
        return counts[:, 0], self.sources[(first + drawn)[steps[:-1] < counts]].long()

    def sample(self, seeds: Tensor) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The nodes, and for each hop the counts and the sources of all edges so far."""
        nodes, new, counts, sources, blocks = seeds, seeds, [], [], []
        self.places.fill_(-1)[seeds] = torch.arange(len(seeds), device=seeds.device)
        for fanout in self.options.fanout:
            own, met = self.hop(new, fanout)
            new = met[self.places[met] < 0].unique()
            self.places[new] = torch.arange(len(nodes), len(nodes) + len(new), device=new.device)
            nodes = torch.cat([nodes, new])
            counts.append(own)
            sources.append(self.places[met])
            blocks.append((torch.cat(counts), torch.cat(sources)))
        return nodes, blocks

    def logits(self, seeds: Tensor, form: str) -> Tensor:
        nodes, blocks = self.sample(seeds)
        x = self.features[nodes]
        for number, (conv, (counts, sources)) in enumerate(
            zip(self.convs, reversed(blocks), strict=True)
        ):
            x = functional.dropout(x.relu() if number > 0 else x, self.options.dropout)
            own = x[: len(counts)]
            if form == "edge_index":
                targets = torch.repeat_interleave(counts, output_size=len(sources))
                x = conv((x, own), torch.stack([sources, targets]))
            else:
                means = functional.embedding_bag(sources, x, counts.cumsum(0) - counts, mode="mean")
                x = conv.lin_l(means) + conv.lin_r(own)
        return x

    def epoch(self, form: str) -> None:
        order = self.training[torch.randperm(len(self.training), device=self.training.device)]
        for seeds in order.split(self.options.batch_size):
            self.adam.zero_grad()
            functional.cross_entropy(self.logits(seeds, form), self.labels[seeds]).backward()
            self.adam.step()


def generate(folder: Path, options: argparse.Namespace) -> None:
    run_vicinal(options.command, "generate", options.shape, folder, "--scale", options.scale)
    split = np.full_like(np.load(folder / "split.npy"), -1)
    labelled = np.random.default_rng(0).permutation(
        np.flatnonzero(np.load(folder / "labels.npy") >= 0)
    )
    split[labelled[: options.seeds]] = 0
    split[labelled[options.seeds : 2 * options.seeds]] = 1
    np.save(folder / "split.npy", split)


def train(folder: Path, options: argparse.Namespace, *more: object) -> tuple[float, Curve]:
    """An epoch's milliseconds; and after each the seconds, with scoring, and the accuracy."""
    run = folder.with_name("run")
    model = "--model", "sage", "--layers", len(options.fanout), "--hidden", options.hidden
    rest = "--dropout", options.dropout, "--device", options.device, "--out", run, "--overwrite"
    report = run_vicinal(options.command, "train", folder, *model, *rest, *more)
    with (run / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    times = itertools.accumulate(float(row["epoch_ms"]) + report["evaluate_ms"] for row in rows)
    return report["epoch_ms"], [
        (time / 1000, 100 * float(row["valid_accuracy"]))
        for time, row in zip(times, rows, strict=True)
    ]


def draw(curves: dict[str, Curve], title: str) -> str:
    last = math.ceil(max(curve[-1][0] for curve in curves.values()))

    def at(seconds: float, accuracy: float) -> tuple[float, float]:
        return 56 + 640 * seconds / last, 290 - 2.4 * accuracy

    parts = [text(16, 26, title, 'font-size="16" font-weight="bold"')]
    for accuracy in range(0, 101, 25):
        y = at(0, accuracy)[1]
        parts.append(f'<path d="M56 {y:.0f}H696" stroke="#d0d7de"/>')
        parts.append(text(48, y + 4, f"{accuracy}%", 'text-anchor="end"'))
    for seconds in range(0, last + 1, math.ceil(last / 10)):
        parts.append(text(at(seconds, 0)[0], 310, f"{seconds} s", 'text-anchor="middle"'))
    for number, (name, curve) in enumerate(curves.items()):
        points = " ".join("{:.0f},{:.0f}".format(*at(*point)) for point in curve)
        colour = COLOURS[number]
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts.append(text(690, 258 + 20 * number, name, f'text-anchor="end" fill="{colour}"'))
    size = 'width="720" height="324"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", nargs="?", default="products")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--seeds", type=int, default=200_000, help="the nodes that train")
    parser.add_argument("--fanout", type=int, nargs="+", default=[15, 10, 5])
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--hidden", type=int, default=256)
    parser.add_argument("--dropout", type=float, default=0.5)
    parser.add_argument("--epochs", type=int, nargs=2, default=[10, 50], help="sampled, and whole")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    parser.add_argument("--command", type=Path, default=COMMAND)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "data")
        generate(folder, options)
        fanout = ",".join(map(str, options.fanout))
        samples = "--fanout", fanout, "--batch-size", options.batch_size, "--epochs"
        ours, sampled = train(folder, options, *samples, options.epochs[0])
        narrow, _ = train(folder, options, *samples, options.epochs[0], "--precision", "bf16")
        whole_ms, whole = train(folder, options, "--epochs", options.epochs[1])
        print(f"Vicinal: {ours:.0f} ms, or {narrow:.0f} in bf16; {whole_ms:.1f} on the whole graph")
        curves = {f"samples, with fan-outs {fanout}": sampled, "the whole graph": whole}
        for name, curve in curves.items():
            print(name, *(f"{accuracy:.1f}% at {time:.2f} s" for time, accuracy in curve), sep="; ")
        if options.chart:
            title = f"Validation accuracy of a SAGE on the {options.shape} shape, against time"
            options.chart.write_text(draw(curves, title))
        peer = Peer(folder, options)
    for form in "edge_index", "embedding_bag":
        peer.epoch(form)
        theirs = median_ms(partial(peer.epoch, form), peer.features.device)
        print(f"PyTorch, {form}: {theirs:.0f} ms, which is {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
