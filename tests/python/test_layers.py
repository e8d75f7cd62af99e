"""The layers against PyG's, over random graphs and options: outputs and all gradients."""

import copy
import inspect
import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.layers import (
    EXAMPLES,
    assert_same,
    edge_counts,
    node_counts,
    pair,
    random_edges,
    seeds,
    without_repeated_loops,
)
from support.pyg import assert_close
from support.scripts import ROOT
from torch_geometric import EdgeIndex
from torch_geometric import nn as pyg
from torch_geometric.testing import assert_module
from torch_geometric.utils import to_torch_csr_tensor

import vicinal
import vicinal.torch as ours

pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:as in PyG")

flags = st.booleans()
widths = st.sampled_from([5, 1, 16, 37])
flows = st.sampled_from(["source_to_target", "target_to_source"])
reductions = st.sampled_from(["add", "mean", "max", "min"])
many = settings(max_examples=40)


def draw_graph(data, bipartite=False):
    """Sources' features, targets' features, and edges."""
    torch.manual_seed(data.draw(seeds))
    sources = data.draw(node_counts)
    targets = data.draw(node_counts) if bipartite else sources
    x = torch.randn(sources, data.draw(widths), requires_grad=data.draw(flags))
    other = torch.randn(targets, data.draw(widths), requires_grad=True) if bipartite else x
    return x, other, random_edges(sources, targets, data.draw(edge_counts))


def draw_options(data, **strategies):
    return data.draw(st.fixed_dictionaries({}, optional=strategies))


NORMALIZING = {
    "GCNConv": {"improved": flags, "cached": flags, "normalize": flags, "bias": flags},
    "SGConv": {"K": st.integers(0, 3), "add_self_loops": flags, "bias": flags},
    "TAGConv": {"K": st.integers(0, 3), "normalize": flags, "bias": flags},
    "APPNP": {"cached": flags, "add_self_loops": flags, "normalize": flags},
}


@pytest.mark.parametrize("name", NORMALIZING)
@many
@given(data=st.data())
def test_layers_that_normalize(device, name, data):
    x, _, edges = draw_graph(data)
    edges = without_repeated_loops(edges)
    options = draw_options(data, **NORMALIZING[name], flow=flows, aggr=reductions)
    if name == "GCNConv" and data.draw(flags):
        options["add_self_loops"] = False
    weights = None
    if data.draw(flags):
        is_learnt = (options.get("aggr") not in ("max", "min") or name == "GCNConv") and data.draw(
            flags
        )
        # Without a loop, PyG's gradient at a node of degree 0 is NaN.
        has_loops = name != "TAGConv" and options.get("add_self_loops", True)
        is_learnt &= has_loops or not options.get("normalize", True)
        weights = (torch.rand(edges.size(1)) + 0.25).requires_grad_(is_learnt)
    if options.get("aggr") in ("max", "min") and name != "GCNConv":
        x = x.detach()  # later hops tie at 0, where torch also counts the value it started from
    sizes = (2, 0.15) if name == "APPNP" else (x.size(1), data.draw(widths))
    mine, theirs = pair(lambda nn: getattr(nn, name)(*sizes, **options), device)
    assert_same(mine, theirs, (x, edges, weights), device)


@many
@given(data=st.data(), bipartite=flags)
def test_sage(device, data, bipartite):
    x, other, edges = draw_graph(data, bipartite)
    aggr = reductions | st.just(["mean", "max"])
    options = draw_options(
        data, aggr=aggr, normalize=flags, root_weight=flags, project=flags, bias=flags
    )
    sizes = ((x.size(1), other.size(1)) if bipartite else x.size(1)), data.draw(widths)
    mine, theirs = pair(lambda nn: nn.SAGEConv(*sizes, **options), device)
    if bipartite and data.draw(flags):
        arguments = (x, None), edges, (len(x), len(other))
    else:
        arguments = ((x, other) if bipartite else x), edges
    assert_same(mine, theirs, arguments, device, 1e-4)


