"""Fused layers of PyG's against themselves as they were: outputs and all gradients."""

import copy
import re
from itertools import accumulate

import pytest
import torch
from support.convs import (
    CONVS,
    TYPES,
    WIDTH,
    assert_each_call_adds_to,
    assert_fuses,
    assert_results,
    moved,
    results,
    sample,
)
from support.layers import random_edges
from support.scripts import ROOT
from torch_geometric import EdgeIndex
from torch_geometric import nn as pyg
from torch_geometric.utils import to_torch_csr_tensor

import vicinal
import vicinal.torch as ours
from vicinal.torch._lazy import tiles

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:The usage of")

NOT_FUSED = {"DNAConv"}
# These need compiled packages beside PyG, or are no layers of message passing.
LEFT_OUT = {"DynamicEdgeConv", "GravNetConv", "PANConv", "SplineConv", "XConv", "FusedGATConv"}
LEFT_OUT |= {"CuGraphGATConv", "CuGraphRGCNConv", "CuGraphSAGEConv", "WLConv", "MeshCNNConv"}


@pytest.mark.parametrize("name", CONVS)
@pytest.mark.parametrize("edges_learn", [True, False])
def test_a_convolution_fuses_and_gives_what_it_gave(device, name, edges_learn):
    (make, arguments), graph = CONVS[name], sample()
    for on_edges in graph.attr, graph.wide_attr, graph.weight, graph.pos:
        on_edges.requires_grad_(edges_learn)
    fused = assert_fuses(make(), arguments(graph), device, strict=name not in NOT_FUSED)
    assert any(ours.explain(fused).reasons.values()) == (name in NOT_FUSED)


def test_the_manual_lists_the_classes_that_are_tested():
    tested = {name.split("-")[0] for name in CONVS}
    assert tested | LEFT_OUT == set(pyg.conv.__all__) - {"MessagePassing"}
    manual = (ROOT / "docs" / "torch.md").read_text()
    for outcome, names in ("fused", tested - NOT_FUSED), ("as PyG runs it", NOT_FUSED):
        row = f"| {outcome} | {', '.join(f'`{name}`' for name in sorted(names, key=str.lower))} |"
        assert row in manual, f"docs/torch.md needs the row\n{row}"
    assert re.search(rf"\b{len(tested - NOT_FUSED)} of PyG's", manual)


@pytest.mark.parametrize("name", ["GINEConv", "TransformerConv", "ResGatedGraphConv", "PNAConv"])
def test_no_array_of_edges_by_width_is_made(device, name):
    graph = sample(count=20_000)
    graph.attr.requires_grad_(False)
    make, arguments = CONVS[name]
    for layer, stores in (make(), True), (ours.fuse(make(), strict=True), False):
        given = moved(arguments(graph), device)
        layer.to(device)(*given)  # planning takes a GPU as much for a moment
        with torch.profiler.profile(profile_memory=True) as profile:
            layer(*given).sum().backward()
        sizes = [
            max(it.self_cpu_memory_usage, it.self_device_memory_usage) for it in profile.events()
        ]
        assert (max(sizes) >= 4 * 8 * graph.edges.size(1)) == stores


@pytest.mark.parametrize(
    "name",
    ["EdgeConv", "NNConv-wide", "PNAConv-deep", "PointNetConv", "PointTransformerConv", "GINEConv"],
)
def test_networks_on_edges_run_in_tiles_on_a_large_graph(device, monkeypatch, name):
    monkeypatch.setattr(tiles, "tile_bytes", lambda _: 20_000)
    counts, run = [], tiles.run_in_tiles
    monkeypatch.setattr(tiles, "run_in_tiles", lambda *it: (counts.append(len(it[1])), run(*it)))
    make, arguments = CONVS[name]
    assert_fuses(make(), arguments(sample(count=1500)), device)
    assert max(counts) > 3


def test_every_call_on_a_large_graph_frees_its_tiles(device, monkeypatch):
    monkeypatch.setattr(tiles, "tile_bytes", lambda _: 20_000)
    make, arguments = CONVS["EdgeConv"]
    layer = ours.fuse(make().to(device), strict=True)
    given = [it.to(device) for it in arguments(sample(count=1500))]
    layer(*given)
    for _ in range(3):
        with torch.profiler.profile(profile_memory=True) as profile:
            layer(*given)
        events = sorted(profile.events(), key=lambda it: it.time_range.start)
        held = accumulate(it.self_cpu_memory_usage + it.self_device_memory_usage for it in events)
        assert max(held) < 4 * WIDTH * 1500


