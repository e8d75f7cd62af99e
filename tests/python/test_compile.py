import copy

import pytest
import torch
import torch._inductor.config
from support.layers import EXAMPLES, assert_same, pair, random_edges
from support.pyg import assert_close

import vicinal
import vicinal.torch as ours
from vicinal.torch import aggregate, edge_dot, edge_softmax


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, device, **options):
    """On the CPU, Inductor spends most of its time in the C++ compiler."""
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    return torch.compile(function, fullgraph=True, **{"backend": backend, **options})


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_layer_compiles_whole_for_graphs_of_any_size(device, name):
    mine, theirs = pair(EXAMPLES[name], device)
    mine = compiled(mine, device, dynamic=True)
    for nodes in 30, 45:
        x = torch.randn(nodes, 6, requires_grad=True)
        with torch.compiler.set_stance("fail_on_recompile" if nodes == 45 else "default"):
            assert_same(mine, theirs, (x, random_edges(nodes, nodes, 7 * nodes)), device)


def test_pygs_aggregations_compile_in_our_layers(device):
    mine, theirs = pair(lambda nn: nn.SAGEConv(6, 4, ["mean", "min", "std"]), device)
    given = torch.randn(30, 6, requires_grad=True), random_edges(30, 30, 400)
    assert_same(compiled(mine, device), theirs, given, device, 1e-3)


def test_graphs_learnt_weights_dropout_and_caches_compile(device):
    edges = random_edges(30, 30, 200).to(device)
    graph = vicinal.Graph(edges, 30, torch.rand(200))
    first, second = ours.GCNConv(6, 6, cached=True).to(device), ours.GCNConv(6, 6).to(device)
    third = ours.GATConv(6, 3, 2, dropout=1e-9).to(device)

    def network(x):
        x = first(x, graph)
        weights = edge_softmax(graph, edge_dot(edges, x))
        return third(second(x, graph, weights), edges) + aggregate(edges, x, "max", x.new_ones(200))

    x = torch.randn(30, 6, device=device, requires_grad=True)
    whole = compiled(network, device)
    for function in whole, whole:
        outs = function(x), network(x)
        assert_close(*outs)
        assert_close(*(torch.autograd.grad(out.square().sum(), x)[0] for out in outs), 1e-4)


def test_a_cache_that_compiled_code_made_can_be_copied_and_compiled(device):
    layer, x = ours.GCNConv(6, 4, cached=True).to(device), torch.randn(30, 6, device=device)
    edges = random_edges(30, 30, 200).to(device)
    wanted = compiled(layer, device, backend="aot_eager")(x, edges)
    twin = compiled(copy.deepcopy(layer), device, backend="aot_eager")
    for _ in range(2):
        assert_close(twin(x, edges[:, :9]), wanted)


# Inductor's trials of the C++ compiler take longer than the test.
@torch._inductor.config.patch({"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False})
def test_edges_that_inductor_writes_into_one_buffer_are_told_apart(device):
    def network(edges, x):
        for shift in 1, 2, 3:
            x = aggregate((edges * shift + 1) % 30, x)
        return x

    x = torch.randn(30, 4, device=device, requires_grad=True)
    whole = compiled(network, device, backend="inductor")
    for _ in range(2):
        edges = random_edges(30, 30, 100).to(device)
        outs = whole(edges, x), network(edges, x)
        assert torch.equal(*outs)
        assert torch.equal(*(torch.autograd.grad(out.sum(), x)[0] for out in outs))


def test_on_a_gpu_reduce_overhead_follows_new_edges(cuda):
    layer, x = ours.GCNConv(6, 4).to(cuda), torch.randn(30, 6, device=cuda)
    whole = torch.compile(layer, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        edges = random_edges(30, 30, 100).to(cuda)
        torch.compiler.cudagraph_mark_step_begin()
        out = whole(x, edges)
        assert_close(out, layer(x, edges))
        out.sum().backward()
        layer.zero_grad()