@many
@given(data=st.data(), bipartite=flags)
def test_gin(device, data, bipartite):
    x, other, edges = draw_graph(data, bipartite)
    options = draw_options(data, eps=st.just(0.5), train_eps=flags, aggr=reductions)

    def make(nn):
        return nn.GINConv(torch.nn.Sequential(torch.nn.Linear(x.size(1), 3)), **options)

    inputs = (x, torch.randn(len(other), x.size(1), requires_grad=True)) if bipartite else x
    assert_same(*pair(make, device), (inputs, edges), device)


@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv"])
@many
@given(data=st.data(), bipartite=flags, attributed=flags)
def test_attention_with_heads(device, name, data, bipartite, attributed):
    x, other, edges = draw_graph(data, bipartite)
    options = draw_options(
        data,
        heads=st.integers(1, 5),
        concat=flags,
        negative_slope=st.just(0.05),
        add_self_loops=flags,
        bias=flags,
        residual=flags,
        fill_value=st.sampled_from([0.5, "add", "max"]),
    )
    if not bipartite:
        options |= draw_options(data, flow=flows)
        options |= draw_options(data, share_weights=flags) if name == "GATv2Conv" else {}
    attributes = None
    if attributed:
        if len(other) > len(x):
            options["fill_value"] = 0.5  # PyG cannot reduce the attributes then
        options["edge_dim"], attributes = 3, torch.randn(edges.size(1), 3, requires_grad=True)
    sizes = ((x.size(1), other.size(1)) if bipartite else x.size(1)), data.draw(widths)
    mine, theirs = pair(lambda nn: getattr(nn, name)(*sizes, **options), device)
    arguments = ((x, other) if bipartite else x), edges, attributes
    if bipartite and name == "GATConv" and data.draw(flags):
        arguments = (x, None), edges, attributes, (len(x), len(other))
    assert_same(mine, theirs, arguments, device, 1e-4)


@many
@given(data=st.data())
def test_agnn(device, data):
    x, _, edges = draw_graph(data)
    options = draw_options(data, requires_grad=flags, add_self_loops=flags, flow=flows)
    x = x.detach().requires_grad_()
    assert_same(*pair(lambda nn: nn.AGNNConv(**options), device), (x, edges), device, 1e-4)


@pytest.fixture
def graph():
    torch.manual_seed(3)
    return torch.randn(40, 6, requires_grad=True), random_edges(40, 40, 300)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_layer_prints_as_pygs_does(name):
    assert repr(EXAMPLES[name](ours)) == repr(EXAMPLES[name](pyg))


@pytest.mark.parametrize("name", ["APPNP", *(it for it in ours.__all__ if it.endswith("Conv"))])
def test_signatures_are_pygs(name):
    def described(module, method):
        parameters = inspect.signature(getattr(getattr(module, name), method)).parameters
        return [(one.name, one.default, one.kind) for one in parameters.values()]

    for method in ("__init__", "forward"):
        assert described(ours, method) == described(pyg, method)


@pytest.mark.parametrize("name", ["gat", "gatv2"])
def test_attention_weights_come_back_as_pygs_do(device, graph, name):
    x, edges = graph
    mine, theirs = pair(EXAMPLES[name], device)
    out, (ends, weights) = mine(x.to(device), edges.to(device), return_attention_weights=True)
    wanted, (its_ends, its_weights) = theirs(x.double(), edges, return_attention_weights=True)
    assert torch.equal(ends.cpu(), its_ends)
    assert_close(weights.cpu(), its_weights)
    assert_close(out.cpu(), wanted)


@pytest.mark.parametrize("name", ["gcn", "sage", "gin", "gat", "sg", "tag", "appnp"])
@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo, torch.sparse_csc])
def test_a_sparse_adj_t_means_what_it_means_to_pyg(device, graph, name, layout):
    x, edges = graph
    adj_t = to_torch_csr_tensor(edges.flip(0), torch.rand(edges.size(1)) + 0.5, size=len(x))
    mine, theirs = pair(EXAMPLES[name], device)
    given_form = adj_t.to_sparse_coo().to_sparse(layout=layout).to(device)
    assert_close(mine(x.to(device), given_form).cpu(), theirs(x.double(), adj_t.double()))


