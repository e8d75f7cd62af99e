"""Time public architectures on a GPU against ONNX Runtime's CUDA provider (onnxruntime-gpu).

Dense models have random weights and run in fp16; GNN layers run in fp32 on a random graph. Values
are bound on the GPU, each call is waited for, and every result is held against PyTorch's in fp32.
The provider's time is the least of several forms. Each has fixed sizes, timed convolutions and, but
for GNNs, a CUDA graph: plain, channels last, with attention fused by ONNX Runtime's optimiser, and
exported with the op Attention. Vicinal has its default settings. It runs through its own API and
as a provider, and then on arrays in host memory, where OpenVINO keeps them.
"""

import argparse
import copy
import logging
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from exported import export, vision_model
from onnxruntime.transformers import float16, optimizer
from runtimes import OF_GRAPHS, WIDTH
from timing import cause_of, median_ms
from torch import Tensor
from turns import Turn, add_turn_options, in_turns

import vicinal

GPU = torch.device("cuda")
PEER = "CUDAExecutionProvider"
CONVOLUTIONAL = ["resnet50", "mobilenet_v2", "efficientnet_b0", "densenet121", "convnext_tiny"]
# With what the optimiser calls each, and its heads and width.
ATTENTIVE = {
    "vit_b_16": ("vit", 12, 768),
    "swin_t": ("swin", 0, 0),
    "bert-base": ("bert", 12, 768),
    "whisper-tiny": ("bart", 6, 384),
}
NODES, EDGES = 170_000, 2_200_000
Inputs = dict[str, Tensor]
Call = Callable[[], Any]


class Encoder(torch.nn.Module):
    def __init__(self, name: str) -> None:
        import transformers

        super().__init__()
        self.network: Any = (
            transformers.BertModel(transformers.BertConfig())
            if name == "bert-base"
            else transformers.WhisperModel(transformers.WhisperConfig()).encoder
        )

    def forward(self, x: Tensor) -> Any:
        return self.network(x).last_hidden_state


def module_of(name: str) -> torch.nn.Module:
    if name in OF_GRAPHS:
        return OF_GRAPHS[name]().eval()  # type: ignore[no-any-return]
    return Encoder(name).eval() if "-" in name else vision_model(name)


