"""The layers under the tools of torch and PyG: they work as PyG's do, or say that they cannot."""

import copy

import onnxruntime
import pytest
import torch
from support.layers import EXAMPLES, assert_same, pair, random_edges
from support.pyg import assert_close
from torch.autograd import forward_ad
from torch.nn.utils import parametrizations, prune
from torch_geometric import EdgeIndex
from torch_geometric import nn as pyg
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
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


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("is_cached", [False, True])
def test_an_explainers_edge_mask_has_pygs_gradient(graph, name, is_cached):
    (x, edges), found = graph, []
    for layer in pair(EXAMPLES[name], "cpu"):
        if is_cached and name in ("gcn", "appnp"):
            layer.cached = True
            layer.float()(x, edges)
        mask = torch.linspace(-2, 2, 200, requires_grad=True)
        set_masks(layer.float(), mask, edges)
        out = layer(x, edges)
        found.append(torch.cat([out.flatten(), *torch.autograd.grad(out.square().sum(), mask)]))
        clear_masks(layer)
        found[-1] = torch.cat([found[-1], layer(x, edges).flatten()])
    assert_close(*found, 1e-4)


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("step", ["propagate", "message", "aggregate"])
def test_hooks_see_and_change_what_they_do_in_pyg(graph, name, step):
    found = []
    for layer in pair(EXAMPLES[name], "cpu"):
        seen, register = [], getattr(layer.float(), f"register_{step}_forward_hook")
        handle = register(lambda _, __, out, seen=seen: seen.append(out) or out.tanh())
        changed = layer(*graph)
        handle.remove()
        found.append(torch.cat([it.flatten() for it in (changed, *seen, layer(*graph))]))
    assert_close(*found)


def test_subclasses_bring_their_own_steps(graph):
    def gcn(nn):
        class Differences(nn.GCNConv):
            def message(self, x_i, x_j, edge_weight):
                return super().message((x_j - x_i).tanh(), edge_weight)

            def update(self, out, x):
                return out + x

        return Differences(6, 4)

    def sage(nn):
        class Gated(nn.SAGEConv):
            def message(self, x_i, x_j):
                return x_j * x_i.sigmoid()

        return Gated(6, 4)

    def gat(nn):
        class Odd(nn.GATConv):
            def message(self, x_j, alpha, edge_index_j):
                return (alpha**2).unsqueeze(-1) * x_j * (edge_index_j % 2).view(-1, 1, 1)

        return Odd(6, 4, 2)

    for make in gcn, sage, gat:
        mine, theirs = pair(make, "cpu")
        assert_same(ours.fuse(mine, strict=True), theirs, graph, "cpu")


@pytest.mark.parametrize("name", [*EXAMPLES, "cached", "fused"])
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.filterwarnings("ignore")
def test_a_layer_exports_to_onnx(graph, tmp_path, name, dynamo):
    x, edges = graph[0].detach(), graph[1]
    others = {
        "cached": lambda nn: nn.GCNConv(6, 4, cached=True),
        "fused": lambda nn: nn.fuse(pyg.ResGatedGraphConv(6, 2)),
    }
    layer = (EXAMPLES | others)[name](ours).eval()
    layer(x, edges)
    path, names = tmp_path / "layer.onnx", ["x", "edge_index"]
    torch.onnx.export(layer, (x, edges), path, input_names=names, opset_version=18, dynamo=dynamo)
    x, edges = -x, edges.flip(0)
    session, given = onnxruntime.InferenceSession(path), {"x": x, "edge_index": edges}
    [found] = session.run(None, {it.name: given[it.name].numpy() for it in session.get_inputs()})
    assert_close(torch.from_numpy(found), layer(x, edges))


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
def test_a_second_gradient_through_a_choice_is_pygs(graph, name):
    (x, edges), found = graph, []
    for layer in pair(EXAMPLES[name], "cpu"):
        [first] = torch.autograd.grad(layer.float()(x, edges).square().sum(), x, create_graph=True)
        second = torch.autograd.grad(first.square().sum(), [x, *layer.parameters()])
        found.append(torch.cat([it.flatten() for it in second]))
    assert_close(*found, 1e-4)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_layer_under_torch_func_is_pygs(graph, name):
    x, edges = graph[0].detach(), graph[1]
    found = [
        torch.cat(torch.func.jvp(lambda rows, layer=layer: layer(rows, edges), (x,), (x.cos(),)))
        for layer in (it.float() for it in pair(EXAMPLES[name], "cpu"))
    ]
    assert_close(*found)


def test_forward_mode_and_func_grad_of_an_op_raise(graph):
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