@pytest.mark.parametrize(
    "name", ["gcn", "sage", "gin", "gat", "gatv2", "sg", "tag", "agnn", "appnp"]
)
@pytest.mark.parametrize("has_values", [False, True])
def test_a_sparse_tensor_means_what_it_means_to_pyg(device, graph, name, has_values):
    x, edges = graph
    values = torch.rand(edges.size(1)) + 0.5 if has_values else None
    make = pytest.importorskip("torch_sparse").SparseTensor
    adj_t = make(row=edges[1], col=edges[0], value=values, sparse_sizes=(40, 40))
    mine, theirs = pair(EXAMPLES[name], device)
    assert_close(mine(x.to(device), adj_t.to(device)).cpu(), theirs.float()(x, adj_t))


@pytest.mark.parametrize("name", ["gat", "gatv2"])
def test_attention_weights_come_back_in_a_sparse_adj_t(device, graph, name):
    x, edges = graph
    adj_t = to_torch_csr_tensor(edges.flip(0), size=len(x))
    mine, theirs = pair(EXAMPLES[name], device)
    _, (matrix, weights) = mine(x.to(device), adj_t.to(device), return_attention_weights=True)
    _, (its_matrix, its_weights) = theirs.float()(x, adj_t, return_attention_weights=True)
    assert matrix.layout == its_matrix.layout
    assert_close(matrix.detach().cpu().to_dense(), its_matrix.detach().to_dense())
    assert_close(weights.cpu(), its_weights)


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.SAGEConv(6, 4, aggr="lstm"),
        lambda nn: nn.SAGEConv(6, 4, aggr="softmax", aggr_kwargs={"learn": True}),
        lambda nn: nn.SAGEConv(6, 4, aggr=["mean", "std"], aggr_kwargs={"mode": "sum"}),
        lambda nn: nn.SAGEConv(6, 4, aggr=pyg.aggr.MedianAggregation()),
        lambda nn: nn.GCNConv(6, 4, aggr="var", flow="target_to_source"),
        lambda nn: nn.GCNConv(6, 4, aggr=["sum", "mean"], bias=False),
        lambda nn: nn.GCNConv(6, 4, decomposed_layers=2),
        lambda nn: nn.GINConv(torch.nn.Linear(6, 2), aggr="powermean"),
        lambda nn: nn.GATConv(6, 4, 2, aggr="mean"),
        lambda nn: nn.GATv2Conv(6, 4, 2, aggr="softmax"),
    ],
)
def test_any_of_pygs_aggregations(device, graph, make):
    x, edges = graph
    assert_same(*pair(make, device), (x, edges[:, edges[1].argsort(stable=True)]), device, 1e-4)


@pytest.mark.parametrize("name", EXAMPLES)
def test_float64_runs_in_torchs_own_ops(device, graph, name):
    mine, theirs = pair(EXAMPLES[name], device)
    x, edges = graph[0].double(), graph[1]
    assert_close(mine.double()(x.to(device), edges.to(device)).cpu(), theirs(x, edges), 1e-12)
    assert "float64" in ours.explain(mine)


@pytest.mark.parametrize("name", [*EXAMPLES, "projected", "attended"])
def test_a_layer_passes_pygs_own_check_of_permutations_and_layouts(device, name):
    def combined(mode, **more):
        options = {"mode": mode, "mode_kwargs": {"in_channels": 6, "out_channels": 8, **more}}
        return lambda nn: nn.SAGEConv(6, 4, ["mean", "max", "softmax"], aggr_kwargs=options)

    others = {"projected": combined("proj"), "attended": combined("attn", num_heads=2)}
    torch.manual_seed(0)
    layer, x = (EXAMPLES | others)[name](ours).to(device), torch.randn(4, 6, device=device)
    edges = torch.tensor([[0, 1, 2, 3, 3], [1, 0, 1, 1, 2]], device=device)
    assert_module(layer, x, edges, expected_size=tuple(layer(x, edges).shape), atol=1e-6)


