"""aggregate, edge_dot and edge_softmax against PyG, and as registered ops."""

import re

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.layers import (
    EXAMPLES,
    assert_same,
    edge_counts,
    node_counts,
    pair,
    random_edges,
    seeds,
)
from support.pyg import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.nn import SimpleConv
from torch_geometric.utils import scatter, softmax

import vicinal
from vicinal.torch import GATConv, GATv2Conv, GCNConv, aggregate, edge_dot, edge_softmax
from vicinal.torch._tall import tall_product

many = settings(max_examples=40)
tails = st.sampled_from([(7,), (1,), (64,), (3, 5)])
graphs = {"seed": seeds, "sources": node_counts, "targets": node_counts, "count": edge_counts}


def plain_aggregate(edges, x, reduce, weights, targets):
    messages = x[edges[0]]
    if weights is not None:
        messages = messages * weights.view(*weights.shape, *[1] * (x.dim() - weights.dim()))
    return scatter(messages, edges[1], 0, targets, reduce)


@many
@given(
    **graphs,
    tail=tails | st.just(()),
    reduce=st.sampled_from(["sum", "mean", "max", "min"]),
    weighing=st.sampled_from([None, "edges", "heads"]),
)
@example(seed=0, sources=23, targets=23, count=150, tail=(3, 5), reduce="max", weighing="heads")
def test_aggregate(device, seed, sources, targets, count, tail, reduce, weighing):
    torch.manual_seed(seed)
    x, weights = torch.randn(sources, *tail, requires_grad=True), None
    if weighing:
        heads = tail[:1] if weighing == "heads" and len(tail) == 2 else ()
        weights = torch.randn(count, *heads, requires_grad=reduce in ("sum", "mean"))
    arguments = random_edges(sources, targets, count), x, reduce, weights, targets
    assert_same(aggregate, plain_aggregate, arguments, device)


@many
@given(**graphs, tail=tails)
def test_edge_dot(device, seed, sources, targets, count, tail):
    torch.manual_seed(seed)
    rows = (torch.randn(nodes, *tail, requires_grad=True) for nodes in (sources, targets))
    arguments = random_edges(sources, targets, count), *rows
    assert_same(edge_dot, lambda e, a, b: (a[e[0]] * b[e[1]]).sum(-1), arguments, device)


@many
@given(**graphs, heads=st.sampled_from([(), (3,)]), is_sized=st.booleans())
def test_edge_softmax(device, seed, sources, targets, count, heads, is_sized):
    torch.manual_seed(seed)
    scores = (30 * torch.randn(count, *heads)).requires_grad_()
    arguments = (
        random_edges(sources, targets, count),
        scores,
        (sources, targets) if is_sized else None,
    )
    assert_same(edge_softmax, lambda e, s, _: softmax(s, e[1], None, targets), arguments, device)


@pytest.mark.parametrize("name", ["gcn", "sage", "gin"])
def test_a_dense_graph_at_an_odd_width(device, name):
    """A GPU pads its rows."""
    torch.manual_seed(0)
    arguments = torch.randn(500, 6, requires_grad=True), random_edges(500, 500, 1_100_000)
    assert_same(*pair(EXAMPLES[name], device), arguments, device)


@pytest.mark.parametrize(("reduce", "sign"), [("max", 1), ("min", -1)])
def test_the_gradient_of_an_extreme_of_zero_is_its_slope(device, reduce, sign):
    """torch's scatter_reduce gives half of it to the 0 that its output starts from."""
    edges = torch.tensor([[0, 1], [2, 2]], device=device)
    x = torch.tensor([0.0, -sign, 5.0], device=device, requires_grad=True)
    [gradient] = torch.autograd.grad(aggregate(edges, x, reduce)[2], x)
    steps = torch.eye(3, device=device) / 8
    ends = [
        [plain_aggregate(edges, x + s * way, reduce, None, 3)[2] for s in steps] for way in (1, -1)
    ]
    assert gradient.tolist() == [4 * (up - down).item() for up, down in zip(*ends, strict=True)]


