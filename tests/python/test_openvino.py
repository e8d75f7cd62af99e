"""OpenVINO's own API, with Vicinal doing the computing."""

import subprocess
import sys

import numpy as np
import pytest
from support.ir_models import CORE, ov, parameters_like, request_for
from support.onnx_models import ANY_GRAPH, export, graph_of, normal
from torch_geometric.nn import GCN

import vicinal

OPS = ov.opset13


def types_in(model):
    ends = "Parameter", "Constant", "Result"
    return sorted(op.get_type_name() for op in model.get_ops() if op.get_type_name() not in ends)


def assert_same(found, expected):
    # OpenVINO adds the names of the layers that it drops.
    assert all(a.get_names() <= b.get_names() for a, b in zip(found, expected, strict=True))
    for ours, theirs in zip(found.values(), expected.values(), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def gnn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gnn")
    source = export(folder / "gnn.onnx", GCN(8, 16, 2, 4), graph_of(20, 60), ANY_GRAPH)
    ov.save_model(CORE.read_model(source), path := folder / "gnn.xml")
    return path


def test_a_gnn_is_one_op_on_any_graph_in_a_queue_of_requests(gnn, device):
    assert types_in(vicinal.openvino.wrap_model(gnn, device="cpu")) == ["VicinalSubgraph"]
    compiled = vicinal.openvino.compile_model(gnn, device=device.type, mode="throughput")
    assert isinstance(compiled, ov.CompiledModel)
    graphs = [graph_of(10 + 7 * i, 25 * i + 5) for i in range(8)]
    assert compiled.output().get_names() == CORE.read_model(gnn).output().get_names()
    found = {}
    queue = ov.AsyncInferQueue(compiled, 3)
    queue.set_callback(lambda request, i: found.update({i: request.results}))
    for i, graph in enumerate(graphs):
        queue.start_async(graph, i)
    queue.wait_all()
    reference = request_for(gnn)
    for i, graph in enumerate(graphs):
        assert_same(found[i], reference.infer(graph))


def test_a_bad_index_is_an_error_and_the_request_goes_on(gnn, device):
    request = vicinal.openvino.compile_model(gnn, device=device.type).create_infer_request()
    graph = graph_of(10, 30)
    with pytest.raises(RuntimeError, match="an index lies outside"):
        request.infer(graph | {"edge_index": graph["edge_index"] + 5})
    assert_same(request.infer(graph), request_for(gnn).infer(graph))


def test_an_op_that_we_lack_stays_with_the_runtime_and_is_reported(device):
    [x] = parameters_like([given := normal(5, 5)])
    weights = OPS.convert(OPS.constant(normal(5, 5).astype(np.float16)), "f32")
    before = OPS.add(OPS.matmul(x, weights, False, False), OPS.constant(9 * np.eye(5, dtype="f")))
    after = OPS.matmul(OPS.add(ov.opset14.inverse(before), before), weights, False, False)
    for node in before, after:
        node.friendly_name = "same"
    model = ov.Model([after, before], [x])
    kinds = types_in(model)
    with pytest.warns(UserWarning, match="leaves to OpenVINO: Inverse$"):
        wrapped = vicinal.openvino.wrap_model(model, device="cpu")
    assert types_in(wrapped) == ["Inverse", "VicinalSubgraph", "VicinalSubgraph"]
    assert types_in(model) == kinds
    with pytest.warns(UserWarning, match="Inverse"):
        compiled = vicinal.openvino.compile_model(model, device=device.type)
    assert_same(compiled(given), request_for(model).infer(given))


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64, np.float16, np.float64])
def test_types_that_the_runtime_narrows_and_sizes_that_the_data_decide(device, dtype):
    x = OPS.parameter([-1], dtype)
    model = ov.Model([OPS.concat([x, x], 0), OPS.non_zero(x), OPS.equal(x, x), x], [x])
    compiled = vicinal.openvino.compile_model(model, device=device.type)
    for values in [1, 0, 3], [0, 0], [], [2] * 9:
        given = np.array(values, dtype)
        assert_same(compiled(given), request_for(model).infer(given))


def test_preprocessing_is_ours_too(device):
    [x] = parameters_like([normal(1, 3, 8, 8)])
    filters = OPS.constant(normal(4, 3, 3, 3))
    steps = ov.preprocess.PrePostProcessor(
        ov.Model(OPS.convolution(x, filters, [1, 1], [0, 0], [0, 0], [1, 1]), [x])
    )
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).mean(128).scale(255)
    model = steps.build()
    image = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 3), np.uint8)
    assert types_in(vicinal.openvino.wrap_model(model, device="cpu")) == ["VicinalSubgraph"]
    compiled = vicinal.openvino.compile_model(model, device=device.type)
    assert_same(compiled(image), request_for(model).infer(image))


def test_each_request_has_its_own_state(device):
    [x] = parameters_like([ones := np.ones(3, np.float32)])
    total = OPS.add(ov.opset6.read_value(OPS.constant(0 * ones), "total"), x)
    model = ov.Model([OPS.result(total)], [ov.opset6.assign(total, "total")], [x])
    compiled = vicinal.openvino.compile_model(model, device=device.type)
    first, second = compiled.create_infer_request(), compiled.create_infer_request()
    assert [request.infer(ones)[0][0] for request in (first, first, second, first)] == [1, 2, 1, 3]
    first.reset_state()
    assert first.infer(ones)[0][0] == 1


def test_benchmark_app_runs_a_saved_model(gnn, tmp_path):
    model = CORE.read_model(gnn)
    model.reshape({"x": [300, 8], "edge_index": [2, 900]})
    ov.save_model(vicinal.openvino.wrap_model(model, device="cpu"), path := tmp_path / "ours.xml")
    program = "import sys; sys.modules['openvino_telemetry'] = None\n"
    program += "from openvino.tools.benchmark.main import main; main()"
    options = "-m", path, "-extensions", vicinal.openvino.extension(), "-niter", "4"
    done = subprocess.run([sys.executable, "-c", program, *options], capture_output=True, text=True)
    assert "Throughput:" in done.stdout, done.stdout + done.stderr


def test_a_bad_option_or_another_release_is_named(gnn, monkeypatch):
    with pytest.raises(RuntimeError, match=r"precision.*fp8"):
        vicinal.openvino.compile_model(gnn, precision="fp8")
    own = ov.get_version().split("-")[0]
    monkeypatch.setattr(ov, "get_version", lambda: "2024.1.0-15008")
    with pytest.raises(vicinal.VicinalError, match=f"OpenVINO 2024.1.0, .* built for {own}"):
        vicinal.openvino.compile_model(gnn)