def test_layers_that_the_first_release_saved_still_run(graph):
    saved = torch.load(ROOT / "tests" / "fixtures" / "format-1" / "layers.pt", weights_only=False)
    assert saved.keys() == EXAMPLES.keys()
    for name, layer in saved.items():
        theirs = EXAMPLES[name](pyg).double()
        theirs.load_state_dict(layer.state_dict())
        assert_same(layer, theirs, graph, "cpu")


def test_gcn_takes_sparse_features(device, graph):
    x, edges = graph[0].detach().relu().to(device), graph[1].to(device)
    layer = ours.GCNConv(6, 9).to(device)
    assert_close(layer(x.to_sparse(), edges), layer(x, edges))


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_form_of_a_graph_gives_the_same_bits(device, graph, name):
    x, edges = (part.to(device) for part in graph)
    layer = EXAMPLES[name](ours).to(device)
    wanted = layer(x, edges)
    strided = edges.t().contiguous().t()
    for form in vicinal.Graph(edges, 40), edges.int(), edges.byte(), strided, EdgeIndex(edges):
        assert torch.equal(layer(x, form), wanted)


def test_a_graphs_own_weights_count_where_pyg_takes_weights(device, graph):
    x, edges = (part.to(device) for part in graph)
    weights = torch.rand(edges.size(1), device=device)
    weighted = vicinal.Graph(edges, 40, weights)
    gcn, sage = (EXAMPLES[name](ours).to(device) for name in ("gcn", "sage"))
    assert torch.equal(gcn(x, weighted), gcn(x, edges, weights))
    assert torch.equal(sage(x, weighted), sage(x, edges))


@pytest.mark.parametrize("name", ["gcn", "sage", "sage-max", "gin", "sg", "tag", "appnp"])
def test_a_batch_of_signals_on_one_graph(device, graph, name):
    x = torch.randn(2, 3, 40, 6, requires_grad=True)
    assert_same(*pair(EXAMPLES[name], device), (x, graph[1]), device)


@pytest.mark.parametrize("name", EXAMPLES)
def test_no_nodes_at_all(device, name):
    x = torch.empty(0, 6, device=device, requires_grad=True)
    out = EXAMPLES[name](ours).to(device)(x, torch.empty(2, 0, dtype=torch.long, device=device))
    out.sum().backward()
    assert len(out) == 0
    assert x.grad.shape == (0, 6)


@pytest.mark.parametrize(
    "name", ["GCNConv", "SAGEConv", "GATConv", "GATv2Conv", "SGConv", "TAGConv"]
)
def test_lazy_layers_take_their_width_from_the_first_call_or_a_state_dict(graph, name):
    x, edges = graph
    first, second = (getattr(ours, name)(-1, 2) for _ in range(2))
    out = first(x, edges)
    second.load_state_dict(first.state_dict())
    assert_close(second(x, edges), out)
    theirs = getattr(pyg, name)(6, 2)
    theirs.load_state_dict(first.state_dict())
    assert_close(out, theirs(x, edges))


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.GCNConv(6, 4, cached=True),
        lambda nn: nn.SGConv(6, 4, K=2, cached=True),
        lambda nn: nn.APPNP(2, 0.1, cached=True),
        lambda nn: nn.APPNP(2, 0.1, dropout=0.5, cached=True).eval(),
        lambda nn: nn.GCNConv(6, 4, cached=True, aggr="mean", flow="target_to_source"),
        lambda nn: nn.GCNConv(6, 4, cached=True, aggr="max"),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_cached_keeps_the_first_graph_until_a_reset_and_in_copies(device, graph, make, weighted):
    x, edges = graph[0], without_repeated_loops(graph[1])
    other, weights = edges[:, -50:], torch.rand(edges.size(1)) if weighted else None
    mine, theirs = pair(make, device)
    assert_same(mine, theirs, (x.detach(), edges, weights), device)
    twin = copy.deepcopy(mine)
    for layer in mine, twin, pickle.loads(pickle.dumps(mine)), copy.deepcopy(twin):
        assert_same(layer, copy.deepcopy(theirs), (x.detach(), other), device)
    theirs.reset_parameters()
    twin.reset_parameters()
    twin.load_state_dict(theirs.state_dict())
    assert_same(twin, theirs, (x, other), device)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ours.GATConv(6, 4, heads=2, dropout=0.3),
        lambda: ours.GATv2Conv(6, 4, heads=2, dropout=0.3),
        lambda: ours.APPNP(1, 0.1, dropout=0.3),
    ],
)
def test_dropout_follows_the_seed_and_averages_to_none(device, graph, make):
    x, edges = (part.detach().to(device) for part in graph)
    layer = make().to(device)

    def drawn(seed):
        torch.manual_seed(seed)
        return layer(x, edges)

    draws = torch.stack([drawn(seed) for seed in range(300)])
    assert torch.equal(drawn(0), draws[0])
    assert not torch.equal(draws[0], draws[1])
    assert_close(draws.mean(0), layer.eval()(x, edges), 0.12)


