"""Time exported models in Vicinal against the PyTorch modules that they were exported from.

Both sides take inputs that lie on the device and leave their outputs there, and each call is waited
for. Vision models run in fp16: PyTorch's with channels last, cuDNN's timed algorithms and a CUDA
graph. GNNs run in fp32, and PyG is given the same edge_index. Every result is checked.
"""

import argparse
import json
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pyg import COMMAND, median_ms, run_vicinal
from torch_geometric.nn import models

import vicinal

VISION = ["resnet50", "mobilenet_v2", "vit_b_16"]
GNNS = {"gcn": "GCN", "sage": "GraphSAGE", "gin": "GIN", "gat": "GAT"}
CALLS = 20  # in each sample of a vision model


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


def replayed(work: Callable[[], Any], device: torch.device) -> Callable[[], Any]:
    if device.type != "cuda":
        return work
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> Any:
        graph.replay()
        torch.cuda.synchronize()
        return result

    return replay


def race(name: str, theirs: Callable[[], Any], ours: Callable[[], Any], calls: int) -> float:
    """Print a line, and give the speed-up."""
    start = time.perf_counter()
    found = torch.as_tensor(next(iter(ours().values())))
    first = time.perf_counter() - start
    expected = theirs().float()
    error = float((found - expected).abs().max() / expected.abs().max())
    if not error < 0.03:
        raise SystemExit(f"{name}: the results differ by {error:.2g} of the largest")

    def time_of(work: Callable[[], Any]) -> float:
        def often() -> None:
            for _ in range(calls):
                work()

        return median_ms(often, found.device) / calls

    slow, fast = time_of(theirs), time_of(ours)
    print(f"{name:<24}{slow:>11.3f}{fast:>12.3f}{slow / fast:>10.2f}{first:>13.1f}{error:>12.1e}")
    return slow / fast


def race_vision(name: str, folder: Path, options: argparse.Namespace) -> list[float]:
    device = torch.device(options.device)
    module = vision_model(name)
    path = export(folder / f"{name}.onnx", module, {"x": 0}, torch.randn(2, 3, 224, 224))
    model = vicinal.compile_model(path, device=options.device, precision="fp16", tune=options.tune)
    form: Any = {"device": device, "dtype": torch.float16, "memory_format": torch.channels_last}
    module.to(**form)

    def at(batch: int) -> float:
        x = torch.randn(batch, 3, 224, 224, device=device)
        narrow = x.to(**form)
        theirs = replayed(lambda: module(narrow), device)
        calls = CALLS if device.type == "cuda" else 1
        return race(f"{name}, batch {batch}", theirs, lambda: model(x), calls)

    return [at(batch) for batch in options.batches]


def race_gnn(name: str, folder: Path, options: argparse.Namespace) -> None:
    x = torch.from_numpy(np.load(folder / "features.npy")).to(options.device)
    edges = torch.from_numpy(np.load(folder / "edges.npy")).to(options.device).long().contiguous()
    classes = json.loads((folder / "vicinal.json").read_text())["classes"]
    torch.manual_seed(0)
    module = getattr(models, GNNS[name])(x.shape[1], options.hidden, 2, classes).eval()
    example = torch.randn(30, x.shape[1]), torch.randint(30, (2, 90))
    path = export(folder / f"{name}.onnx", module, {"x": 0, "edge_index": 1}, *example)
    model = vicinal.compile_model(path, device=options.device)
    module.to(options.device)
    try:
        title = f"{name}, {options.shape}-shaped"
        race(title, lambda: module(x, edges), lambda: model(x, edges), 1)
    except torch.OutOfMemoryError:
        print(f"PyG ran out of memory on {name}")
    torch.cuda.empty_cache()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", default=[*VISION, "gcn", "sage"], choices=[*VISION, *GNNS]
    )
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--tune", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--shape", default="products", help="of the GNNs' graph")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--hidden", type=int, default=16)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--command", type=Path, default=COMMAND, help="generates the graph")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True

    print(f"{'model':<24} PyTorch ms  Vicinal ms  speed-up  first run s  difference")
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        folder = Path(temporary)
        vision = [name for name in options.models if name in VISION]
        if speedups := [each for name in vision for each in race_vision(name, folder, options)]:
            mean = statistics.geometric_mean(speedups)
            print(
                f"vision: {mean:.2f} times PyTorch (geometric mean), at least {min(speedups):.2f}"
            )
        if gnns := [name for name in options.models if name in GNNS]:
            folder /= "graph"
            run_vicinal(
                options.command, "generate", options.shape, folder, "--scale", options.scale
            )
            for name in gnns:
                race_gnn(name, folder, options)


if __name__ == "__main__":
    main()
