import numpy as np
import onnx
import pytest
import torch
from onnx.helper import make_node
from support.onnx_models import ANY_GRAPH, export, graph_of, save_model
from torch_geometric.nn import models

X = np.arange(6, dtype=np.float32).reshape(2, 3)
WEIGHTS = {"w": np.arange(12, dtype=np.float32).reshape(3, 4)}
EXTERNAL = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}


def product(path, **options):
    return save_model(
        path, [make_node("MatMul", "xw", ["y"])], {"x": X}, weights=WEIGHTS, **options
    )


@pytest.fixture
def x(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(X))
    return tmp_path / "x.npy"


@pytest.mark.parametrize("options", [{}, EXTERNAL], ids=["one file", "external data"])
def test_outputs_are_written_and_runs_are_timed(vicinal, tmp_path, x, options):
    run = (
        "run",
        product(tmp_path / "m.onnx", **options),
        "--input",
        f"x={x}",
        "--out",
        tmp_path / "out",
    )
    done = vicinal(*run, "--repeat", 3, "--profile", tmp_path / "page.html")
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "y.npy"), X @ WEIGHTS["w"])
    assert done["latency_ms"] > 0
    [row] = [row for row in done["profile"]["ops"] if row["name"].startswith("matmul")]
    assert (row["calls"], row["flops"]) == (4, 4 * 2 * 2 * 3 * 4)
    assert "--overwrite" in vicinal.refuses(*run)


def test_an_outputs_name_cannot_leave_the_folder(cpu, tmp_path, x):
    names = ["../up", ".._up", "/is/nan"]
    nodes = [
        make_node(op, "x", [name]) for op, name in zip(["Neg", "Abs", "IsNaN"], names, strict=True)
    ]
    cpu(
        "run",
        save_model(tmp_path / "m.onnx", nodes, {"x": X}, names),
        "--input",
        x,
        "--out",
        tmp_path / "out",
    )
    written = {path.name: np.load(path) for path in (tmp_path / "out").iterdir()}
    assert written.keys() == {".._up.npy", ".._up-2.npy", "_is_nan.npy"}
    np.testing.assert_array_equal(written[".._up.npy"], -X)
    assert written["_is_nan.npy"].dtype == bool


def test_all_that_is_lacking_is_listed_at_once(cpu, tmp_path, x):
    nodes = [
        make_node("Det", "x", "a"),
        make_node("Warp", "a", "b", domain="my.ops"),
        make_node("Relu", "b", "y", leak=1),
    ]
    path = save_model(tmp_path / "m.onnx", nodes, {"x": X})
    info = cpu("info", path)
    assert info["lacks"] == ["Det", "Relu with leak", "my.ops.Warp"]
    assert info["inputs"] == [{"name": "x", "type": "float32", "shape": [None, None]}]
    assert ", ".join(info["lacks"]) in cpu.refuses("run", path, "--input", x)


def test_a_damaged_model_is_refused_with_the_cause(cpu, tmp_path, x):
    def cause(path):
        return cpu.refuses("run", path, "--input", f"x={x}")

    def of_nodes(*nodes):
        return save_model(tmp_path / "m.onnx", nodes, {"x": X})

    whole = product(tmp_path / "m.onnx").read_bytes()
    for length in 0, 2, len(whole) // 2, len(whole) - 6, len(whole) - 1:
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        assert "cut short" in cause(tmp_path / "cut.onnx")
    assert "no ONNX model" in cause(x)
    assert "its own output" in cause(
        of_nodes(make_node("Add", "xy", "a"), make_node("Neg", "a", "y"))
    )
    assert "'z' is read but never defined" in cause(of_nodes(make_node("Add", "xz", "y")))
    assert "defined twice" in cause(
        of_nodes(make_node("Neg", "x", "y"), make_node("Abs", "x", "y"))
    )


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("location", "../weights", "outside the model's folder"),
        ("location", "{}/weights", "outside the model's folder"),
        ("location", "link", "outside the model's folder"),
        ("location", "gone", "gone"),
        ("offset", "4", "which has 48"),
        ("offset", "-4", "which has 48"),
        ("length", "44", "takes 48 bytes"),
    ],
)
def test_external_data_must_lie_in_its_file_and_folder(cpu, tmp_path, x, key, value, cause):
    (tmp_path / "inner").mkdir()
    product(tmp_path / "outer.onnx", **EXTERNAL)
    (tmp_path / "inner" / "link").symlink_to(tmp_path / "weights")
    path = product(tmp_path / "inner" / "m.onnx", **EXTERNAL)
    model = onnx.load(path, load_external_data=False)
    [entry] = [each for each in model.graph.initializer[0].external_data if each.key == key]
    entry.value = value.format(tmp_path)
    path.write_bytes(model.SerializeToString())
    assert cause in cpu.refuses("run", path, "--input", x)


def test_two_million_edges_take_memory_of_the_order_of_their_input(vicinal, tmp_path):
    torch.manual_seed(0)
    module = models.GraphSAGE(64, 64, 1)
    path = export(tmp_path / "sage.onnx", module, graph_of(30, 90, 64), ANY_GRAPH)
    inputs = graph_of(100_000, 2_000_000, 64)
    words = []
    for name, array in inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
        words += ["--input", f"{name}={tmp_path / name}.npy"]
    report = vicinal("run", path, *words, "--out", tmp_path / "out")
    assert report["peak_bytes"] < 4 * sum(array.nbytes for array in inputs.values())
    with torch.no_grad():
        expected = module(*map(torch.from_numpy, inputs.values()))
    np.testing.assert_allclose(np.load(report["outputs"][0]["file"]), expected, atol=1e-5)


def test_throughput_mode_runs_several_requests_in_a_narrow_precision(vicinal, tmp_path, x):
    run = "run", product(tmp_path / "m.onnx"), "--input", x, "--repeat", 9
    done = vicinal(*run, "--streams", 3, "--precision", "fp16", "--tune", "--out", tmp_path / "out")
    np.testing.assert_array_equal(
        np.load(tmp_path / "out" / "y.npy"), X @ WEIGHTS["w"], strict=True
    )
    assert (done["streams"], done["weight_bytes"]) == (3, WEIGHTS["w"].nbytes / 2)
    assert "latency, throughput" in vicinal.refuses(*run, "--mode", "fast")
