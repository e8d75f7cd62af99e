"""Vicinal inside OpenVINO, as an extension op that holds all the layers that it has."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from vicinal import _native
from vicinal._arrays import existing_path
from vicinal.errors import VicinalError

_TYPES = {"boolean", "bf16", "f16", "f32", "f64"} | {
    f"{s}{n}" for s in "iu" for n in (8, 16, 32, 64)
}
_ENDS = {"Parameter", "Result"}
# These stay with the runtime, so that each request has a state of its own.
_STATE = {"Assign", "ReadValue"}


def extension() -> Path:
    """The library for `Core.add_extension`, and for benchmark_app's `-extensions`.

    Raises:
        VicinalError: The package was built without it, or for another release of OpenVINO.
    """
    import openvino as ov

    release = ov.get_version().split("-")[0]
    built = sorted((Path(__file__).parent / "lib" / "vicinal").glob("openvino-*.so"))
    if not built:
        raise VicinalError("this Vicinal was built without OpenVINO; install it, and build again")
    served = {path.stem.removeprefix("openvino-"): path for path in built}
    if release not in served:
        raise VicinalError(
            f"this is OpenVINO {release}, and Vicinal was built for {max(served)}; "
            "install that, or build Vicinal again"
        )
    return served[release]


def wrap_model(
    model: Any,
    *,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    gpu: int = 0,
    precision: Literal["fp32", "tf32", "bf16", "fp16"] = "fp32",
    mode: Literal["latency", "throughput"] = "latency",
    streams: int | None = None,
    tune: bool = False,
) -> Any:
    """A copy of an `ov.Model`, or of the one at a path, in which Vicinal does the computing.

    A warning lists the ops that stay with OpenVINO. The options are `vicinal.compile_model`'s.
    """
    import openvino as ov

    factory = ov.utils.node_factory.NodeFactory()
    factory.add_extension(extension())
    is_path = isinstance(model, str | os.PathLike)
    model = ov.Core().read_model(existing_path(model)) if is_path else model.clone()
    lacks = _lacks_in(model)
    if lacks:
        listed = ", ".join(sorted(set().union(*lacks.values())))
        warnings.warn(f"Vicinal leaves to OpenVINO: {listed}", stacklevel=2)
    settings = {"device": device, "gpu": gpu, "precision": precision, "mode": mode}
    settings |= {"streams": streams or 0, "tune": tune}
    groups, constants = _groups_in(model, lacks)
    for group in groups:
        _replace(group, constants, factory, settings)
    return model


def compile_model(model: Any, config: Mapping[str, Any] | None = None, **options: Any) -> Any:
    """OpenVINO's own `CompiledModel` of `wrap_model(model, **options)`. `config` is OpenVINO's."""
    import openvino as ov

    wrapped = wrap_model(model, **options)
    defaults = {
        # Or it would round what passes to and from Vicinal to 16 bits.
        "INFERENCE_PRECISION_HINT": "f32",
        # Vicinal's threads would inherit the one core.
        "ENABLE_CPU_PINNING": False,
    }
    if streams := options.get("streams") or (4 if options.get("mode") == "throughput" else 0):
        defaults["NUM_STREAMS"] = str(streams)
    return ov.Core().compile_model(wrapped, "CPU", defaults | dict(config or {}))


@contextmanager
def _saved(model: Any) -> Iterator[Path]:
    import openvino as ov

    with tempfile.TemporaryDirectory() as folder:
        ov.serialize(model, path := Path(folder) / "model.xml", path.with_suffix(".bin"))
        yield path


def _lacks_in(model: Any) -> dict[str, set[str]]:
    """By each node's own name, which unlike its friendly one is unique."""
    twin = model.clone()
    nodes = model.get_ordered_ops()
    for node, copy in zip(nodes, twin.get_ordered_ops(), strict=True):
        copy.friendly_name = node.name
    with _saved(twin) as path:
        lacks = _native.lacks_by_layer(path)
    for node in nodes:
        types = {port.get_element_type().get_type_name() for port in node.inputs() + node.outputs()}
        for name in types - _TYPES:
            lacks.setdefault(node.name, set()).add(f"the type {name}")
    return lacks


def _groups_in(model: Any, lacks: Mapping[str, set[str]]) -> tuple[list[list[Any]], set[str]]:
    """Vicinal's nodes, and the names of the constant ones, which go with any group that reads them.

    A node's group is the most times that a path to it has left Vicinal's nodes.
    """
    groups: dict[int, list[Any]] = {}
    levels: dict[str, int] = {}
    ours: set[str] = set()
    constants: set[str] = set()
    for node in model.get_ordered_ops():
        sources = [value.get_node().name for value in node.input_values()]
        is_ours = node.name not in lacks and node.get_type_name() not in _ENDS | _STATE
        steps = (levels[name] + (name in ours and not is_ours) for name in sources)
        levels[node.name] = max(steps, default=0)
        if is_ours and constants.issuperset(sources):
            constants.add(node.name)
        elif is_ours:
            ours.add(node.name)
            groups.setdefault(levels[node.name], []).append(node)
    return [groups[level] for level in sorted(groups)], constants


def _replace(group: list[Any], constants: set[str], factory: Any, settings: dict[str, Any]) -> None:
    """Cut the nodes out as a model of their own, and put one op in their place."""
    import openvino as ov

    inside = {node.name for node in group}
    parameters: dict[Any, Any] = {}
    for port in (port for node in group for port in node.inputs()):
        source = port.get_source_output()
        if source.get_node().name in inside or source.get_node().name in constants:
            continue
        if source not in parameters:
            form = source.get_partial_shape(), source.get_element_type()
            parameters[source] = ov.opset1.parameter(*form)
        port.replace_source_output(parameters[source].output(0))
    readers = {
        value: ports
        for node in group
        for value in node.outputs()
        if (ports := [p for p in value.get_target_inputs() if p.get_node().name not in inside])
    }
    results = [ov.opset1.result(value) for value in readers]
    with _saved(ov.Model(results, list(parameters.values()))) as path:
        files = [path.read_bytes(), path.with_suffix(".bin").read_bytes() + b"\0"]
    held = [ov.op.Constant(np.frombuffer(data, np.uint8)).output(0) for data in files]
    forms = (f"{v.get_element_type().get_type_name()}{v.get_partial_shape()}" for v in readers)
    op = factory.create(
        "VicinalSubgraph", [*held, *parameters], settings | {"outputs": ";".join(forms)}
    )
    for (old, ports), new in zip(readers.items(), op.outputs(), strict=True):
        new.get_tensor().set_names(old.get_names())
        for port in ports:
            port.replace_source_output(new)
