"""A layer's linear maps on a large graph, which leave torch for Vicinal's own product."""

import itertools

import pytest
import torch
from support.convs import CONVS, assert_each_call_adds_to, sample
from torch_geometric import nn as pyg

import vicinal.torch as ours
from vicinal.torch import _tall


@pytest.fixture
def products(monkeypatch):
    """Makes every graph large, and lists the products."""
    made, room = [], _tall.room_for_product
    monkeypatch.setattr(_tall, "LEAST_ROWS", 10)
    monkeypatch.setattr(_tall, "splits_floats", lambda device: True)
    monkeypatch.setattr(_tall, "room_for_product", lambda *its: made.append(its) or room(*its))
    return made


@pytest.mark.parametrize("turns", [*itertools.product([False, True], repeat=2)])
def test_a_product_has_torchs_first_and_second_gradients(device, turns):
    torch.manual_seed(0)
    shapes = (12, 20) if turns[0] else (20, 12), (8, 12) if turns[1] else (12, 8), (20, 8), (8,)
    given = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]

    def gradients(out):
        first = torch.autograd.grad(out.square().sum(), given, create_graph=True)
        return out, first, torch.autograd.grad(sum(it.square().mean() for it in first), given)

    left, right = (it.t() if turned else it for it, turned in zip(given, turns, strict=False))
    actual = gradients(_tall.tall_product(*given[:2], *turns, *given[2:]))
    torch.testing.assert_close(
        actual, gradients(left @ right + given[2] + given[3]), rtol=1e-3, atol=1e-2
    )


@pytest.mark.parametrize("name", ["TransformerConv", "EdgeConv", "SAGEConv", "RGCNConv", "PNAConv"])
def test_fused_layers_take_it(device, name, products):
    assert_each_call_adds_to(products, name, device)


@pytest.mark.parametrize("name", ["ResGatedGraphConv", "GENConv", "TransformerConv"])
def test_a_large_graphs_calls_are_replayed(name, products):
    make, arguments = CONVS[name]
    layer, given = ours.fuse(make()), arguments(sample())
    for _ in range(3):
        layer(*given)
    [replay] = layer._outcome.replays._known.values()
    assert replay.function is not None


def test_autocast_and_narrow_odd_widths_stay_with_torch(device, products):
    x, edges = torch.randn(30, 8, device=device), torch.randint(30, (2, 90), device=device)
    ours.SAGEConv(8, 7).to(device)(x, edges)
    with torch.autocast(device.type, torch.bfloat16):
        ours.SAGEConv(8, 8).to(device)(x, edges)
    assert not products


class Network(torch.nn.Module):
    def __init__(self, conv, rate):
        super().__init__()
        self.convs = torch.nn.ModuleList([conv(8, 16), conv(16, 128), conv(128, 3)])
        self.rate = rate

    def forward(self, x, edges, masks=None):
        """Gives what each layer reads too."""
        read = []
        for conv in self.convs[:-1]:
            x = conv(x, edges).relu()
            x = x * masks[len(read)] if masks else torch.nn.functional.dropout(x, self.rate)
            read.append((x.bfloat16() if torch.is_autocast_enabled(x.device.type) else x).detach())
        return self.convs[-1](x, edges), read


@pytest.mark.parametrize(
    ("conv", "rate", "dtype"),
    [("GCNConv", 0.25, torch.float32), ("GCNConv", 0.25, torch.bfloat16),
     ("SAGEConv", 0.25, torch.bfloat16), ("SAGEConv", 0.0, torch.float32)],
)  # fmt: skip
def test_compiled_relus_and_dropouts_run_within_the_kernels(device, products, conv, rate, dtype):
    torch.manual_seed(0)
    torch.compiler.reset()
    nodes = 9000 if device.type == "cuda" else 400
    x, edges = (
        torch.randn(nodes, 8, device=device),
        torch.randint(nodes, (2, 5 * nodes), device=device),
    )
    model, targets = Network(getattr(ours, conv), rate).to(device), []
    options = {
        "joint_custom_post_pass": lambda graph: targets.extend(str(it.target) for it in graph.nodes)
    }
    compiled = torch.compile(model, fullgraph=True, dynamic=conv == "SAGEConv", options=options)

    def run(call, *masks):
        with torch.autocast(device.type, dtype, dtype != torch.float32):
            out, read = call(x, edges, *masks)
        return read, [out, *torch.autograd.grad(out.float().square().sum(), [*model.parameters()])]

    (read, actual), (again, _) = run(compiled), run(compiled)
    assert sum("finished" in it for it in targets) == 4
    assert targets.count("vicinal.plan.default") == 1
    assert not any("relu" in it for it in targets)
    assert torch.equal(read[0], again[0]) == (rate == 0)
    undropped = model.convs[0](x, edges) > 0.05
    assert (read[0][undropped] == 0).float().mean().item() == pytest.approx(rate, abs=0.03)
    _, expected = run(model, [(it > 0) / (1 - rate) for it in read])
    for found, wanted in zip(actual, expected, strict=True):
        assert (found - wanted).norm() < (1e-4 if dtype == torch.float32 else 0.04) * wanted.norm()


@pytest.mark.parametrize(
    ("is_compiled", "widths"), [(False, (36, 68)), (True, (36, 68)), (False, (131, 129))]
)
def test_a_layer_equals_pygs_in_float64_on_a_large_gpu_graph(cuda, is_compiled, widths):
    torch.manual_seed(0)
    nodes = _tall.LEAST_ROWS + 5
    x, edges = (
        torch.randn(nodes, widths[0], device=cuda),
        torch.randint(nodes, (2, 4 * nodes), device=cuda),
    )
    theirs, layer = pyg.SAGEConv(*widths).to(cuda), ours.SAGEConv(*widths).to(cuda)
    layer.load_state_dict(theirs.state_dict())
    call = torch.compile(layer, fullgraph=True, backend="aot_eager") if is_compiled else layer
    found = []
    for module, run, rows in (layer, call, x), (theirs.double(), theirs, x.double()):
        out = run(rows.requires_grad_(), edges)
        found.append([out, *torch.autograd.grad(out.square().sum(), [rows, *module.parameters()])])
    for actual, wanted in zip(*found, strict=True):
        assert (actual - wanted).norm() < 2e-6 * wanted.norm()