def test_the_gradient_sees_the_same_dropout_mask(device, graph):
    x, edges = (part.detach().to(device) for part in graph)
    layer = ours.GATConv(6, 4, heads=2, dropout=0.5, negative_slope=1).to(device)

    def loss(rows):
        torch.manual_seed(0)
        return layer(rows, edges).square().sum()

    step = torch.randn_like(x) / 300
    [gradient] = torch.autograd.grad(loss(x.requires_grad_()), x)
    assert_close((gradient * step).sum(), (loss(x + step) - loss(x - step)) / 2, 0.01)


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_floats_by_autocast_or_throughout(device, graph, name, dtype):
    x, edges = (part.detach().to(device) for part in graph)
    mine, theirs = pair(EXAMPLES[name], device)
    wanted = mine(x, edges)
    with torch.autocast(device.type, dtype):
        out = mine(x.requires_grad_(), edges)
        assert out.dtype == theirs.float().to(device)(x, edges).dtype
    out.float().sum().backward()
    assert x.grad.isfinite().all()
    assert_close(out, wanted, 0.04)
    narrow = mine.to(dtype)(x.to(dtype), edges)
    narrow.float().sum().backward()
    assert narrow.dtype == dtype
    assert_close(narrow, wanted, 0.04)


@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv"])
@pytest.mark.parametrize("copies", [5, 140])  # the second makes a list that is planned as large
def test_repeated_edges_are_dropped_one_by_one_as_in_pyg(device, name, copies):
    nodes = 1000
    targets = torch.arange(nodes).repeat(2 * copies)
    sources = (targets + torch.arange(2 * copies).repeat_interleave(nodes) % 2) % nodes
    edges, x = torch.stack([sources, targets]).to(device), torch.ones(nodes, 1, device=device)
    variances = []
    for module in ours, pyg:
        torch.manual_seed(0)
        layer = getattr(module, name)(1, 1, 4, dropout=0.5, add_self_loops=False).to(device)
        variances.append((layer(x, edges) / layer.eval()(x, edges)).var().item())
    assert variances == pytest.approx([1 / (2 * copies)] * 2, rel=0.1)


@pytest.mark.parametrize("count", [300, 300_000])
def test_both_passes_drop_the_same_repeats(device, count):
    """With equal scores the layer is linear, and the backward pass must be its transpose."""
    torch.manual_seed(0)
    edges = random_edges(8, 8, count).to(device)
    edges = torch.cat([edges, edges.flip(0)], 1)
    layer = ours.GATConv(1, 1, dropout=0.5, bias=False).to(device).requires_grad_(False)
    layer.att_src.zero_(), layer.att_dst.zero_(), layer.lin.weight.fill_(1)
    units = torch.eye(8, device=device).unsqueeze(2)

    def dropped(x):
        torch.manual_seed(1)
        return layer(x, edges)

    for _ in "quick", "tuned":
        matrix = torch.cat([dropped(unit) for unit in units], 1)
        jacobian = torch.autograd.functional.jacobian(dropped, units[0])
        assert_close(jacobian.view(8, 8), matrix, 1e-4)
