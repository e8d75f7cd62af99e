"""Time an epoch in Vicinal and in PyG at its best, on the same graphs, device and threads.

An epoch is forward with dropout before each layer, cross-entropy on all nodes, backward and fused
Adam. PyG gets its self loops and normalisation beforehand. Its time is the least of these forms:

  compiled        an edge_index, with the model and its loss under torch.compile
  edge_index      the same, uncompiled
  csr, csr-int32  a sparse CSR matrix, which torch.compile cannot trace

A short epoch is also timed as a CUDA graph, if it can be captured. Four more forms are not PyG:

  by-hand         PyTorch over cuSPARSE, with the transpose kept and sums at the narrower width
  drop-in         the script of `edge_index`, with the layers of vicinal.torch
  compiled-drop-in  that script under torch.compile
  graph           the uncompiled one on a vicinal.Graph, whose edges are not hashed in each call
"""

import argparse
import math
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from command import COMMAND, run_vicinal
from peers import FORMS, MODELS, PYG_FORMS, Data, Stack
from timing import captured, cause_of, median_ms, release_memory, waits_for_gpu
from torch import Tensor
from torch_geometric import nn as pyg
from turns import Turn, add_turn_options, in_turns

import vicinal.torch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
OUR_FORMS = ["compiled-drop-in", "drop-in", "graph"]
ALL_FORMS = ["compiled", *OUR_FORMS, "edge_index", "csr", "csr-int32", "by-hand"]
# Launches take no part of a longer epoch.
LONGEST_CAPTURED_MS = 25


@dataclass(frozen=True)
class Case:
    shape: str
    model: str
    precision: str

    def __str__(self) -> str:
        name = Path(self.shape).stem if Path(self.shape).is_file() else self.shape + "-shaped"
        return f"{name:<16} {self.model:<10} {self.precision}"


@dataclass(frozen=True)
class Timing:
    form: str
    epoch_ms: float
    peak_bytes: int | None  # torch counts memory on a GPU only
    is_captured: bool = False

    def __str__(self) -> str:
        name = self.form + (", CUDA graph" if self.is_captured else "")
        memory = f" {self.peak_bytes / 1e9:>6.2f} GB" if self.peak_bytes else ""
        return f"{name:<24} {self.epoch_ms:>9.3f} ms{memory}"


def epoch_of(data: Data, model: str, form: str, dropout: float, turn: Turn) -> Callable[[], Tensor]:
    """Gives its loss. 16-bit features put the model under autocast, with float32 weights."""
    x = data.features
    graph: list[Any] = data.graph(form)
    if form == "graph":
        graph = [vicinal.Graph(data.edges, len(x), data.weights)]
    stack = Stack(MODELS[model], data, dropout, form, vicinal.torch if form in OUR_FORMS else pyg)
    optimizer = stack.adam()
    loss_of = turn.compiled(stack.loss) if "compiled" in form else stack.loss

    def epoch() -> Tensor:
        optimizer.zero_grad()
        with torch.autocast(x.device.type, x.dtype, x.dtype != torch.float32, cache_enabled=False):
            loss = loss_of(x, data.labels, *graph)
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.detach()

    return epoch


def shared_bytes(data: Data, form: str) -> int:
    """Of the inputs that the form reads from the first process, where torch does not count them."""
    is_listed = form in ("compiled", "edge_index", "drop-in", "compiled-drop-in")
    graph = data.graph(form) if is_listed else []
    return sum(tensor.nbytes for tensor in (data.features, data.labels, *graph))


def time_forms(
    case: Case, data: Data, forms: list[str], dropout: float, turn: Turn
) -> list[Timing]:
    timings: list[Timing] = []

    def record(timing: Timing) -> None:
        timings.append(timing)
        print(f"{case}  {timing}", flush=True)

    def attempt(form: str) -> None:
        rivals = [one.epoch_ms for one in timings if {one.form, form} <= PYG_FORMS.keys()]
        best_ms, device = min(rivals, default=math.inf), data.features.device
        left_over = torch.cuda.memory_allocated()
        epoch = epoch_of(data, case.model, form, dropout, turn)
        epoch()
        if device.type != "cuda":
            record(Timing(form, median_ms(epoch, device, best_ms), None))
            return
        torch.cuda.reset_peak_memory_stats()
        epoch_ms = median_ms(epoch, device, best_ms)
        peak = torch.cuda.max_memory_allocated() - left_over + shared_bytes(data, form)
        record(Timing(form, epoch_ms, peak))
        if epoch_ms < LONGEST_CAPTURED_MS and form not in OUR_FORMS and not waits_for_gpu(epoch):
            record(Timing(form, median_ms(captured(epoch), device), peak, is_captured=True))

    for form in ALL_FORMS:
        if form not in forms or (form in FORMS and MODELS[case.model].kind not in FORMS[form]):
            continue
        if "compiled" not in form:
            turn.wait()
        try:
            attempt(form)
        except Exception as error:
            print(f"{case}  {form:<24} {cause_of(error)}", flush=True)
        if "compiled" in form:
            torch.compiler.reset()  # which lets go of its tensors
        release_memory()
    return timings


