"""Fused models under the tools of torch and PyG."""

import copy
import io

import pytest
import torch
from support.convs import (
    CONVS,
    WIDTH,
    Doubled,
    assert_fuses,
    assert_results,
    moved,
    results,
    sample,
)
from support.layers import EXAMPLES, random_edges
from support.pyg import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric import nn as pyg
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn.models import SchNet

import vicinal.torch as ours

pytestmark = pytest.mark.filterwarnings("ignore:The usage of")

SOME = ["GCNConv", "GATConv", "TransformerConv", "GENConv", "EdgeConv", "PNAConv", "SAGEConv"]


def example(name):
    make, arguments = CONVS[name]
    given = arguments(sample())
    return make(), given


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()


def compiled(model, device, **options):
    """On the CPU, Inductor spends most of its time in the C++ compiler."""
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    return torch.compile(model, **{"backend": backend, "fullgraph": True, **options})


def test_fusing_leaves_the_model_as_it_was():
    model = pyg.GAT(WIDTH, 8, 2)
    before = repr(model), [*model.state_dict()], [*map(id, model.parameters())]
    assert ours.fuse(ours.fuse(model)) is model
    assert (repr(model), [*model.state_dict()], [*map(id, model.parameters())]) == before
    assert isinstance(model.convs[0], pyg.GATConv)
    assert "not fused" in ours.explain(pyg.GAT(WIDTH, 8, 2))


def test_explain_gives_each_layers_fate_and_savings():
    graph = sample()
    model = ours.fuse(pyg.GraphSAGE(WIDTH, 8, 2))
    assert "not been called" in ours.explain(model)
    model.convs[1].aggr_module = pyg.aggr.MedianAggregation()
    model(graph.x, graph.edges)
    said = ours.explain(model)
    assert said.saved_bytes == {"convs.0": 4 * WIDTH * graph.edges.size(1), "convs.1": 0}
    assert said.splitlines()[1].split() == ["convs.0", "SAGEConv", "20.7", "kB", "fused"]
    assert "needs its messages at hand" in said.reasons["convs.1"]


@pytest.mark.parametrize("name", ["sage", "gin", "gcn", "tag"])
def test_our_own_layers_save_what_pygs_do(name):
    x, edges = torch.randn(30, 6), random_edges(30, 30, 5000)
    saved = []
    for layer in EXAMPLES[name](ours), ours.fuse(EXAMPLES[name](pyg)):
        layer(x, edges)
        saved += ours.explain(layer).saved_bytes.values()
    assert saved[0] == pytest.approx(saved[1], rel=0.15)


@pytest.mark.parametrize("name", SOME)
def test_copies_and_saved_models_stay_fused(device, name):
    layer, given = example(name)
    fused, file = assert_fuses(layer, given, device), io.BytesIO()
    torch.save(fused, file)
    file.seek(0)
    for twin in copy.deepcopy(fused), torch.load(file, weights_only=False):
        # On a GPU, PyG's own gcn_norm adds up its degrees in any order.
        tolerance = 1e-6 if device.type == "cuda" else 0
        assert_results(results(twin, given, device), results(fused, given, device), tolerance)
        assert ours.explain(twin).saved_bytes == ours.explain(fused).saved_bytes != {name: 0}


# PyG's own MFConv raises under autocast.
@pytest.mark.parametrize("name", [name for name in CONVS if name != "MFConv"])
def test_autocast_gives_pygs_types_and_about_its_values(device, name):
    layer, given = example(name)
    layer, given = layer.to(device).eval(), moved(given, device, leaves=[])
    exact, fused = layer(*given), ours.fuse(copy.deepcopy(layer))
    with torch.autocast(device.type, torch.bfloat16):
        try:
            theirs = layer(*given)
        except RuntimeError:
            pytest.skip("PyG's own fails under autocast")
        mine = fused(*given)
    for a, b, c in zip(*map(torch.utils._pytree.tree_leaves, (mine, theirs, exact)), strict=True):
        assert a.dtype == b.dtype
        assert (a - c).norm() <= 2 * (b - c).norm() + 0.01 * c.norm()
        a.float().sum().backward(retain_graph=True)
    assert all(it.grad is None or it.grad.isfinite().all() for it in fused.parameters())


@pytest.mark.parametrize("name", SOME)
def test_a_fused_layer_compiles_whole_for_graphs_of_any_size(device, name):
    make, arguments = CONVS[name]
    theirs = make()
    mine = ours.fuse(copy.deepcopy(theirs).to(device), strict=True)
    whole = compiled(mine, device, dynamic=True)
    for nodes in 37, 50:
        given = arguments(sample(nodes, 7 * nodes))
        stance = "fail_on_recompile" if nodes == 50 else "default"
        with torch.compiler.set_stance(stance), torch.profiler.profile() as profile:
            found = results(mine, given, device, call=whole)
        assert_results(found, results(theirs, given, "cpu"))
        assert any(event.name == "vicinal::messages" for event in profile.events())


class Keeping(pyg.MessagePassing):
    def __init__(self, does):
        super().__init__()
        self.does, self.slope, self.log = does, 0.1, []

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        out = torch.nn.functional.leaky_relu(x_j - x_i, self.slope)
        if self.does == "attribute":
            self.last = out.sum(1)
        if self.does == "list":
            self.log.append(out.sum(1))
        out = Doubled.apply(out) if self.does == "function" else out
        return out * 2 if self.does == "branch" and out.sum() > 0 else out


