"""When a plan is kept, when it is made anew, and where its work and memory go."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.layers import EXAMPLES, plain_sum, random_edges
from support.pyg import assert_close
from torch_geometric import nn as pyg

import vicinal
import vicinal.torch as ours
from vicinal.torch import _topology, aggregate


@pytest.fixture
def graph(device):
    torch.manual_seed(0)
    return torch.randn(50, 6, device=device), random_edges(50, 50, 400).to(device)


@pytest.fixture
def topologies(monkeypatch):
    """Weak references to those that are made."""
    made, start = [], _topology.Topology.__init__

    def counted(self, *arguments):
        start(self, *arguments)
        made.append(weakref.ref(self))

    monkeypatch.setattr(_topology.Topology, "__init__", counted)
    return made


def test_layers_share_a_plan_that_ends_with_its_tensor(graph, topologies):
    x, edges = graph[0], graph[1].clone()
    layers = [EXAMPLES[name](ours).to(x.device) for name in ("gcn", "gat", "sg")]
    gc.disable()
    try:
        for layer in layers * 2:
            layer(x, edges).sum().backward()
        assert len(topologies) == 1
        out = layers[0](x, edges)
        del edges
        out.sum().backward()
        del out
        assert topologies[0]() is None
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_matrix_is_sorted_once_whatever_its_values(graph, topologies):
    x, edges = graph
    adj_t = torch.sparse_coo_tensor(
        edges, torch.rand(400, device=x.device), (50, 50)
    ).to_sparse_csr()
    for _ in range(2):
        assert_close(aggregate(adj_t, x), adj_t.to_dense() @ x)
    adj_t.values().mul_(-3)
    assert_close(aggregate(adj_t, x), adj_t.to_dense() @ x)
    assert len(topologies) == 1


def test_a_backward_pass_uses_the_edges_and_weights_of_its_forward_pass(graph):
    x, edges = graph[0].requires_grad_(), graph[1]
    weights = torch.rand(400, device=x.device)
    [wanted] = torch.autograd.grad(plain_sum(edges, x, weights).sum(), x)
    out = aggregate(edges, x, edge_weight=weights)
    edges.zero_(), weights.zero_()
    aggregate(edges, x, edge_weight=weights)
    assert_close(torch.autograd.grad(out.sum(), x)[0], wanted)


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_graph_is_tuned_in_its_second_step_and_keeps_its_bits(device, topologies, symmetric):
    torch.manual_seed(0)
    groups = torch.randint(100, (300_000,))
    edges = torch.randperm(40_000)[groups * 400 + torch.randint(400, (2, 300_000))]
    edges[1, :3000] = 5
    edges = (torch.cat([edges, edges.flip(0)], 1) if symmetric else edges).to(device)
    x = torch.randn(40_000, 7, device=device, requires_grad=True)
    weights = torch.rand(edges.size(1), device=device, requires_grad=True)

    def step():
        out = x
        for _ in range(3):
            out = aggregate(edges, out, "mean", weights)
        return out, *torch.autograd.grad(out.square().sum(), [x, weights])

    quick = step()
    first = topologies[0]()._native
    assert not topologies[0]().is_final
    assert all(map(torch.equal, step(), quick))
    assert topologies[0]()._native is not first


def test_threads_may_share_a_graph(graph):
    x, edges = graph

    def gradient(_):
        rows = x.clone().requires_grad_()
        return torch.autograd.grad(aggregate(edges, rows, "gcn").square().sum(), rows)[0]

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(gradient, range(40))
    assert all(torch.equal(first, other) for other in others)


def test_on_a_gpu_memory_comes_from_torch(cuda):
    edges, x = random_edges(1000, 1000, 100_000).to(cuda), torch.randn(1000, 4, device=cuda)
    gc.collect()
    before = torch.cuda.memory_allocated()
    aggregate(edges, x)
    assert torch.cuda.memory_allocated() - before >= 12 * 100_000
    del edges
    assert torch.cuda.memory_allocated() < before


@pytest.mark.parametrize("form", ["graph", "cached"])
def test_on_a_gpu_fixed_edges_go_to_the_current_stream_without_a_wait(cuda, form):
    edges, x = random_edges(50, 50, 400).to(cuda), torch.zeros(50, 6, device=cuda)
    layer = ours.APPNP(1, 0.0, cached=form == "cached")
    given = vicinal.Graph(edges, 50) if form == "graph" else edges
    for _ in range(2):
        layer(x, given)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()) as _:
        torch.cuda._sleep(200_000_000)
        x.fill_(1)
        out = layer(x, given)
        assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()
    assert_close(out, pyg.APPNP(1, 0.0)(x, edges))


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("as_graph", [False, True])
def test_on_a_gpu_a_step_replays_as_a_cuda_graph(cuda, name, as_graph):
    edges, x = random_edges(50, 50, 4000).to(cuda), torch.randn(50, 6, device=cuda)
    weights = [torch.rand(4000, device=cuda)] if name in ("gcn", "tag") else []
    edges = vicinal.Graph(edges, 50) if as_graph else edges
    layer = EXAMPLES[name](ours).to(cuda)

    def step():
        rows = x.detach().requires_grad_()
        out = layer(rows, edges, *weights)
        return out.detach(), torch.autograd.grad(out.square().sum(), rows)[0]

    step()
    replay = torch.cuda.CUDAGraph()
    with torch.cuda.graph(replay):
        results = step()
    for changed in x, *weights:
        changed.uniform_()
    replay.replay()
    assert all(map(torch.equal, results, step()))


def test_on_a_gpu_attention_with_dropout_replays_once_it_has_run(cuda):
    edges, x = random_edges(50, 50, 4000).to(cuda), torch.randn(50, 6, device=cuda)
    layer = ours.GATConv(6, 2, 3, dropout=0.3).to(cuda)
    wanted = layer.eval()(x, edges).detach()
    refusal = pytest.raises(vicinal.VicinalError, match="first run the same step")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), torch.no_grad(), refusal:
        layer.train()(x, edges)
    with torch.no_grad():
        layer(x, edges)
        with torch.cuda.graph(replay := torch.cuda.CUDAGraph()):
            out = layer(x, edges)
    draws = torch.stack([replay.replay() or out.clone() for _ in range(300)])
    assert not torch.equal(draws[0], draws[1])
    assert_close(draws.mean(0), wanted, 0.1)


def test_on_a_gpu_a_capture_refuses_a_graph_that_is_new(cuda):
    edges, x = random_edges(50, 50, 400).to(cuda), torch.randn(50, 6, device=cuda)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x + 1
        with pytest.raises(vicinal.VicinalError, match="first run the same step"):
            aggregate(edges, x)


def assert_sums_as_on_a_list(edges, x):
    graph = vicinal.Graph(edges, len(x))
    for reduce in "sum", "mean", "gcn":
        found, wanted = (aggregate(each, x.requires_grad_(), reduce) for each in (graph, edges))
        gradient = torch.randn_like(found)
        assert_close(found, wanted)
        assert_close(*(torch.autograd.grad(out, x, gradient)[0] for out in (found, wanted)))
    return graph


def test_factors_of_the_ends_give_what_those_of_the_edges_do(device, monkeypatch):
    tune = _topology.Topology.note_use

    def as_if_with_blocks(self, lasting, is_of_graph):
        tune(self, lasting, is_of_graph)
        self.has_blocks = is_of_graph

    monkeypatch.setattr(_topology.Topology, "note_use", as_if_with_blocks)
    assert_sums_as_on_a_list(
        random_edges(9000, 9000, 1 << 18).to(device), torch.randn(9000, 5, device=device)
    )


def test_on_hopper_a_graph_with_dense_communities_gets_the_tensor_cores(cuda, topologies):
    if torch.cuda.get_device_capability(cuda)[0] != 9:
        pytest.skip("only a Hopper GPU multiplies dense blocks")
    torch.manual_seed(0)
    nodes, count = 50_000, 20_000_000
    sources = torch.randint(nodes, (count,), device=cuda)
    edges = torch.stack([sources, sources // 2000 * 2000 + torch.randint_like(sources, 2000)])
    graph = assert_sums_as_on_a_list(edges, torch.randn(nodes, 41, device=cuda))
    assert graph.num_edges == count
    assert [topology().has_blocks for topology in topologies] == [True, False, True, False]
