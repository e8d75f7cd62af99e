"""Time exported models in Vicinal against the PyTorch modules that they were exported from.

Both sides take inputs that lie on the device and leave their outputs there, each call is waited
for, and every result is checked. PyTorch's time is the least of several forms.

Vision models run in fp16. PyTorch's have their batch norms folded, channels last, cuDNN's timed
algorithms and a CUDA graph, and run as they are, frozen by TorchScript, and under torch.compile.
GNNs run in fp32. Vicinal is given the edge_index, and PyTorch each form of pyg.py, with the self
loops and normalisation made beforehand.
"""

import argparse
import math
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from command import COMMAND, run_vicinal
from peers import FORMS, Data, Model, Stack
from timing import captured, cause_of, finish, median_ms, release_memory
from torch import Tensor
from torch.fx.experimental.optimization import fuse
from turns import Turn, add_turn_options, in_turns

import vicinal

VISION = ["resnet50", "mobilenet_v2", "vit_b_16"]
GNNS = ["gcn", "sage", "gin", "gat"]
Call = Callable[[], Tensor]


def vision_model(name: str) -> torch.nn.Module:
    """torchvision's, with random weights that keep every layer's values in fp16's range."""
    import torchvision

    torch.manual_seed(0)
    module: torch.nn.Module = getattr(torchvision.models, name)()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            torch.nn.init.uniform_(layer.weight, 0.1, 0.4)
            torch.nn.init.uniform_(layer.bias, 0, 0.5)
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            torch.nn.init.normal_(layer.weight, std=0.02)
    if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in module.modules()):
        with torch.no_grad():
            module(torch.randn(2, 3, 224, 224))
    return module.eval()


def export(path: Path, module: torch.nn.Module, free: dict[str, int], *example: Any) -> Path:
    """`free` names the inputs, and the axis of each whose size may change."""
    axes = {name: {axis: f"{name}_size"} for name, axis in free.items()}
    with warnings.catch_warnings(), torch.enable_grad():  # so that attention is written out
        warnings.simplefilter("ignore")
        options: Any = {"input_names": list(free), "dynamic_axes": axes, "opset_version": 18}
        torch.onnx.export(module, example, path, dynamo=False, **options)
    return path


def race(
    title: str, forms: dict[str, Callable[[], Call]], ours: Call, tolerance: float, turn: Turn
) -> float:
    """Print the time of each form and ours, and give the speed-up over PyTorch's or PyG's best."""
    times: dict[str, float] = {}
    results = {}

    def time_of(call: Call, device: torch.device, best_ms: float = math.inf) -> float:
        def awaited() -> None:
            call()
            finish(device)

        return median_ms(awaited, device, best_ms)

    for form, make in forms.items():
        if form != "compiled":
            turn.wait()
        try:
            call = make()
            results[form] = call().float()
            best_ms = math.inf if form == "by-hand" else min(times.values(), default=math.inf)
            times[form] = time_of(call, results[form].device, best_ms)
            print(f"{title:<24} {form:<12} {times[form]:>9.3f} ms", flush=True)
        except Exception as error:
            print(f"{title:<24} {form:<12} {cause_of(error)}", flush=True)
    turn.wait()
    release_memory()
    start = time.perf_counter()
    found = ours()
    first = time.perf_counter() - start
    for form, expected in results.items():
        difference = float((found - expected).abs().max() / expected.abs().max())
        if not difference < tolerance:
            print(f"{title:<24} {form:<12} differs by {difference:.2g} of the largest value")
            times.pop(form, None)
    if not times.keys() - {"by-hand"}:
        raise SystemExit(f"{title}: no form of the peer gives our result")
    best = min(times.keys() - {"by-hand"}, key=times.__getitem__)
    fast = time_of(ours, found.device)
    verdict = f"{times[best] / fast:.2f} times {best}; first call {first:.1f} s"
    print(f"{title:<24} {'Vicinal':<12} {fast:>9.3f} ms, {verdict}", flush=True)
    return times[best] / fast


