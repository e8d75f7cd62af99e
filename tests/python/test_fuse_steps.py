"""Users' own `forward` and `aggregate`, which hold what `propagate` gives as any other tensor."""

import copy

import pytest
import torch
from support.convs import WIDTH, assert_fuses, assert_results, results, sample
from support.pyg import assert_close
from torch_geometric import nn as pyg
from torch_geometric.utils import scatter

import vicinal.torch as ours

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


class Steps(pyg.MessagePassing):
    def __init__(self, body):
        super().__init__()
        self.body, self.lin = body, torch.nn.Linear(WIDTH, WIDTH)

    def forward(self, x, edge_index):
        # propagate_type: (x: Tensor)
        # edge_updater_type: (x: Tensor)
        return self.body(self, x, edge_index)

    def message(self, x_i, x_j):
        return (x_i * x_j).tanh()

    def edge_update(self, x_i, x_j):
        return self.lin(x_i - x_j).sigmoid()


def into_a_slice(layer, x, edges):
    out = layer.propagate(edges, x=x)
    out[:, :5] *= 2
    out[3] = 0
    return out


def into_one_of_two(layer, x, edges):
    first, second = layer.propagate(edges, x=x), layer.propagate(edges, x=x)
    first[:9].mul_(3)
    return first - second


def into_its_input(layer, x, edges):
    hidden = layer.lin(x)
    hidden += layer.propagate(edges, x=hidden)
    return hidden


def scattered(layer, x, edges):
    values = layer.edge_updater(edges, x=x)
    return scatter(values * x[edges[0, :]], edges[1], 0, len(x))


@pytest.mark.parametrize("body", [into_a_slice, into_one_of_two, into_its_input, scattered])
@pytest.mark.parametrize("compiles", [False, True])
def test_a_forward_of_the_users_own(device, body, compiles):
    torch.compiler.reset()
    graph, theirs = sample(), Steps(body)
    mine = ours.fuse(copy.deepcopy(theirs).to(device), strict=True)
    call = torch.compile(mine, backend="aot_eager") if compiles else mine
    given = graph.x, graph.edges
    assert_results(results(mine, given, device, call=call), results(theirs, given, "cpu"))


def test_a_compiled_message_of_targets_alone_between_two_sides(device):
    class Targets(pyg.MessagePassing):
        def forward(self, x, edge_index):
            return self.propagate(edge_index, x=(None, x))

        def message(self, x_i):
            return x_i.tanh()

    graph = sample()
    given = graph.xs["item"], graph.typed["user", "buys", "item"]
    mine = ours.fuse(Targets())
    found = results(mine, given, device, call=torch.compile(mine, backend="aot_eager"))
    assert_results(found, results(Targets(), given, "cpu"))


@pytest.mark.parametrize("way", ["returned", "hooked"])
def test_the_gradient_of_a_value_on_edges_can_be_retained(device, way):
    graph, theirs = sample(), pyg.GATv2Conv(WIDTH, 4, 2)
    found = []
    for layer, where in (ours.fuse(copy.deepcopy(theirs).to(device)), device), (theirs, "cpu"):
        kept = []
        if way == "hooked":
            layer.register_message_forward_hook(lambda _, __, out, kept=kept: kept.append(out))
        given = graph.x.to(where), graph.edges.to(where)
        out, (_, weights) = layer(*given, return_attention_weights=True)
        values = kept[0] if kept else weights
        values.retain_grad()
        out.square().sum().backward()
        found.append(values.grad.cpu())
    assert_close(*found)


def test_a_vectorised_jacobian(device):
    graph, theirs = sample(9, 30), pyg.TransformerConv(WIDTH, 2)
    mine = ours.fuse(copy.deepcopy(theirs).to(device), strict=True)

    def jacobian(layer, where):
        return torch.autograd.functional.jacobian(
            lambda x: layer(x, graph.edges.to(where)), graph.x.to(where), vectorize=True
        )

    assert_close(jacobian(mine, device).cpu(), jacobian(theirs, "cpu"))


def test_a_parametrised_layer_fuses_and_is_copied(device):
    graph, theirs = sample(), pyg.GATConv(WIDTH, 4)
    torch.nn.utils.parametrize.register_parametrization(theirs, "att_src", torch.nn.Tanh())
    given = graph.x, graph.edges
    twin = copy.deepcopy(assert_fuses(copy.deepcopy(theirs), given, device))
    assert_results(results(twin, given, device), results(theirs, given, "cpu"))


def test_repeated_entries_of_a_sparse_tensor_each_get_their_gradient(device):
    make = pytest.importorskip("torch_sparse").SparseTensor
    graph, theirs = sample(), pyg.GraphConv(WIDTH, 4)
    mine = ours.fuse(copy.deepcopy(theirs).to(device), strict=True)

    def on_matrix(layer):
        return lambda x, edges, values: layer(
            x, make(row=edges[1], col=edges[0], value=values, sparse_sizes=(len(x), len(x)))
        )

    given = graph.x, graph.edges, graph.weight
    wanted = results(theirs, given, "cpu", call=on_matrix(theirs))
    assert_results(results(mine, given, device, call=on_matrix(mine)), wanted)


def subclasses(package):
    class Rectified(package.SAGEConv):
        def message(self, x_j):
            return super().message(x_j).relu()

    class Product(package.SAGEConv):
        def message_and_aggregate(self, adj_t, x):
            return 2 * (adj_t @ x[0])

    class Twice(package.SAGEConv):
        def aggregate(self, inputs, index, dim_size):
            return self.aggr_module(inputs * 2, index, dim_size=dim_size)

    return [it(WIDTH, 4) for it in (Rectified, Product, Twice)]


@pytest.mark.parametrize("is_matrix", [False, True])
def test_subclasses_of_our_layers_take_the_steps_that_pygs_do(device, is_matrix):
    graph = sample()

    def calling(layer):
        def call(x, edges):
            matrix = torch.sparse_coo_tensor(edges.flip(0), x.new_ones(edges.size(1)), [len(x)] * 2)
            return layer(x, matrix.coalesce().to_sparse_csr() if is_matrix else edges)

        return call

    given = graph.x, graph.edges
    for mine, theirs in zip(subclasses(ours), subclasses(pyg), strict=True):
        mine.load_state_dict(theirs.state_dict())
        wanted = results(theirs, given, "cpu", call=calling(theirs))
        assert_results(results(mine.to(device), given, device, call=calling(mine)), wanted)