def test_sums_have_second_gradients(device):
    def penalty(function):
        def of(edges, x, weights):
            out = function(edges, x, "mean", weights, 9).square().sum()
            return torch.autograd.grad(out, x, create_graph=True)[0]

        return of

    x, weights = torch.randn(9, 4, requires_grad=True), torch.randn(30, requires_grad=True)
    arguments = random_edges(9, 9, 30), x, weights
    assert_same(penalty(aggregate), penalty(plain_aggregate), arguments, device)


def test_strided_views_are_read_as_their_copies(device):
    edges, wide = random_edges(30, 30, 200).to(device), torch.randn(60, 24, device=device)
    wide[:, 7] = torch.nan
    for view in wide[:30, :7], wide[::2, 8:11], wide[:30, ::2], wide[:1, :4].expand(30, 4):
        for reduce in ("sum", "max"):
            assert torch.equal(*(aggregate(edges, x, reduce) for x in (view, view.contiguous())))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_hub_of_narrow_values_is_summed_in_float32(device, dtype):
    edges = torch.stack([torch.arange(13_000), torch.zeros(13_000, dtype=torch.long)]).to(device)
    out = aggregate(edges, torch.ones(13_000, 3, dtype=dtype, device=device))
    assert out.dtype == dtype
    assert_close(out[0], torch.full((3,), 13_000, device=device), 4e-3)


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.first = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        # Each copy of an edge_index has a plan of its own, so their tokens cannot be compared.
        if op.namespace == "vicinal" and not (op.__name__ == "plan.default" and args[1] < 0):
            self.first.setdefault((op, args[-1] is True), args)
        return op(*args, **kwargs or {})


def test_opcheck_passes_on_every_op(device):
    edges = random_edges(12, 12, 50).to(device)
    graph = vicinal.Graph(edges, 12)
    x = torch.randn(12, 4, device=device, requires_grad=True)
    weights = torch.rand(50, device=device, requires_grad=True)
    with Calls() as calls:
        scores = edge_softmax(edges, edge_dot(edges, x))
        out = aggregate(edges, x, "max") + aggregate(edges, x, "mean", scores)
        out = out + GCNConv(4, 4).to(device)(x, graph, weights)
        for layer in GATConv(4, 2, 2, dropout=0.2), GATv2Conv(4, 2, 2):
            out = out + layer.to(device)(x, edges)
        out = out + GATConv(4, 4, aggr="mean").to(device)(x, edges)
        out = out + vicinal.torch.fuse(SimpleConv())(x, edges)
        out = out + tall_product(x, weights[:16].view(4, 4), False, True, out, weights[:4])
        [slope] = torch.autograd.grad(out.sum(), x, create_graph=True)
        (out + slope).sum().backward()
        ops, rows = torch.ops.vicinal, x.detach()
        ops.finished_sum(*calls.first[ops.edge_sum.default, True], 0.5, rows.new_tensor([7]).long())
        ops.finished_product(rows, rows[:4], False, False, None, None, 0.5, rows)

    def leaf(value, is_first):
        if isinstance(value, list):
            return [leaf(one, is_first) for one in value]
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            return value.detach().clone().requires_grad_(is_first)
        return value

    for (op, _), arguments in calls.first.items():
        has_gradient = not re.match(".*plan|graph_edges|in_degrees|finished", op.__name__)
        torch.library.opcheck(op, [leaf(value, has_gradient) for value in arguments])
    request = edges, -1, None, False, 12, 12, False, "sum", "keep", False, 1.0, False
    checks = "test_schema", "test_autograd_registration", "test_faketensor"
    torch.library.opcheck(torch.ops.vicinal.plan.default, request, test_utils=checks)

    checked = {op.__name__.removesuffix(".default") for op, _ in calls.first}
    assert set(torch.ops.vicinal) == checked