def imported(path: Path, inputs: list[Tensor], **options: Any) -> Call:
    model = vicinal.compile_model(path, **options)
    return lambda: torch.as_tensor(next(iter(model(*inputs).values())))


@torch.no_grad()
def race_vision(
    name: str, batch: int, folder: Path, options: argparse.Namespace, turn: Turn
) -> float:
    torch.backends.cudnn.benchmark = True
    module = vision_model(name)
    path = export(folder / f"{name}-{batch}.onnx", module, {"x": 0}, torch.randn(2, 3, 224, 224))
    x = torch.randn(batch, 3, 224, 224, device=options.device)
    ours = imported(path, [x], device=options.device, precision="fp16", tune=options.tune)

    if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in module.modules()):
        module = fuse(module).eval()
    layout: Any = {"device": x.device, "dtype": torch.float16, "memory_format": torch.channels_last}
    module.to(**layout)
    narrow = x.to(**layout)

    def replayed(function: Callable[[Tensor], Tensor]) -> Call:
        call = partial(function, narrow)
        call()
        return captured(call) if x.is_cuda else call

    def frozen() -> Any:
        """This joins a convolution with its bias, residual and ReLU, through cuDNN."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.jit.optimize_for_inference(
                torch.jit.trace(module, narrow, check_trace=False)
            )

    forms = {
        "compiled": lambda: replayed(turn.compiled(module)),
        "eager": lambda: replayed(module),
        "frozen": lambda: replayed(frozen()),
    }
    return race(f"{name}, batch {batch}", forms, ours, 0.03, turn)


@torch.no_grad()
def race_gnn(
    kind: str, data: Data, prepared: Data, folder: Path, options: argparse.Namespace, turn: Turn
) -> float:
    model = Model(kind, (options.hidden,))
    few = replace(data, features=torch.randn(30, data.features.shape[1]))
    plain = Stack(model, few, 0, "plain").eval()
    free = {"x": 0, "edge_index": 1}
    path = export(folder / f"{kind}.onnx", plain, free, few.features, torch.randint(30, (2, 90)))
    ours = imported(path, [data.features, data.edges], device=options.device)

    def call_of(form: str) -> Call:
        stack = Stack(model, data, 0, form).eval()
        stack.load_state_dict(plain.state_dict())
        function = turn.compiled(stack) if form == "compiled" else stack
        return partial(function, data.features, *prepared.graph(form))

    forms: Any = {form: partial(call_of, form) for form, kinds in FORMS.items() if kind in kinds}
    return race(f"{kind}, {options.shape}-shaped", forms, ours, 1e-3, turn)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--models", nargs="+", default=[*VISION, "gcn", "sage"], choices=[*VISION, *GNNS]
    )
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--tune", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--shape", default="products", help="of the GNNs' graph")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--hidden", type=int, default=16)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    add_turn_options(parser)
    parser.add_argument("--command", type=Path, default=COMMAND, help="generates the graph")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        vision = [
            partial(race_vision, name, batch, folder, options)
            for name in options.models
            if name in VISION
            for batch in options.batches
        ]
        gnns = []
        if kinds := [name for name in options.models if name in GNNS]:
            graph = folder / "graph"
            run_vicinal(options.command, "generate", options.shape, graph, "--scale", options.scale)
            data = Data.load(graph, torch.device(options.device))
            for kind in kinds:
                gnns.append(partial(race_gnn, kind, data, data.prepared(kind), folder, options))
            release_memory()
        speedups = list(in_turns([*vision, *gnns], options))[: len(vision)]
    if speedups:
        mean, least = statistics.geometric_mean(speedups), min(speedups)
        print(f"vision: {mean:.2f} times PyTorch's best (geometric mean), and at least {least:.2f}")


if __name__ == "__main__":
    main()