@pytest.mark.parametrize(
    "aggr",
    [
        *("sum", "mean", "max", "min", "std", "var", "softmax", "powermean"),
        lambda: pyg.aggr.SoftmaxAggregation(0.7, learn=True, channels=WIDTH),
        lambda: pyg.aggr.SoftmaxAggregation(2.0, semi_grad=True),
        lambda: pyg.aggr.VarAggregation(semi_grad=True),
        lambda: pyg.aggr.PowerMeanAggregation(2.5, learn=True),
        lambda: pyg.aggr.MultiAggregation(["mean", "std", "softmax"], mode="sum"),
        lambda: pyg.aggr.AttentionalAggregation(torch.nn.Linear(WIDTH, 1)),
        lambda: pyg.aggr.VariancePreservingAggregation(),
    ],
)
def test_aggregations(device, aggr):
    graph = sample()
    layer = pyg.GINEConv(
        torch.nn.Linear(WIDTH, 4), edge_dim=5, aggr=aggr() if callable(aggr) else aggr
    )
    layer.lin.bias.data += 3  # so that messages seldom tie at 0
    assert_fuses(
        layer, (graph.x, graph.edges, graph.attr), device, tolerance=1e-3
    )  # a variance cancels


@pytest.mark.parametrize("name", ["SAGEConv", "GATv2Conv", "TransformerConv", "GENConv", "CGConv"])
@pytest.mark.parametrize(
    "sizes", [(30, 7, 100), (5, 40, 100), (9, 9, 9), (1, 1, 4), (4, 3, 1), (4, 3, 0)]
)
def test_bipartite_graphs_and_sizes_that_happen_to_be_equal(device, name, sizes):
    torch.manual_seed(0)
    sources, targets, count = sizes
    pair = [torch.randn(nodes, 9, requires_grad=True) for nodes in (sources, targets)]
    layer = pyg.CGConv((9, 9)) if name == "CGConv" else getattr(pyg, name)((9, 9), 9)
    assert_fuses(layer.eval(), (tuple(pair), random_edges(sources, targets, count)), device)


@pytest.mark.parametrize("options", [{"num_bases": 2}, {"aggr": "max", "root_weight": False}])
def test_relations_that_are_unused_or_changed(device, options):
    graph = sample()
    theirs = pyg.RGCNConv((WIDTH, 3), 4, 5, **options)
    mine = ours.fuse(copy.deepcopy(theirs).to(device), strict=True)
    edges, types = moved((graph.edges, 2 * graph.edge_type), device)
    for _ in range(2):
        wanted = results(theirs, ((graph.x, graph.pos), edges.cpu(), types.cpu()), "cpu")
        found = results(mine, ((graph.x, graph.pos),), device, call=lambda x: mine(x, edges, types))
        assert_results(found, wanted)
        types.data[:50] = 3
    with pytest.raises(vicinal.InputError, match="not from 0 to 4"):
        mine(moved((graph.x, graph.pos), device), edges, types + 1)


MODELS = {
    "GCN": lambda: pyg.GCN(WIDTH, 16, 3, 4, jk="cat"),
    "GraphSAGE": lambda: pyg.GraphSAGE(WIDTH, 16, 2, norm="layer_norm"),
    "GIN": lambda: pyg.GIN(WIDTH, 16, 2),
    "GAT": lambda: pyg.GAT(WIDTH, 16, 2, v2=True, heads=2),
    "EdgeCNN": lambda: pyg.EdgeCNN(WIDTH, 24, 2, act="tanh"),
    "Sequential": lambda: pyg.Sequential(
        "x, edges", [(pyg.GCNConv(WIDTH, 8), "x, edges -> x"), (pyg.LEConv(8, 4), "x, edges -> x")]
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_ready_made_models(device, name):
    graph = sample()
    assert_fuses(MODELS[name](), (graph.x, graph.edges), device)


@pytest.mark.parametrize("fuses_first", [False, True])
def test_to_hetero_before_or_after(device, fuses_first):
    graph, model = sample(), pyg.GraphSAGE((-1, -1), 8, 2)
    theirs = pyg.to_hetero(model, TYPES)
    mine = (
        pyg.to_hetero(ours.fuse(model), TYPES) if fuses_first else ours.fuse(copy.deepcopy(theirs))
    )
    for lazy in mine, theirs:
        lazy(graph.xs, graph.typed)
    mine.load_state_dict(theirs.state_dict())
    arguments = graph.xs, graph.typed
    assert_results(results(mine.to(device), arguments, device), results(theirs, arguments, "cpu"))
    assert [*ours.explain(mine).reasons.values()] == [None] * 6


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "GATConv", "TransformerConv", "GraphConv"])
@pytest.mark.parametrize("form", ["EdgeIndex", "sorted", "csr", "Graph", "SparseTensor"])
def test_every_form_of_a_graph(device, name, form):
    graph = sample()
    edges, nodes = graph.edges.unique(dim=1).contiguous(), len(graph.x)
    weights = torch.rand(edges.size(1)) + 0.5

    def given(device, is_ours):
        ends, values = edges.to(device), weights.to(device)
        if form == "SparseTensor":
            make = pytest.importorskip("torch_sparse").SparseTensor
            return [make(row=ends[1], col=ends[0], value=values, sparse_sizes=(nodes, nodes))]
        if form == "Graph":
            takes_weights = name in ("GCNConv", "GraphConv")
            return (
                [vicinal.Graph(ends, nodes, values)]
                if is_ours
                else [ends, values][: 1 + takes_weights]
            )
        if form == "csr":
            return [to_torch_csr_tensor(ends.flip(0), values, size=nodes)]
        index = EdgeIndex(ends, sparse_size=(nodes, nodes))
        return [index.sort_by("col")[0] if form == "sorted" else index]

    theirs = getattr(pyg, name)(WIDTH, 8)
    mine = ours.fuse(copy.deepcopy(theirs).to(device), strict=True)
    wanted = results(theirs, (graph.x,), "cpu", call=lambda x: theirs(x, *given("cpu", False)))
    with vicinal.profile() as profile:
        found = results(mine, (graph.x,), device, call=lambda x: mine(x, *given(device, True)))
    assert_results(found, wanted)
    assert profile.report["ops"]


