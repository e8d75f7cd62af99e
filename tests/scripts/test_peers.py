"""The peers of the benchmarks do the work that Vicinal is timed on."""

from dataclasses import replace

import pytest
import torch
from peers import FORMS, MODELS, Data, Stack
from pyg import Case, Timing, best_of, epoch_of
from pyg_network import load

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
AS_TRAINED = {
    "gcn-2x16": ("--model", "gcn"),
    "gcn-3x256": ("--model", "gcn", "--layers", 3, "--hidden", 256),
    "sage-3x256": ("--model", "sage", "--layers", 3, "--hidden", 256),
    "gat-2x8x8": ("--model", "gat"),
    "mgg-gin": ("--model", "gin", "--layers", 5, "--hidden", 64, "--epsilon", 0.5),
}


@pytest.fixture(scope="module")
def folder(cpu, tmp_path_factory):
    path = tmp_path_factory.mktemp("peers") / "graph"
    cpu("generate", "arxiv", path, "--scale", 0.001)
    return path


@pytest.mark.parametrize("name", MODELS)
def test_every_form_has_the_loss_and_gradients_of_vicinals_model(cpu, folder, tmp_path, name):
    cpu("train", folder, *AS_TRAINED[name], "--epochs", 1, "--out", tmp_path)
    network, model = load(tmp_path / "model.safetensors"), MODELS[name]
    data = Data.load(folder, torch.device("cpu"))
    expected = torch.nn.functional.cross_entropy(network(data.features, data.edges), data.labels)
    gradients = torch.autograd.grad(expected, list(network.parameters()))
    prepared = data.prepared(model.kind)
    for form in (form for form, kinds in FORMS.items() if model.kind in kinds):
        stack = Stack(model, data, 0, form)
        stack.load_state_dict(network.state_dict())
        loss = stack.loss(data.features, data.labels, *prepared.graph(form))
        found = loss, *torch.autograd.grad(loss, list(stack.parameters()))
        for ours, theirs in zip(found, (expected, *gradients), strict=True):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3 * theirs.abs().max().item())


def test_a_peers_epoch_learns_and_drops_values(folder):
    data = Data.load(folder, torch.device("cpu")).prepared("gcn")

    def losses(dropout):
        torch.manual_seed(0)
        epoch = epoch_of(data, "gcn-2x16", "csr-int32", dropout, turn=None)
        return [epoch().item() for _ in range(20)]

    dropped, whole = losses(0.5), losses(0)
    assert whole[-1] < dropped[-1] < dropped[0]


def test_a_peers_time_is_its_least_in_that_precision_or_float32():
    wide = Case("arxiv", "gcn-2x16", "fp32")
    narrow = replace(wide, precision="bf16")
    timings = {
        wide: [Timing("csr", 3, None), Timing("compiled", 2, None), Timing("by-hand", 1, None)],
        narrow: [Timing("csr", 1.5, None), Timing("compiled", 4, None)],
    }
    assert best_of(timings, wide, {"csr", "compiled"}).epoch_ms == 2
    assert best_of(timings, narrow, {"csr", "compiled"}).epoch_ms == 1.5
    assert best_of(timings, narrow, {"compiled"}).epoch_ms == 2
