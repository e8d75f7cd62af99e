"""Train each recipe in bench/recipes with Vicinal and with PyG, on the public data sets in DATA.

PyG gets the same layers, loss, optimiser, negatives and split. Its epoch is the least of its forms,
each also as a CUDA graph where it can be captured. --runs compares the test metric instead.
"""

import argparse
import math
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tomllib
import torch
from command import COMMAND, run_vicinal
from safetensors import safe_open
from task_peers import GraphPeer, NodePeer, PairPeer, PlaysPeer, RelationPeer, TriplePeer
from timing import captured, cause_of, median_ms, waits_for_gpu
from turns import Turn, add_turn_options, in_turns

RECIPES = Path(__file__).parent / "recipes"
# Each recipe's data set, its peer and its metric.
CASES: dict[str, tuple[str, Any, str]] = {
    "tolokers-gcn": ("tolokers.npz", NodePeer, "roc_auc"),
    "tolokers-sage": ("tolokers.npz", NodePeer, "roc_auc"),
    "minesweeper-gcn": ("minesweeper.npz", NodePeer, "roc_auc"),
    "minesweeper-sage": ("minesweeper.npz", NodePeer, "roc_auc"),
    "cora-links": ("cora", PairPeer, "roc_auc"),
    "nci1": ("nci1", GraphPeer, "accuracy"),
    "aifb": ("aifb", RelationPeer, "accuracy"),
    "fb15k-237": ("fb15k-237", TriplePeer, "mrr"),
    "lastfm": ("lastfm", PlaysPeer, "recall_at_20"),
}


def train(name: str, number: int, run: Path, options: argparse.Namespace, *more: object) -> Any:
    data, peer, _ = CASES[name]
    words = ["train", options.data / data, "--options", RECIPES / f"{name}.toml", "--seed", number]
    words += ["--split-index", number] if peer is NodePeer else []
    return run_vicinal(options.command, *words, "--device", options.device, "--out", run, *more)


def peer_of(name: str, number: int, run: Path, form: str, options: argparse.Namespace) -> Any:
    data, kind, _ = CASES[name]
    recipe = tomllib.loads((RECIPES / f"{name}.toml").read_text())
    torch.manual_seed(number)
    torch.set_default_device(options.device)
    with safe_open(run / "model.safetensors", "pt") as file:
        peer = kind(file.metadata(), recipe, form)
    peer.load(options.data / data, run, number)
    torch.set_default_device(None)  # which would slow each call
    peer.adam = torch.optim.Adam(
        peer.network.parameters(),
        recipe["lr"],
        weight_decay=recipe["weight-decay"],
        fused=True,
        capturable=options.device == "cuda",
    )
    return peer


def epoch_of(peer: Any, after_step: Callable[[], object] = lambda: None) -> Callable[[], None]:
    def epoch() -> None:
        for step in torch.randperm(peer.steps()).tolist():
            peer.adam.zero_grad()
            peer.loss(step).backward()
            peer.adam.step()
            after_step()

    return epoch


def quality_of(peer: Any) -> float:
    epochs, scheduler = peer.recipe["epochs"], torch.optim.lr_scheduler
    cosine = scheduler.CosineAnnealingLR(peer.adam, epochs * peer.steps())
    epoch = epoch_of(peer, cosine.step) if "schedule" in peer.recipe else epoch_of(peer)
    best, test = -math.inf, math.nan
    for number in range(1, epochs + 1):
        peer.network.train()
        epoch()
        peer.network.eval()
        with torch.no_grad(), next(peer.network.parameters()).device:
            valid = peer.score("valid") if peer.has_validation else number // epochs
            if valid > best:
                best, test = valid, peer.score("test")
    return test


def time_form(name: str, run: Path, form: str, options: argparse.Namespace, turn: Turn) -> Any:
    device, times = torch.device(options.device), {}
    try:
        if "compiled" not in form:
            turn.wait()
        peer = peer_of(name, 0, run, form, options)
        if "compiled" in form:
            traced = "batch_loss" if isinstance(peer, GraphPeer) else "loss"
            setattr(peer, traced, turn.compiled(getattr(peer, traced), traced != "loss"))
        epoch = epoch_of(peer)
        epoch()
        times[form] = median_ms(epoch, device)
        if device.type == "cuda" and not waits_for_gpu(epoch):
            times[f"{form}, CUDA graph"] = median_ms(captured(epoch), device)
    except Exception as error:
        print(f"{name:<17} {form:<27} {cause_of(error)}", flush=True)
    for each, epoch_ms in times.items():
        print(f"{name:<17} {each:<27} {epoch_ms:>9.3f} ms", flush=True)
    return times


def compare_epochs(folder: Path, options: argparse.Namespace) -> None:
    ours = {
        name: train(name, 0, folder / name, options, "--epochs", 9)["epoch_ms"]
        for name in options.recipes
    }
    forms = [(name, form) for name in ours for form in CASES[name][1].forms]
    forms = [(name, form) for name, form in forms if not (options.eager and "compiled" in form)]
    trials = [partial(time_form, name, folder / name, form, options) for name, form in forms]
    results = list(in_turns(trials, options))
    for name, epoch_ms in ours.items():
        own = [times for (case, _), times in zip(forms, results, strict=True) if case == name]
        best, form = min((ms, form) for times in own for form, ms in times.items())
        print(f"{name:<17} {epoch_ms:>9.3f} ms, {best / epoch_ms:5.2f} times {form}: {best:.3f} ms")


def compare_quality(name: str, folder: Path, options: argparse.Namespace) -> None:
    kind, metric = CASES[name][1:]
    form = next((form for form in ("fast", "csr") if form in kind.forms), "edge_index")
    ours, theirs = [], []
    for number in range(options.runs):
        run = folder / f"{name}-{number}"
        ours.append(100 * train(name, number, run, options)[f"test_{metric}"])
        theirs.append(100 * quality_of(peer_of(name, number, run, form, options)))
    ours_text, theirs_text = (
        f"{statistics.mean(one):.1f}" + (f" ± {statistics.stdev(one):.1f}" if one[1:] else "")
        for one in (ours, theirs)
    )
    print(f"{name:<17} {metric:<13} Vicinal {ours_text}, PyG {theirs_text}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipes", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument(
        "--runs", type=int, default=0, help="seeds, and splits where there are some"
    )
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    add_turn_options(parser)
    parser.add_argument("--command", type=Path, default=COMMAND, help="the vicinal to time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.runs == 0:
            compare_epochs(Path(folder), options)
        for name in options.recipes if options.runs else []:
            compare_quality(name, Path(folder), options)


if __name__ == "__main__":
    main()
