"""A stock session of ONNX Runtime gives the same outputs with our provider as without."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from support.onnx_cases import node_cases, tolerance
from support.onnx_models import ANY_GRAPH, export, graph_of, in_onnxruntime, normal, save_model
from torch_geometric.nn import GCNConv

import vicinal


@pytest.fixture(scope="module")
def on_cpu():
    try:
        return vicinal.onnxruntime.register("cpu")
    except vicinal.VicinalError as error:
        pytest.skip(str(error))


@pytest.fixture
def name(on_cpu, device):
    return vicinal.onnxruntime.register(device.type)


def session_of(model, name, profile=None, **options):
    settings = onnxruntime.SessionOptions()
    if profile:
        settings.enable_profiling, settings.profile_file_prefix = True, str(profile)
    options = {key: str(value) for key, value in options.items()}
    return onnxruntime.InferenceSession(model, settings, [(name, options)], enable_fallback=False)


def nodes_run(session):
    """How many ran on each provider."""
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if "provider" in event["args"]]
    return Counter(node["provider"] for node in nodes if "Memcpy" not in node["op_name"])


def assert_same(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_a_gnn_is_one_node_on_any_graph_from_any_thread(name, tmp_path):
    path = export(tmp_path / "gcn.onnx", GCNConv(8, 4), graph_of(30, 100), ANY_GRAPH)
    session = session_of(path, name, tmp_path / "profile", streams=2)
    graphs = [graph_of(nodes, 3 * nodes) for nodes in (30, 7, 200, 30, 1, 64)]
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda inputs: session.run(None, inputs), graphs))
    for inputs, found in zip(graphs, results, strict=True):
        assert_same(found, in_onnxruntime(path, inputs))
    assert nodes_run(session) == {name: len(graphs)}


def test_large_arrays_of_several_threads_stay_apart(name, device, tmp_path):
    layer = torch.nn.Linear(64, 48)
    path = export(tmp_path / "m.onnx", layer, {"x": normal(4, 64)}, {"x": {0: "n"}})
    session = session_of(path, name, streams=2)
    model = vicinal.compile_model(path, device=device.type, streams=2)
    calls = [{"x": normal(50_001, 64) + number} for number in range(6)]
    for run in partial(session.run, None), lambda inputs: list(model(inputs).values()):
        with ThreadPoolExecutor(3) as threads:
            for inputs, found in zip(calls, threads.map(run, calls), strict=True):
                assert_same(found, in_onnxruntime(path, inputs))


def test_an_op_that_we_lack_stays_with_the_runtime_and_is_reported(name, tmp_path, capfd):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"]),
        helper.make_node("Det", ["a"], ["b"]),
        helper.make_node("Abs", ["b"], ["c"]),
        # As one node with the product, this would wait for its own output.
        helper.make_node("Mul", ["a", "c"], ["y"]),
    ]
    inputs = {"x": normal(3, 3)}
    path = save_model(tmp_path / "m.onnx", nodes, inputs, ("y", "a"), {"w": normal(3, 3)})
    session = session_of(path, name, tmp_path / "profile")
    assert_same(session.run(None, inputs), in_onnxruntime(path, inputs))
    assert nodes_run(session) == {name: 2, "CPUExecutionProvider": 1}
    assert capfd.readouterr().err.count("Vicinal leaves to ONNX Runtime: Det") == 1


@pytest.mark.parametrize("last", ["Neg", "Det"])
def test_an_if_is_ours_whole_unless_a_branch_has_what_we_lack(name, tmp_path, last):
    def choice(output, test, *branches):
        def graph(nodes):
            result = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
            return helper.make_graph(nodes, "branch", [], [result])

        yes, no = map(graph, branches)
        return helper.make_node("If", test, output, then_branch=yes, else_branch=no)

    node = helper.make_node
    constant = node("Constant", [], "k", value_floats=[2.0, 3.0])
    inner = choice("i", "d", [node("MatMul", "aw", "p")], [constant])
    nodes = [
        node("Abs", "x", "a"),
        choice("b", "c", [inner, node("Exp", "i", "e")], [node(last, "a", "n")]),
        node("Add", "ab", "y"),
    ]
    inputs = {"x": normal(2, 2), "c": np.array(True), "d": np.array(True)}
    path = save_model(tmp_path / "m.onnx", nodes, inputs, weights={"w": normal(2, 2)})
    session = session_of(path, name, tmp_path / "profile")
    for c, d in (True, True), (True, False), (False, True):
        inputs |= {"c": np.array(c), "d": np.array(d)}
        assert_same(session.run(None, inputs), in_onnxruntime(path, inputs))
    run = nodes_run(session)
    assert run == ({name: 3} if last == "Neg" else {name: 8, "CPUExecutionProvider": 4})


def test_the_body_of_a_loop_is_ours(name, tmp_path):
    def port(label, kind, shape):
        return helper.make_tensor_value_info(label, kind, shape)

    body = helper.make_graph(
        [
            helper.make_node("MatMul", ["h", "w"], ["p"]),
            helper.make_node("Add", ["p", "x"], ["q"]),
            helper.make_node("Tanh", ["q"], ["next"]),
            helper.make_node("Identity", ["go"], ["on"]),
        ],
        "body",
        [
            port("i", TensorProto.INT64, []),
            port("go", TensorProto.BOOL, []),
            port("h", TensorProto.FLOAT, [None, 4]),
        ],
        [port("on", TensorProto.BOOL, []), port("next", TensorProto.FLOAT, [None, 4])],
    )
    loop = helper.make_node("Loop", ["turns", "true", "x"], ["y"], body=body)
    inputs = {"x": normal(5, 4), "turns": np.array(3)}
    weights = {"w": normal(4, 4), "true": True}
    path = save_model(tmp_path / "m.onnx", [loop], inputs, weights=weights)
    session = session_of(path, name, tmp_path / "profile")
    assert_same(session.run(None, inputs), in_onnxruntime(path, inputs))
    assert nodes_run(session)[name] == 3


def test_bound_outputs_are_written_in_place_and_empty_ones_pass(name, tmp_path):
    path = export(tmp_path / "m.onnx", torch.nn.Linear(6, 2), {"x": normal(4, 6)}, {"x": {0: "n"}})
    session = session_of(path, name)
    x, y = normal(4, 6), np.zeros((4, 2), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_same([y], in_onnxruntime(path, {"x": x}))
    assert session.run(None, {"x": x[:0]})[0].shape == (0, 2)


def test_values_bound_on_the_gpu_stay_there(on_cpu, cuda, tmp_path):
    path = export(tmp_path / "m.onnx", torch.nn.Linear(6, 2), {"x": normal(4, 6)}, {"x": {0: "n"}})
    session = session_of(path, vicinal.onnxruntime.register("cuda"), device_id=0)
    (output,) = session.get_outputs()
    x, y = torch.randn(4, 6, device=cuda), torch.zeros(4, 2, device=cuda)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data_ptr())
    binding.bind_output(output.name, "cuda", 0, np.float32, y.shape, y.data_ptr())
    for _ in range(2):
        wanted = in_onnxruntime(path, {"x": x.normal_().cpu().numpy()})
        session.run_with_iobinding(binding)
        assert_same([y.cpu().numpy()], wanted)

    binding.bind_output(output.name, "cuda")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == "cuda"
    assert_same(binding.copy_outputs_to_cpu(), wanted)


def test_what_we_lack_may_run_in_the_cuda_provider(on_cpu, cuda, tmp_path):
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("this ONNX Runtime has no provider for a GPU")
    nodes = [
        helper.make_node("MatMul", "xw", "a"),
        helper.make_node("QuickGelu", "a", "b", domain="com.microsoft"),
        helper.make_node("MatMul", "bw", "y"),
    ]
    inputs = [{"x": normal(20_000, 64)} for _ in range(8)]
    path = save_model(tmp_path / "m.onnx", nodes, inputs[0], weights={"w": normal(64, 64) / 8})
    model = onnx.load(path)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling, settings.profile_file_prefix = True, str(tmp_path / "profile")
    providers = [vicinal.onnxruntime.register("cuda"), "CUDAExecutionProvider"]
    session = onnxruntime.InferenceSession(path, settings, providers, enable_fallback=False)
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda given: session.run(None, given), inputs))
    for given, found in zip(inputs, results, strict=True):
        assert_same(found, in_onnxruntime(path, given))
    assert nodes_run(session) == {providers[0]: 16, providers[1]: 8}


def test_a_gpu_that_is_missing_is_an_error(on_cpu):
    if vicinal.gpu_available():
        pytest.skip("there is a GPU")
    with pytest.raises(vicinal.VicinalError, match="cuda"):
        vicinal.onnxruntime.register("cuda")
    assert vicinal.onnxruntime.register() in {it.ep_name for it in onnxruntime.get_ep_devices()}


def test_a_bad_index_is_an_error_and_the_session_goes_on(name, tmp_path):
    inputs = {"x": normal(3, 2), "i": np.array([2, 0])}
    path = save_model(tmp_path / "m.onnx", [helper.make_node("Gather", ["x", "i"], ["y"])], inputs)
    session = session_of(path, name)
    with pytest.raises(Exception, match="Gather 'y'"):
        session.run(None, inputs | {"i": np.array([3, 0])})
    assert_same(session.run(None, inputs), [inputs["x"][[2, 0]]])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precision": "int3"}, "int3"),
        ({"stream": 2}, "no option 'stream'"),
        ({"streams": "x"}, "whole"),
    ],
)
def test_a_bad_option_is_named(on_cpu, tmp_path, options, cause):
    path = save_model(
        tmp_path / "m.onnx", [helper.make_node("Abs", ["x"], ["y"])], {"x": normal(2)}
    )
    with pytest.raises(Exception, match=cause):
        session_of(path, on_cpu, **options)


def test_a_runtime_without_plugins_is_refused_with_both_versions(on_cpu, monkeypatch):
    monkeypatch.delattr(onnxruntime, "register_execution_provider_library")
    monkeypatch.setattr(onnxruntime, "__version__", "1.20.1")
    with pytest.raises(vicinal.VicinalError, match=r"Runtime 1\.20\.1, .* needs 1\.24"):
        vicinal.onnxruntime.register()


def test_onnxs_own_tests_pass_wherever_the_runtime_alone_passes_them(on_cpu, capfd):
    def fault_in(case, provider, **options):
        try:
            session = session_of(case.model.SerializeToString(), provider, **options)
            graph = case.model.graph
            for inputs, outputs in case.data_sets:
                given = {
                    port.name: np.asarray(x) for port, x in zip(graph.input, inputs, strict=True)
                }
                found = session.run(None, given)
                for port, ours, wanted in zip(graph.output, found, outputs, strict=True):
                    np.testing.assert_allclose(ours, wanted, **tolerance(case, port))
        except Exception as error:
            return " ".join(str(error).split())[-300:]
        return None

    theirs = [case for case in node_cases() if fault_in(case, "CPUExecutionProvider") is None]
    faults = {case.name: fault_in(case, on_cpu) for case in theirs}
    capfd.readouterr()  # the runtime's log of them all
    assert len(theirs) > 1000
    assert not any(faults.values()), "\n".join(f"{key}: {it}" for key, it in faults.items() if it)
