"""Layers that users write. Whatever a message does, the fused layer gives what it gave."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support.convs import WIDTH, Doubled, assert_fuses, assert_results, network, results, sample
from torch_geometric import nn as pyg
from torch_geometric.utils import degree, scatter, softmax

import vicinal.torch as ours

HEADS = 4


class Own(pyg.MessagePassing):
    def __init__(self, body, aggr="sum"):
        super().__init__(aggr, node_dim=0)
        self.body = body
        self.lin, self.net = torch.nn.Linear(WIDTH, WIDTH), network(2 * WIDTH + 5, 24, WIDTH)
        self.vector = torch.nn.Parameter(torch.randn(WIDTH))
        self.number = torch.nn.Parameter(torch.tensor(0.7))
        self.table = torch.nn.Embedding(3, WIDTH)
        self.norm = torch.nn.BatchNorm1d(WIDTH)

    def forward(self, x, edge_index, attr, weight, kind):
        return self.propagate(edge_index, x=x, attr=attr, weight=weight, kind=kind)

    def message(self, x_i, x_j, attr, weight, kind, index, edge_index_j, size_i):
        return self.body(self, Edges(x_i, x_j, attr, weight, kind, index, edge_index_j, size_i))


class Edges:
    def __init__(self, *values):
        self.i, self.j, self.attr, self.weight, self.kind, self.index, self.sources, self.nodes = (
            values
        )

    def softmax(self, logits):
        return softmax(logits, self.index, num_nodes=self.nodes)


def arguments(**sizes):
    graph = sample(**sizes)
    return graph.x, graph.edges, graph.attr, graph.weight, graph.edge_type


def heads(rows):
    return rows.view(rows.size(0), HEADS, -1)


def in_place(s, e):
    out = e.j * e.i
    out += s.vector
    out.mul_(2).clamp_(min=-1)
    return F.leaky_relu(out, 0.1, inplace=True)


def without_gradient(s, e):
    with torch.no_grad():
        gate = (e.i * e.j).sigmoid()
    return gate * e.j + (e.i - e.j).detach().tanh()


def own_softmax(s, e):
    powers = (e.i * e.j).mean(1, keepdim=True).exp()
    totals = torch.zeros(e.nodes, 1, device=e.j.device).index_add_(0, e.index, powers)
    return e.j * powers / (totals[e.index] + 1)


def gated_halves(s, e):
    gate, value = s.net[0](torch.cat([e.i, e.attr, e.j], 1)).chunk(2, -1)
    return torch.sigmoid(gate) * F.softplus(value, 2.0)


def changed_afterwards(s, e):
    scale = torch.ones(WIDTH, device=e.j.device)
    out = (e.j - e.i).detach() * scale + e.j
    scale += 1
    return out


FUSED = {
    "operators": lambda s, e: (2 - e.j) / (e.i**2 + 1) - 3 / (1 + e.j.abs()) + 2**e.i * -e.j,
    "activations": lambda s, e: F.gelu(e.i - e.j) + F.silu(e.j * e.i) + F.elu(e.i + e.j, 0.5),
    "more activations": lambda s, e: F.mish(e.i + e.j) * F.gelu(e.i * e.j, approximate="tanh"),
    "functions": lambda s, e: (e.i - e.j).sin() * (e.i * e.j).cos() + (e.j.square() + 1e-3).log(),
    "unknown functions": lambda s, e: torch.atan2(e.i, e.j) + F.hardswish(e.i - e.j),
    "where": lambda s, e: torch.where((e.j > e.i) & ~(e.j <= 0), e.j, 0.5 * e.i).masked_fill(
        e.i < -1, 2
    ),
    "where as a method": lambda s, e: e.j.where(e.i > 0, s.lin(e.i * e.j)),
    "stack": lambda s, e: torch.stack([e.i, e.j, e.i * e.j]).sum(0).tanh(),
    "transposed": lambda s, e: (e.weight * e.j.t()).t(),
    "NumPy's numbers": lambda s, e: (e.j - e.i).tanh() / np.sqrt(8) * np.float32(2),
    "learnt power": lambda s, e: (e.j.abs() + 0.1) ** s.number,
    "distance": lambda s, e: e.j * torch.exp(-(e.i - e.j).norm(dim=-1, keepdim=True) * s.number),
    "cosine": lambda s, e: F.cosine_similarity(e.i, e.j + 1).unsqueeze(1) * e.j,
    "layer norm": lambda s, e: F.layer_norm(e.i * e.j, (WIDTH,), s.vector),
    "batch norm": lambda s, e: s.norm(s.lin(e.i - e.j)).tanh(),
    "learnt scalars and heads": lambda s, e: (
        e.softmax((heads(e.i) * heads(e.j)).sum(-1) * s.number * e.weight[:, None])[..., None]
        * heads(e.j * e.weight.view(-1, 1))
    ),
    "two softmaxes": lambda s, e: (
        e.softmax(e.i * e.j) * e.softmax((e.j @ s.vector).tanh())[:, None]
    ),
    "heads of two widths": lambda s, e: (
        e.softmax((heads(e.i) * heads(e.j)).sum(2)).unsqueeze(2) * heads(e.j[:, :8])
    ),
    "outer product": lambda s, e: (e.j[:, :3].unsqueeze(2) * e.attr.unsqueeze(1)).flatten(1),
    "einsum": lambda s, e: torch.einsum("ehc,ehd->ecd", heads(e.i), heads(e.j)),
    "embedding": lambda s, e: (
        e.j * s.table(e.kind) + s.table.weight[e.kind] * (e.kind == 1)[:, None]
    ),
    "network": lambda s, e: s.net(torch.cat([e.i, e.j - e.i, e.attr], dim=-1)) * e.weight[:, None],
    "concatenation": lambda s, e: torch.cat([e.j, e.attr, e.i * e.j], 1),
    "degrees": lambda s, e: e.j * degree(e.sources, e.nodes)[e.sources, None].rsqrt(),
    "sum within": lambda s, e: e.j - scatter(e.j * e.i, e.index, 0, e.nodes, "mean")[e.index],
    "sum at sources": lambda s, e: scatter(e.i * e.j, e.sources, 0, e.nodes)[e.sources].tanh(),
    "targets alone": lambda s, e: e.i * s.vector,
    "edges alone": lambda s, e: e.attr * e.weight.unsqueeze(1),
    "constant": lambda s, e: torch.ones_like(e.j) * s.vector + e.j.new_zeros(len(e.j), 1),
    "long": lambda s, e: sum((e.j * k + e.i).tanh() * (k + 0.5) for k in range(40)),
    "in place": in_place,
    "no gradient": without_gradient,
    "own softmax": own_softmax,
    "halves": gated_halves,
    "a factor that changes afterwards": changed_afterwards,
}


def into_a_view(s, e):
    out = e.i * e.j
    out[:, :3].mul_(2)
    return out


def into_rows(s, e):
    out = e.i * e.j
    before = out + 1
    out[e.kind == 0] = 0
    return out * before


def checked(s, e):
    out = s.lin(e.i * e.j)
    assert not out.isnan().any()
    return out * 2


def hooked_late(s, e):
    product = e.i * e.j
    out = s.lin(product)
    product.register_hook(lambda gradient: gradient * 3)
    return out


SCRIPTED = torch.jit.CompilationUnit("def gated(a, b):\n    return a.sigmoid() * b\n")

NOT_FUSED = {
    "`any`": checked,
    "`max`": lambda s, e: (lambda out: out / out.detach().abs().max())(s.lin(e.i * e.j)),
    "`register_hook`": hooked_late,
    "outside Python": lambda s, e: SCRIPTED.gated(s.norm(e.i * e.j), e.j),
    "depends on the data": lambda s, e: e.j * e.j.detach().tolist()[0][0],
    "`sum`": lambda s, e: e.j if (e.i * e.j).sum() > 0 else -e.j,
    "`mean`": lambda s, e: e.j - e.j.mean(0),
    "`softmax`": lambda s, e: e.j * (e.i * e.j).softmax(0),
    "`cumsum`": lambda s, e: (e.j * e.i).cumsum(0) / 99,
    "`flip`": lambda s, e: e.j.flip(0) * e.i,
    "`getitem`": lambda s, e: e.j * e.i[3],
    "`double`": lambda s, e: (e.j * e.i).double().tanh().float(),
    "`setitem`": into_rows,
    "autograd Function": lambda s, e: Doubled.apply(e.j * e.i),
    "`mul_`": into_a_view,
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("aggr", ["sum", "max"])
def test_a_message_fuses(device, name, aggr):
    if aggr == "max" and name in ("constant", "where", "embedding", "cosine"):
        aggr = "mean"  # their messages tie
    given = arguments()
    assert_fuses(Own(FUSED[name], aggr), given, device, tolerance=2e-4)


@pytest.mark.parametrize("reason", NOT_FUSED)
def test_what_cannot_be_fused_is_right_and_explained(device, reason):
    given = arguments()
    layer = assert_fuses(Own(NOT_FUSED[reason]), given, device, strict=False)
    assert reason in ours.explain(layer)
    with pytest.raises(ours.NotFusedError, match=f"Own cannot be fused.*{reason}"):
        results(ours.fuse(layer, strict=True), given, device)


def test_float64_runs_as_it_did(device):
    layer, given = Own(FUSED["activations"]).double(), arguments()
    wanted = results(layer, given, "cpu", torch.float64)
    assert_results(
        results(ours.fuse(layer.to(device)), given, device, torch.float64), wanted, 1e-12
    )
    assert "float64" in ours.explain(layer)
    with pytest.raises(ours.NotFusedError, match="float64"):
        results(ours.fuse(layer, strict=True), given, device, torch.float64)


def expressions():
    wide = st.sampled_from(["e.i", "e.j", "s.lin(e.j)", "s.lin(e.i - e.j)", "s.table(e.kind)"])
    unary = ["{}.tanh()", "F.silu({})", "({}).sigmoid()", "s.lin({})", "({} * s.vector)"]
    unary += ["({} * s.number)", "({} * e.weight[:, None])", "e.softmax({})", "{}.flip(1)"]
    binary = ["({} + {})", "({} - {})", "({} * {}.tanh())", "({} / (1 + {}.square()))"]
    binary += [
        "({} * {}.mean(-1, keepdim=True).tanh())",
        "(heads({}) * e.softmax(heads({}).sum(-1)).unsqueeze(-1)).flatten(1)",
        "(heads({}) * heads({}).mean(1, keepdim=True)).reshape(-1, WIDTH)",
        "({}.view(-1, 5, 4) * {}.view(-1, 5, 4).sum(2, True).sigmoid()).view(-1, WIDTH)",
        "s.net(torch.cat([{}, {}, e.attr], -1))",
    ]
    return st.recursive(
        wide,
        lambda inner: (
            st.builds(str.format, st.sampled_from(unary), inner)
            | st.builds(str.format, st.sampled_from(binary), inner, inner)
        ),
        max_leaves=7,
    )


@settings(max_examples=60)
@given(
    text=expressions(),
    aggr=st.sampled_from(["sum", "mean", "softmax", ["sum", "var"]]),
    learn=st.booleans(),
)
def test_random_messages(device, text, aggr, learn):
    given = arguments()
    given[2].requires_grad_(learn), given[3].requires_grad_(learn)
    assert_fuses(Own(eval(f"lambda s, e: {text}"), aggr), given, device, tolerance=3e-4)


def test_attributes_modes_and_globals_take_effect(device):
    settings = {"scale": 1.0}

    def body(s, e):
        out = F.leaky_relu(e.j - e.i, s.slope) * settings["scale"]
        return s.act(out) if s.training else out

    theirs, given = Own(body), arguments()
    theirs.slope, theirs.act = 0.1, torch.nn.Tanh()
    mine = assert_fuses(copy.deepcopy(theirs), given, device)
    for change in (
        lambda it: setattr(it, "slope", 0.6),
        lambda it: setattr(it, "act", torch.nn.Sigmoid()),
        lambda it: it.eval(),
        lambda it: settings.update(scale=3.0),
        lambda it: setattr(it, "aggr_module", pyg.aggr.MeanAggregation()),
        lambda it: setattr(it, "flow", "target_to_source"),
    ):
        change(mine), change(theirs)
        assert_results(results(mine, given, device), results(theirs, given, "cpu"))


def test_side_effects_happen_once_and_keep_their_values(device):
    def body(s, e):
        s.calls += 1
        s.last = e.softmax((e.i * e.j).sum(1))
        s.log.append(e.j * 2)
        return s.norm(e.j * s.last[:, None])

    layers = [Own(body), None]
    layers[0].calls, layers[0].log = 0, []
    layers[1] = ours.fuse(copy.deepcopy(layers[0]).to(device), strict=True)
    for layer, its_device in zip(layers, ("cpu", device), strict=True):
        given = [it.detach().to(its_device) for it in arguments()]
        layer(*given)
        given[0].zero_()
    theirs, mine = layers
    assert mine.calls == 1
    assert type(mine.last) is torch.Tensor
    torch.testing.assert_close(mine.last.cpu(), theirs.last)
    torch.testing.assert_close(mine.log[0].cpu(), theirs.log[0])
    torch.testing.assert_close(mine.norm.cpu().state_dict(), theirs.norm.state_dict())


@pytest.mark.parametrize("name", ["activations", "network"])
def test_the_caller_may_write_over_its_input_and_the_output(device, name):
    class Residual(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = Own(FUSED[name], "softmax")

        def forward(self, x, *others):
            x = x * 1
            x += self.layer(x, *others).tanh_()
            return x

    assert_fuses(Residual(), arguments(), device)


def test_a_difference_of_far_positions_keeps_its_digits(device):
    graph = sample()
    layer = pyg.PointNetConv(network(3, 8), aggr="sum")
    pos = (graph.pos.detach() / 100 + 1e4).requires_grad_()
    assert_fuses(layer, (None, pos, graph.edges), device)


def test_a_node_without_edges_brings_no_nan(device):
    given = arguments()
    with torch.no_grad():
        given[0].abs_().add_(0.1)[-3:] = 0
    assert_fuses(Own(lambda s, e: e.j.log() * e.i.sqrt() / e.j + e.j**-1.5), given, device)


def test_a_wrong_message_raises_what_it_raised(device):
    layer = ours.fuse(Own(lambda s, e: e.j + e.attr).to(device))
    with pytest.raises(RuntimeError, match="must match the size"):
        results(layer, arguments(), device)
    x, edges, *others = arguments()
    with pytest.raises(IndexError, match="but there are 37"):
        results(ours.fuse(Own(FUSED["activations"]).to(device)), (x, edges + 9, *others), device)


@pytest.mark.parametrize("name", ["batch norm", "outside Python"])
def test_batch_norm_counts_each_call_once(device, name):
    theirs = Own((FUSED | NOT_FUSED)[name])
    mine = ours.fuse(copy.deepcopy(theirs).to(device))
    for seed in range(4):
        results(mine, arguments(seed=seed), device), results(theirs, arguments(seed=seed), "cpu")
    torch.testing.assert_close(mine.norm.cpu().state_dict(), theirs.norm.state_dict())
