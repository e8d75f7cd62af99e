"""Time public models in Vicinal against ONNX Runtime, on the CPU and with the same threads.

Each is timed on inputs of one shape, through Vicinal's own API and inside both runtimes, and then
on inputs whose shapes are new each time. Every result is checked. The sentence encoder, the
speech synthesiser and DINOv2 are downloaded; the others are torchvision's models and PyG's layers,
with random weights. ONNX Runtime's tool quantises the convolutional ones.
"""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnxruntime
import torch
from exported import VISION, export, vision_model
from onnxruntime import quantization
from torch_geometric import nn as pyg

import vicinal

Inputs = dict[str, Any]
RANDOM = np.random.default_rng(0)
RUNTIME = "CPUExecutionProvider"
MINILM = "Xenova/all-MiniLM-L6-v2"
PUBLIC = {
    "minilm": (MINILM, "onnx/model.onnx"),
    "minilm-int8": (MINILM, "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
# Whether the weights have 7 bits, as ONNX Runtime advises for CPUs without VNNI.
QUANTIZED = {"resnet50-int8": True, "mobilenet_v2-int8": True, "resnet50-int8-full": False}
OF_IMAGES = ("dinov2", *VISION, *QUANTIZED)
WIDTH = 64
OF_GRAPHS = {
    "gcn": lambda: pyg.GCNConv(WIDTH, WIDTH),
    "gatv2": lambda: pyg.GATv2Conv(WIDTH, WIDTH // 4, heads=4),
    "gated": lambda: pyg.ResGatedGraphConv(WIDTH, WIDTH),
    "edge-mlp": lambda: pyg.EdgeConv(pyg.MLP([2 * WIDTH, WIDTH, WIDTH], norm=None), "mean"),
}


class Dinov2(torch.nn.Module):
    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.network = AutoModel.from_pretrained("facebook/dinov2-small")

    def forward(self, x: torch.Tensor) -> Any:
        return self.network(x).last_hidden_state


def of_floats(name: str) -> str:
    return name.partition("-int8")[0]


def quantized_file(name: str, folder: Path) -> Path:
    samples = iter([inputs_for(name, 1)])
    quantization.quantize_static(
        model_file(of_floats(name), folder),
        path := folder / f"{name}.onnx",
        SimpleNamespace(get_next=lambda: next(samples, None)),
        per_channel=True,
        reduce_range=QUANTIZED[name],
        activation_type=quantization.QuantType.QUInt8,
    )
    return path


def model_file(name: str, folder: Path) -> Path:
    if name in QUANTIZED:
        return quantized_file(name, folder)
    if name in OF_GRAPHS:
        example = torch.randn(9, WIDTH), torch.randint(9, (2, 20))
        free = {"x": 0, "edge_index": 1}
        return export(folder / f"{name}.onnx", OF_GRAPHS[name]().eval(), free, *example)
    if name in OF_IMAGES:
        module = vision_model(name) if name in VISION else Dinov2().eval()
        return export(folder / f"{name}.onnx", module, {"x": 0}, torch.randn(2, 3, 224, 224))
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(*PUBLIC[name]))


def inputs_for(name: str, step: int = 0) -> Inputs:
    """Each step has other shapes."""
    if name in OF_IMAGES:
        return {"x": RANDOM.standard_normal((1 + step, 3, 224, 224), np.float32)}
    if name in OF_GRAPHS:
        nodes = 10_000 + step
        edges = RANDOM.integers(nodes, size=(2, 20 * nodes))
        return {"x": RANDOM.standard_normal((nodes, WIDTH), np.float32), "edge_index": edges}
    if name == "piper":
        phonemes = RANDOM.integers(14, 60, (1, 60 + step))
        without_noise = np.array([0, 1, 0], np.float32)
        return {"input": phonemes, "input_lengths": np.array([60 + step]), "scales": without_noise}
    words = RANDOM.integers(1000, 30_000, (8, 128 - step))
    mask = np.arange(128 - step) < RANDOM.integers(64, 128, (8, 1))
    return {"input_ids": words, "attention_mask": mask.astype(int), "token_type_ids": 0 * words}


def session_on(path: Path, provider: str) -> Callable[[Inputs], Any]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(path, options, [provider], enable_fallback=False)
    return lambda inputs: session.run(None, inputs)[0]


def own_model(path: Path) -> Callable[[Inputs], Any]:
    model = vicinal.compile_model(path, device="cpu")
    return lambda inputs: next(iter(model(inputs).values()))


def in_openvino(path: Path) -> Callable[[Inputs], Any]:
    request = vicinal.openvino.compile_model(path, device="cpu").create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True)[0]


def median_ms(run: Callable[[Inputs], Any], samples: Iterable[Inputs]) -> float:
    times = []
    for inputs in samples:
        start = time.perf_counter()
        run(inputs)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def repeated(inputs: Inputs, repeats: int) -> Iterator[Inputs]:
    """For two seconds at least, so that a short stall of the machine is not the median."""
    end = time.perf_counter() + 2
    yield from itertools.repeat(inputs, repeats)
    while time.perf_counter() < end:
        yield inputs


def compare(name: str, folder: Path, repeats: int) -> None:
    path = model_file(name, folder)
    same = inputs_for(name)
    # A larger batch of images is more work, and no model's usual way to change shape.
    others = [] if name in OF_IMAGES else [inputs_for(name, step) for step in range(1, 10)]
    makers = {
        "ONNX Runtime": partial(session_on, path, RUNTIME),
        "Vicinal": partial(own_model, path),
        "as a provider": partial(session_on, path, vicinal.onnxruntime.register("cpu")),
        "in OpenVINO": partial(in_openvino, path),
    }
    # In 8 bits one rounding changes all that follows, so each is held against the floats' result.
    expected = session_on(model_file(of_floats(name), folder), RUNTIME)(same)
    errors = []
    for title, make in makers.items():
        run = make()
        errors.append(np.linalg.norm(run(same) - expected) / np.linalg.norm(expected))
        if not errors[-1] < 1e-3 + 1.2 * errors[0]:
            raise SystemExit(f"{name}: {title} differs by {errors[-1]:.2g}")
        line = f"{name:<18} {title:<14} {median_ms(run, repeated(same, repeats)):8.1f} ms"
        print(line + (f", and {median_ms(run, others):.1f} on new shapes" if others else ""))
        del run  # and its threads, which would go on spinning


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [*PUBLIC, *OF_IMAGES, *OF_GRAPHS]
    parser.add_argument("--models", nargs="+", default=names, choices=names)
    parser.add_argument("--repeats", type=int, default=31)
    options = parser.parse_args()
    # OpenVINO reports its use through this package, unless it cannot import it.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models:
            compare(name, Path(folder), options.repeats)


if __name__ == "__main__":
    main()
