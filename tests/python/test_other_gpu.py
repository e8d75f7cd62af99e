"""Arrays on a GPU that is not the current one."""

import numpy as np
import pytest
import torch
from onnx.helper import make_node
from support.layers import EXAMPLES, assert_same, pair, plain_sum, random_edges
from support.onnx_models import normal, save_model
from support.pyg import assert_close

import vicinal
from vicinal._arrays import capsule_of


@pytest.fixture(params=["stand-in", "second-gpu"])
def other(request, cuda, monkeypatch):
    """The stand-in is the only GPU, while torch's __dlpack__ is told that another is current."""
    if request.param == "second-gpu":
        if torch.cuda.device_count() < 2:
            pytest.skip("there is only one GPU")
        return torch.device("cuda", 1)
    export = torch.Tensor.__dlpack__

    def from_elsewhere(tensor, **options):
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "current_device", lambda: 1)
            return export(tensor, **options)

    monkeypatch.setattr(torch.Tensor, "__dlpack__", from_elsewhere)
    with pytest.raises(BufferError, match="different CUDA device"):
        torch.ones(1, device=cuda).__dlpack__()
    return cuda


def test_a_capsule_is_made_without_the_method_that_refuses_another_gpu(monkeypatch):
    x = torch.randn(3, requires_grad=True)
    monkeypatch.delattr(torch.Tensor, "__dlpack__")
    assert torch.from_dlpack(capsule_of(x)).data_ptr() == x.data_ptr()


def test_train_and_predict_read_them_in_place(other):
    torch.manual_seed(0)
    given = random_edges(20_000, 20_000, 9000), torch.randn(20_000, 256), torch.arange(20_000) % 3
    edges, x, labels = (part.to(other) for part in given)
    model = vicinal.train(edges, x, labels, epochs=2)
    copied = vicinal.train(*given, epochs=2, device=other)
    assert copied.peak_bytes - model.peak_bytes >= x.nbytes
    out = vicinal.predict(edges, model, x)
    assert out.device == other
    assert_close(out.cpu(), vicinal.predict(given[0], copied, given[1]), 1e-4)
    assert torch.cuda.current_device() == 0


def test_aggregate_and_the_layers_work_where_they_lie(other):
    edges, x = random_edges(50, 50, 400), torch.randn(50, 6, requires_grad=True)
    out = vicinal.aggregate(edges.to(other), x.to(other))
    assert out.device == other
    assert_close(out.cpu(), plain_sum(edges, x))
    for name in "gcn", "gat":
        assert_same(*pair(EXAMPLES[name], other), (x, edges), other, 1e-4)
    assert torch.cuda.current_device() == 0


def test_an_exported_model_reads_and_answers_there(other, tmp_path):
    path = save_model(tmp_path / "m.onnx", [make_node("Relu", "x", "y")], {"x": normal(1, 1)})
    model, x = vicinal.compile_model(path, gpu=other.index), torch.randn(9, 4, device=other)
    for outputs in model(x), model.submit(x).result(60):
        assert torch.equal(outputs["y"], x.relu())
    assert torch.cuda.current_device() == 0


def test_cupys_arrays_on_a_second_gpu(cuda):
    cupy = pytest.importorskip("cupy")
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    edges, host = random_edges(50, 50, 400).numpy(), normal(6, 50).T
    with cupy.cuda.Device(1):
        x = cupy.asarray(host.T).T
    model = vicinal.train(edges, x, np.arange(50) % 3, epochs=2)
    for call in vicinal.aggregate, lambda graph, rows: vicinal.predict(graph, model, rows):
        out = call(edges, x)
        assert out.device.id == 1
        np.testing.assert_allclose(out.get(), call(edges, host), atol=1e-4)