def inputs_of(name: str, batch: int) -> Inputs:
    """A GNN's batch is its nodes."""
    if name in OF_GRAPHS:
        edges = torch.randint(batch, (2, batch * EDGES // NODES))
        return {"x": torch.randn(batch, WIDTH), "edge_index": edges}
    if name == "bert-base":
        return {"x": torch.randint(30_000, (batch, 128))}
    return {"x": torch.randn(batch, *((80, 3000) if name == "whisper-tiny" else (3, 224, 224)))}


def peer_files(name: str, module: torch.nn.Module, path: Path) -> dict[str, Path]:
    """The model in fp16, in each form that can be made. Its inputs and outputs stay in fp32."""
    if name in OF_GRAPHS:
        return {"plain": path}

    def fused() -> Any:
        model = optimizer.optimize_model(str(path), *ATTENTIVE[name], opt_level=0).model
        if all(opset.domain != "com.microsoft" for opset in model.opset_import):
            model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
        return model

    def with_attention_op() -> Any:
        free = ({0: torch.export.Dim("x_size")},)
        options: Any = {"input_names": ["x"], "dynamic_shapes": free, "verbose": False}
        example = tuple(inputs_of(name, 2).values())
        program: Any = torch.onnx.export(module, example, opset_version=23, **options)
        return program.model_proto

    makers: dict[str, Call] = {"plain": partial(onnx.load, path)}
    if name in ATTENTIVE:
        makers |= {"fused": fused, "Attention": with_attention_op}
    files = {}
    for form, make in makers.items():
        try:
            model = float16.convert_float_to_float16(make(), keep_io_types=True)
            optimizer.OnnxModel(model).topological_sort()
            onnx.save(model, file := path.with_name(f"{name}-{form}.onnx"))
            files[form] = file
        except Exception as failure:
            print(f"{name:<22} {form:<22} {cause_of(failure)}", flush=True)
    return files | ({"NHWC": files["plain"]} if name in CONVOLUTIONAL else {})


def session_of(path: Path, inputs: Inputs, provider: str, **settings: object) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.add_free_dimension_override_by_name("x_size", len(inputs["x"]))
    chosen = [(provider, {key: str(value) for key, value in settings.items()})]
    return onnxruntime.InferenceSession(path, options, chosen, enable_fallback=False)


def request_of(path: Path, inputs: Inputs, **options: Any) -> Any:
    import openvino

    model = openvino.Core().read_model(path)
    model.reshape({name: list(x.shape) for name, x in inputs.items()})
    return vicinal.openvino.compile_model(model, device=GPU.type, **options).create_infer_request()


def bound(session: Any, inputs: Inputs, like: Tensor) -> Call:
    output = torch.zeros_like(like, memory_format=torch.contiguous_format)
    binding = session.io_binding()
    for name, x in inputs.items():
        kind = np.float32 if x.is_floating_point() else np.int64
        binding.bind_input(name, GPU.type, 0, kind, x.shape, x.data_ptr())
    name = session.get_outputs()[0].name
    binding.bind_output(name, GPU.type, 0, np.float32, output.shape, output.data_ptr())
    return lambda: session.run_with_iobinding(binding) or output


@dataclass
class Case:
    title: str
    expected: Tensor
    tolerance: float
    peers: dict[str, Call]
    ours: dict[str, Call]

    def time(self, form: str, call: Call) -> float | None:
        try:
            for _ in range(3):  # a CUDA graph is captured in the second
                found = torch.as_tensor(call(), device=GPU)
            error = float((found - self.expected).norm() / self.expected.norm())
            if not error < self.tolerance:
                raise ValueError(f"it differs by {error:.2g}")
            time = median_ms(call, GPU)
        except Exception as failure:
            print(f"{self.title:<22} {form:<22} {cause_of(failure)}", flush=True)
            return None
        print(f"{self.title:<22} {form:<22} {time:9.3f} ms, error {error:.1e}", flush=True)
        return time

    def race(self) -> float:
        """Our speed as a provider, over the peer's best."""
        theirs = [self.time(f"CUDA provider, {form}", call) for form, call in self.peers.items()]
        ours = {form: self.time(form, call) for form, call in self.ours.items()}
        return min(filter(None, theirs), default=np.nan) / (ours["as a provider"] or np.nan)


def case_of(
    name: str, batch: int, module: torch.nn.Module, path: Path, files: dict[str, Path]
) -> Case:
    is_dense = name not in OF_GRAPHS
    on_host = {key: x.numpy() for key, x in inputs_of(name, batch).items()}
    inputs = {key: torch.tensor(x, device=GPU) for key, x in on_host.items()}
    with torch.no_grad():
        expected = copy.deepcopy(module).to(GPU)(*inputs.values())
    case = Case(f"{name}, {batch}", expected, 0.03 if is_dense else 3e-3, {}, {})
    for form, file in files.items():
        settings = {"enable_cuda_graph": int(is_dense), "prefer_nhwc": int(form == "NHWC")}
        try:
            case.peers[form] = bound(session_of(file, inputs, PEER, **settings), inputs, expected)
        except Exception as failure:
            print(f"{case.title:<22} {form:<22} {cause_of(failure)}", flush=True)

    options: Any = {"precision": "fp16" if is_dense else "fp32"}
    model = vicinal.compile_model(path, device="cuda", **options)
    session = session_of(path, inputs, vicinal.onnxruntime.register(GPU.type), **options)
    request = request_of(path, inputs, **options)
    case.ours = {
        "Vicinal": lambda: next(iter(model(inputs).values())),
        "as a provider": bound(session, inputs, expected),
        "host: Vicinal": lambda: next(iter(model(on_host).values())),
        "host: as a provider": lambda: session.run(None, on_host)[0],
        "host: in OpenVINO": lambda: request.infer(on_host, True, True)[0],
    }
    for call in case.ours.values():
        with suppress(Exception):  # planning; the race reports a failure
            call()
    return case


def trial(name: str, batches: list[int], folder: Path, turn: Turn) -> list[float]:
    # OpenVINO reports its use through this package, unless it cannot import it.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    torch.backends.cudnn.allow_tf32 = False
    module = module_of(name)
    example = inputs_of(name, 9 if name in OF_GRAPHS else 2)
    free = {key: int(key == "edge_index") for key in example}
    path = export(folder / f"{name}.onnx", module, free, *example.values())
    files = peer_files(name, module, path)
    sizes = [NODES] if name in OF_GRAPHS else batches
    cases = [case_of(name, batch, module, path, files) for batch in sizes]
    turn.wait()
    return [case.race() for case in cases]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [*CONVOLUTIONAL, *ATTENTIVE, *OF_GRAPHS]
    parser.add_argument("--models", nargs="+", default=names, choices=names)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    add_turn_options(parser)
    options = parser.parse_args()
    speedups: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        trials = [partial(trial, name, options.batches, Path(folder)) for name in options.models]
        for name, ratios in zip(options.models, in_turns(trials, options), strict=True):
            speedups.setdefault("GNNs" if name in OF_GRAPHS else "dense", []).extend(ratios)
    for kind, ratios in speedups.items():
        mean = statistics.geometric_mean(ratios)
        print(f"{kind}: {mean:.2f} times the CUDA provider, and at least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
