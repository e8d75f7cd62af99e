"""The layers under the tools of torch and PyG: they work as PyG's do, or say that they cannot."""

import copy

import pytest
import torch
from support.layers import EXAMPLES, pair, random_edges
from support.pyg import assert_close
from torch.autograd import forward_ad
from torch.nn.utils import parametrizations, prune
from torch_geometric import EdgeIndex
from torch_geometric.explain.algorithm.utils import set_masks
from torch_geometric.nn import to_hetero
from torch_geometric.utils import get_num_hops

import vicinal.torch as ours


@pytest.fixture
def graph():
    torch.manual_seed(0)
    return torch.randn(30, 6, requires_grad=True), random_edges(30, 30, 200)


def test_to_hetero_gives_what_it_gives_for_pyg():
    class Network(torch.nn.Module):
        def __init__(self, nn):
            super().__init__()
            self.first = nn.SAGEConv((6, 6), 4)
            self.second = nn.GATConv((4, 4), 2, add_self_loops=False)

        def forward(self, x, edge_index):
            return self.second(self.first(x, edge_index).relu(), edge_index)

    counts = {"paper": 20, "author": 9}
    kinds = [(a, "to", b) for a in counts for b in counts]
    mine, theirs = pair(lambda nn: to_hetero(Network(nn), (list(counts), kinds)), "cpu")
    x = {name: torch.randn(count, 6) for name, count in counts.items()}
    edges = {kind: random_edges(counts[kind[0]], counts[kind[2]], 50) for kind in kinds}
    torch.testing.assert_close(mine(x, edges), theirs.float()(x, edges))
    assert get_num_hops(Network(ours)) == 2


def test_what_needs_the_messages_is_refused(graph):
    layer, edges = ours.GCNConv(6, 4), graph[1]
    with pytest.raises(NotImplementedError, match="forms no messages"):
        set_masks(layer, torch.ones(200), edges)
    with pytest.raises(NotImplementedError, match="forms no messages"):
        layer.register_message_forward_hook(print)
    with pytest.raises(NotImplementedError, match=r"Own\.message would never be called"):
        type("Own", (ours.GCNConv,), {"message": lambda self, x_j: x_j})


def swap_for_a_network(lin):
    inner = copy.deepcopy(lin)
    lin.forward = lambda x: torch.nn.functional.linear(x, inner.weight.to(x)).tanh()


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "SGConv"])  # PyG's TAG skips hooks
@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize(
    "change",
    [
        lambda lin: lin.register_forward_hook(lambda _, __, out: out.tanh()),
        lambda lin: prune.l1_unstructured(lin, "weight", 0.5),
        parametrizations.weight_norm,
        swap_for_a_network,
    ],
)
def test_changes_to_the_linear_maps_count(graph, name, width, change):
    layers = [layer.float() for layer in pair(lambda nn: getattr(nn, name)(6, width), "cpu")]
    for layer in layers:
        for lin in [one for one in layer.modules() if type(one).__name__.endswith("Linear")]:
            change(lin)
        with torch.no_grad():
            for parameter in layer.parameters():
                parameter *= 1.5
    assert_close(*(layer(*graph) for layer in layers))


@pytest.mark.parametrize("name", ["gat", "gatv2", "agnn", "sage-max"])
def test_a_second_gradient_through_a_choice_raises(graph, name):
    x, edges = graph
    [first] = torch.autograd.grad(
        EXAMPLES[name](ours)(x, edges).square().sum(), x, create_graph=True
    )
    with pytest.raises(NotImplementedError, match="no second gradient"):
        torch.autograd.grad(first.square().sum(), x)


def test_forward_mode_and_func_grad_raise(graph):
    x, edges = graph[0].detach(), graph[1]

    def total(rows):
        return ours.aggregate(edges, rows).sum()

    with pytest.raises(NotImplementedError, match="forward mode"), forward_ad.dual_level():
        total(forward_ad.make_dual(x, x))
    for call in lambda: torch.func.jvp(total, (x,), (x,)), lambda: torch.func.grad(total)(x):
        with pytest.raises(NotImplementedError, match="forward mode"):
            call()


@pytest.mark.parametrize(
    "make", [lambda nn: nn.AGNNConv(), lambda nn: nn.GATConv(6, 3, bias=False)]
)
def test_an_activation_may_write_over_the_output(graph, make):
    x, edges = graph
    layers = [layer.float() for layer in pair(make, "cpu")]
    assert_close(*(torch.autograd.grad(one(x, edges).relu_().sum(), x)[0] for one in layers), 1e-4)


def test_weights_that_a_fused_optimiser_changes_are_read_again(graph, device):
    x, edges = (part.detach().to(device) for part in graph)
    weights = torch.ones(200, device=device, requires_grad=True)
    optimizer = torch.optim.Adam([weights], lr=0.1, fused=True)
    for _ in range(2):
        out = ours.aggregate(edges, x, edge_weight=weights)
        with torch.no_grad():
            assert_close(ours.aggregate(edges, x, edge_weight=weights), out)
        out.sum().backward()
        optimizer.step()


def test_a_lazy_layer_compiles_and_resets_after_loading(graph):
    loaded = ours.SAGEConv(-1, 4)
    loaded.load_state_dict(ours.SAGEConv(6, 4).state_dict())
    before = loaded.lin_l.weight.clone()
    loaded.reset_parameters()
    assert not torch.equal(loaded.lin_l.weight, before)
    lazy = ours.GCNConv(-1, 4)
    assert_close(torch.compile(lazy, backend="aot_eager")(*graph), lazy(*graph))


def test_clearing_pygs_cache_clears_ours(graph):
    x, edges = graph
    layer = ours.GCNConv(6, 4, cached=True)
    layer(x, edges)
    layer._cached_edge_index = None
    assert_close(layer(x, edges[:, :9]), copy.deepcopy(layer)(x, edges[:, :9]))


def test_an_edge_index_says_how_many_targets_there_are(graph):
    x, edges = graph
    arguments = (x, None), EdgeIndex(edges, sparse_size=(30, 44))
    layers = [layer.float() for layer in pair(EXAMPLES["sage"], "cpu")]
    assert_close(*(layer(*arguments) for layer in layers))
