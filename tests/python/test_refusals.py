"""Wrong input to the layers and ops raises, says why, and leaves everything usable."""

import pytest
import torch
from support.layers import EXAMPLES

import vicinal
import vicinal.torch as ours
from vicinal import InputError, NodeIdError
from vicinal.torch import aggregate, edge_dot, edge_softmax


@pytest.fixture
def graph(device):
    return torch.randn(4, 6, device=device), torch.tensor([[0, 1, 2], [1, 2, 3]], device=device)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_layer_refuses(graph, name):
    x, edges = graph
    layer = EXAMPLES[name](ours).to(x.device)
    cases = [
        (NodeIdError, "target of edge 2 is 4, but there are 4", x, edges + 1),
        (IndexError, "source of edge 0 is -1", x, edges - 1),
        (IndexError, "4294967296", x, edges + 2**32),
        (TypeError, "integers, not of torch.float32", x, edges.float()),
        (TypeError, "not list", x, edges.tolist()),
        (TypeError, "int64", x.long(), edges),
        (TypeError, "dense tensor", x.cpu().numpy(), edges),
        (InputError, r"\[2, edges\], not \[3, 2\]", x, edges.t()),
        (InputError, r"\[nodes, features\]", x[0], edges),
        (InputError, "5 source nodes, but there are rows for 4", x, vicinal.Graph(edges, 5)),
        (InputError, "is on meta, but the features are on", x, edges.to("meta")),
    ]
    if x.is_cuda:
        cases.append((InputError, "is on cpu, but the features are on cuda", x, edges.cpu()))
    for kind, message, *arguments in cases:
        with pytest.raises(kind, match=message):
            layer(*arguments)
    assert layer(x, edges).isfinite().all()


def test_weights_and_attributes_are_checked(graph):
    x, edges = graph
    gcn, ones = ours.GCNConv(6, 2).to(x.device), x.new_ones(3)
    gat = ours.GATConv(6, 2, edge_dim=1).to(x.device)
    cases = [
        (InputError, r"must be \[3\]", lambda: gcn(x, edges, ones[:2])),
        (InputError, "node 1 a negative degree", lambda: gcn(x, edges, -5 * ones)),
        (InputError, "negative degree", lambda: gcn(x, edges, (-5 * ones).requires_grad_())),
        (NodeIdError, "edge 2", lambda: gcn(x, edges + 1, ones.clone().requires_grad_())),
        (InputError, "no pair", lambda: gcn((x, x), edges)),
        (NodeIdError, "edge 2", lambda: gat(x, edges + 1, ones)),
        (InputError, "row for each of 3 edges", lambda: gat(x, edges, ones[:2])),
        (InputError, "size is", lambda: gat(x, edges, size=(4, 9))),
        (InputError, "edge_dim", lambda: ours.GATConv(6, 2).to(x.device)(x, edges, ones)),
        (InputError, "no reduce 'prod'", lambda: aggregate(edges, x, "prod")),
        (InputError, "same nodes", lambda: aggregate(edges, x, "gcn", num_targets=9)),
        (InputError, "cannot have -1 nodes", lambda: aggregate(edges, x, num_targets=-1)),
        (InputError, "must both be", lambda: edge_dot(edges, x, x[:, :2])),
        (NodeIdError, "target", lambda: edge_dot(edges, x, x[:2])),
        (InputError, "row for each of 3 edges", lambda: edge_softmax(edges, x)),
        (TypeError, "float64", lambda: aggregate(edges, x.double())),
    ]
    for kind, message, call in cases:
        with pytest.raises(kind, match=message):
            call()


def test_the_ops_themselves_check_what_they_are_given(graph):
    x, edges = graph
    request = edges, -1, None, False, 4, 4, False, "sum", "keep", False, 1.0, False
    plan = torch.ops.vicinal.plan(*request)
    for rows, weights, bias in (x[:3], None, None), (x, x[0], None), (x, None, x[0, :2]):
        with pytest.raises(InputError):
            torch.ops.vicinal.edge_sum(rows, plan, weights, None, bias, 4, False)
    with pytest.raises(vicinal.VicinalError, match="gone"):
        torch.ops.vicinal.edge_sum(x, plan - 10**9, None, None, None, 4, False)


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (ValueError, lambda: ours.SAGEConv(2, 2, aggr="loudest")),
        (TypeError, lambda: ours.TAGConv(2, 2, hops=2)),
        (ValueError, lambda: ours.GINConv(abs, flow="up")),
        (ValueError, lambda: ours.GCNConv(2, 2, add_self_loops=True, normalize=False)),
    ],
)
def test_an_argument_that_is_not_supported_raises(kind, make):
    with pytest.raises(kind):
        make()


def test_improved_without_weights_says_that_it_does_nothing():
    with pytest.warns(UserWarning, match="improved"):
        ours.GCNConv(2, 2, improved=True)(torch.ones(2, 2), torch.tensor([[0], [1]]))