@pytest.mark.parametrize(
    "name", ["GCNConv", "ChebConv", "SAGEConv", "GraphConv", "ResGatedGraphConv"]
)
def test_a_batch_of_signals_on_one_graph(device, name):
    graph, x = sample(), torch.randn(2, 3, 37, 6, requires_grad=True)
    layer = pyg.ChebConv(6, 4, 2) if name == "ChebConv" else getattr(pyg, name)(6, 4)
    assert_fuses(layer, (x, graph.edges), device)


@pytest.mark.parametrize("name", ["GATConv", "TransformerConv", "FAConv"])
def test_attention_weights_come_back_with_their_gradient(device, name):
    class Showing(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = CONVS[name][0]()

        def forward(self, *arguments):
            out, (edges, weights) = self.layer(*arguments, return_attention_weights=True)
            assert type(weights) is type(edges) is torch.Tensor
            return out, weights, edges.float()

    assert_fuses(Showing(), CONVS[name][1](sample()), device)


@pytest.mark.parametrize("heads", [1, 3, 40])
def test_the_weights_that_come_back_are_those_that_dropout_left(device, heads):
    graph = sample()
    layer = ours.fuse(pyg.GATConv(WIDTH, 2, heads, dropout=0.4, bias=False).to(device), strict=True)
    x = graph.x.to(device)
    out, (edges, weights) = layer(x, graph.edges.to(device), return_attention_weights=True)
    messages = weights.unsqueeze(2) * layer.lin(x).view(-1, heads, 2)[edges[0]]
    again = torch.zeros_like(out).index_add(0, edges[1], messages.flatten(1))
    torch.testing.assert_close(out, again)
    torch.testing.assert_close(
        *(torch.autograd.grad(it.square().sum(), x, retain_graph=True) for it in (out, again)),
        rtol=1e-4,
        atol=1e-4,
    )
    assert (weights == 0).float().mean().item() == pytest.approx(0.4, abs=0.08)


def test_lists_that_a_layer_makes_anew_are_planned_once(device, monkeypatch):
    from vicinal.torch import _planner

    made, topology = [], _planner.Topology
    monkeypatch.setattr(_planner, "Topology", lambda *it: made.append(0) or topology(*it))
    graph = sample(seed=77)  # or another test might have its plans
    x, edges, types = (it.to(device) for it in (graph.x, graph.edges, graph.edge_type))
    gcn, film = (ours.fuse(it.to(device)) for it in (MODELS["GCN"](), pyg.FiLMConv(WIDTH, 4, 3)))
    for _ in range(3):
        (gcn(x, edges) + film(x, edges, types)).sum().backward()
    assert len(made) == 1 + 3
    edges[0, :9] = 5
    torch.testing.assert_close(gcn(x, edges), copy.deepcopy(gcn)(x, edges.clone()))


@pytest.mark.parametrize("name", ["TransformerConv", "ResGatedGraphConv", "EdgeConv", "GCNConv"])
def test_biases_get_their_gradients_on_a_large_graph(device, name, monkeypatch):
    sums = []
    column_sums = ours._tall.column_sums
    monkeypatch.setattr(ours._tall, "LEAST_ROWS", 10)
    monkeypatch.setattr(ours._tall, "column_sums", lambda it: sums.append(it) or column_sums(it))
    assert_each_call_adds_to(sums, name, device)