def time_vicinal(shape: str, folder: Path, options: argparse.Namespace) -> dict[Case, Timing]:
    bench = ["bench", "epoch", folder, "--models", ",".join(options.models)]
    bench += ["--dropout", options.dropout, "--device", options.device]
    bench += ["--threads", torch.get_num_threads()]
    timings = {}
    for precision in options.precisions:
        for row in run_vicinal(options.command, *bench, "--precision", precision)["results"]:
            case = Case(shape, row["model"], precision)
            timings[case] = Timing("Vicinal", row["epoch_ms"], row["peak_bytes"])
            print(f"{case}  {timings[case]}", flush=True)
    return timings


def trials_on(
    shape: str, data: Data, options: argparse.Namespace
) -> list[tuple[Case, Callable[[Turn], list[Timing]]]]:
    features = {name: data.features.to(DTYPES[name]) for name in options.precisions}
    looped = data.prepared("gcn")
    prepared = {"gcn": looped, "gat": replace(looped, weights=None)}
    # A trial compiles only once, beside the others.
    groups = [options.forms]
    if {"compiled", "compiled-drop-in"} <= {*options.forms}:
        groups = [[it for it in options.forms if it != "compiled-drop-in"], ["compiled-drop-in"]]
    trials: list[Any] = []
    for model, precision, forms in product(options.models, options.precisions, groups):
        case = Case(shape, model, precision)
        own = replace(prepared.get(MODELS[model].kind, data), features=features[precision])
        trials.append((case, partial(time_forms, case, own, forms, options.dropout)))
    return trials


def best_of(theirs: dict[Case, list[Timing]], case: Case, forms: set[str]) -> Timing | None:
    """A peer that gains nothing from 16 bits may stay in float32."""
    timings = theirs[case] + theirs.get(replace(case, precision="fp32"), [])
    allowed = (one for one in timings if one.form in forms)
    return min(allowed, key=lambda one: one.epoch_ms, default=None)


def summarize(ours: dict[Case, Timing], theirs: dict[Case, list[Timing]]) -> None:
    peers = {
        "PyG's best": set(PYG_FORMS),
        "PyTorch by hand": {"by-hand"},
        "the compiled drop-in": {"compiled-drop-in"},
    }
    for peer, forms in peers.items():
        speedups = defaultdict(list)
        print(f"\nAgainst {peer}:")
        for case, timing in ours.items():
            if best := best_of(theirs, case, forms):
                speedups[case.precision].append(speedup := best.epoch_ms / timing.epoch_ms)
                print(f"{case} {speedup:>6.2f} times  {best}")
        for precision, found in speedups.items():
            mean = statistics.geometric_mean(found)
            print(f"{precision}: {mean:.2f} times, as the geometric mean of {len(found)}")
            print(f"{precision}: the lowest is {min(found):.2f}, and the highest {max(found):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "shapes", nargs="*", default=["arxiv", "reddit", "products"], help="or .npz data sets"
    )
    parser.add_argument("--models", nargs="+", default=list(MODELS)[:4], choices=MODELS)
    parser.add_argument("--forms", nargs="+", default=ALL_FORMS, choices=ALL_FORMS)
    parser.add_argument("--precisions", nargs="+", default=["fp32"], choices=DTYPES)
    parser.add_argument("--dropout", type=float, default=0.5)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    add_turn_options(parser)
    parser.add_argument("--command", type=Path, default=COMMAND, help="the vicinal to time")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    ours: dict[Case, Timing] = {}
    trials = []
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            if Path(shape).is_file():
                run_vicinal(options.command, "convert", shape, folder)
            else:
                run_vicinal(options.command, "generate", shape, folder, "--scale", options.scale)
            ours |= time_vicinal(shape, folder, options)
            trials += trials_on(shape, Data.load(folder, torch.device(options.device)), options)
        release_memory()
    # Attention needs the most memory, so it comes when the other trials have ended.
    trials.sort(key=lambda trial: MODELS[trial[0].model].kind == "gat")
    theirs: dict[Case, list[Timing]] = defaultdict(list)
    for (case, _), timings in zip(trials, in_turns([it[1] for it in trials], options), strict=True):
        theirs[case] += timings
    summarize(ours, theirs)


if __name__ == "__main__":
    main()