@pytest.mark.parametrize("does", ["attribute", "list", "branch", "function"])
def test_compiled_code_follows_attributes_and_keeps_side_effects(device, does):
    graph = sample()
    theirs, mine = Keeping(does), ours.fuse(Keeping(does))
    whole = compiled(mine, device, fullgraph=does != "branch")
    for slope in 0.1, 0.5, 0.7:
        theirs.slope = mine.slope = slope
        given = graph.x, graph.edges
        assert_results(results(mine, given, device, call=whole), results(theirs, given, "cpu"))
        if does in ("attribute", "list"):
            kept = [it.last if does == "attribute" else it.log[-1] for it in (mine, theirs)]
            assert_close(kept[0].cpu(), kept[1])


@pytest.mark.parametrize("name", ["GATv2Conv", "EdgeConv"])
@pytest.mark.parametrize("way", ["reentrant", "plain", "compiled"])
def test_checkpointed_activations(device, name, way):
    def wrap(model):
        def call(*given):
            return checkpoint(model, *given, use_reentrant=way == "reentrant")

        return compiled(call, device) if way == "compiled" else call

    layer, given = example(name)
    layer.dropout = 0.3
    fused, found = ours.fuse(layer.to(device), strict=True), []
    for call in fused, wrap(fused):
        if way == "compiled":
            layer.dropout = 0.0  # which draws in its own way
        leaves = []
        torch.manual_seed(0)
        call(*moved(given, device, leaves=leaves)).square().sum().backward()
        found.append(torch.cat([it.grad.flatten() for it in (*leaves, *fused.parameters())]))
        fused.zero_grad()
    assert_close(*found)


@pytest.mark.parametrize("name", [*SOME, "CGConv", "GINEConv", "RGCNConv", "PointTransformerConv"])
def test_second_gradients(device, name):
    def penalty(model):
        def call(x, *others):
            out = model(x, *others)
            return torch.autograd.grad(out.sin().sum(), x, create_graph=True)[0]

        return call

    theirs, given = example(name)
    mine = ours.fuse(copy.deepcopy(theirs).to(device), strict=True)
    wanted = results(theirs, given, "cpu", call=penalty(theirs))
    assert_results(results(mine, given, device, call=penalty(mine)), wanted, 5e-4)


def test_schnet_learns_from_forces(device):
    def neighbours(pos, _):
        edges = (torch.cdist(pos, pos) < 2).fill_diagonal_(False).nonzero().t()
        return edges, (pos[edges[0]] - pos[edges[1]]).norm(dim=1)

    def forces(model):
        return lambda z, pos: torch.autograd.grad(model(z, pos).sum(), pos, create_graph=True)

    torch.manual_seed(0)
    theirs = SchNet(16, 16, 2, 8, interaction_graph=neighbours)
    mine = ours.fuse(copy.deepcopy(theirs).to(device), strict=True)
    given = torch.randint(1, 9, (20,)), torch.randn(20, 3, requires_grad=True)
    wanted = results(theirs, given, "cpu", call=forces(theirs))
    assert_results(results(mine, given, device, call=forces(mine)), wanted, 2e-4)


@pytest.mark.parametrize("model", [pyg.GCN, pyg.GAT, pyg.GraphSAGE])
def test_an_explainer_finds_the_same_edge_mask(device, model):
    graph, masks = sample(), []
    theirs = model(WIDTH, 8, 2, 3).to(device)
    mine = ours.fuse(copy.deepcopy(theirs), strict=True)
    task = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    for it in mine, theirs:
        torch.manual_seed(0)
        explainer = Explainer(it, GNNExplainer(8), "model", task, edge_mask_type="object")
        masks.append(explainer(graph.x.detach().to(device), graph.edges.to(device)).edge_mask)
    assert_close(*masks, 1e-3)
    mine(graph.x.to(device), graph.edges.to(device))
    assert min(ours.explain(mine).saved_bytes.values()) > 0


@pytest.mark.parametrize("name", SOME)
def test_inference_mode_and_torch_func(device, name):
    theirs, given = example(name)
    mine, (x, *others) = ours.fuse(copy.deepcopy(theirs.to(device))), moved(given, device)
    with torch.inference_mode():
        assert_close(mine(x * 1, *others), theirs(x, *others))
    assert_close(
        *(
            torch.func.grad(lambda rows, it=it: it(rows, *others).sin().sum())(x)
            for it in (mine, theirs)
        ),
        1e-4,
    )


def test_a_fused_layer_scripts_as_pygs_does():
    graph, layer = sample(), ours.fuse(pyg.SAGEConv(WIDTH, 4))
    assert_close(torch.jit.script(layer)(graph.x, graph.edges), layer(graph.x, graph.edges))


@pytest.mark.parametrize("name", ["GINEConv", "TransformerConv", "EdgeConv", "SAGEConv"])
def test_a_step_replays_as_a_cuda_graph(cuda, name):
    layer, given = example(name)
    fused = ours.fuse(layer.to(cuda), strict=True)
    x, *others = moved(given, cuda)

    def step():
        return torch.autograd.grad(fused(x, *others).square().sum(), [*fused.parameters()])

    with torch.cuda.stream(torch.cuda.Stream()):
        step(), step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = step()
    x.mul_(-2)
    graph.replay()
    for found, wanted in zip(replayed, step(), strict=True):
        assert_close(found, wanted)
