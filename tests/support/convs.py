"""Each of PyG's convolution classes, with arguments that it can run on."""

import copy
from itertools import pairwise
from types import SimpleNamespace

import torch
from torch.nn import Linear, Sequential, Tanh
from torch_geometric import nn as pyg

import vicinal.torch as ours
from support.layers import random_edges, without_repeated_loops
from support.pyg import assert_close

WIDTH = 20
TYPES = ["user", "item"], [("user", "buys", "item"), ("item", "to", "user"), ("user", "to", "user")]


def network(*widths, activation=Tanh):
    layers = [(Linear(a, b), activation()) for a, b in pairwise(widths)]
    return Sequential(*sum(layers, ())[:-1])


class Doubled(torch.autograd.Function):
    """Its gradient is not that of its forward pass."""

    @staticmethod
    def forward(ctx, rows):
        return rows * 1

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2


def sample(nodes=37, count=260, seed=0):
    """A directed graph with a hub, repeats, self loops and lone nodes, and data on it."""
    torch.manual_seed(seed)
    edges = without_repeated_loops(random_edges(nodes - 3, nodes - 3, count))
    count = edges.size(1)

    def learnt(*shape):
        return torch.randn(shape, requires_grad=True)

    return SimpleNamespace(
        edges=edges,
        x=learnt(nodes, WIDTH),
        other=learnt(nodes, WIDTH),
        pos=learnt(nodes, 3),
        normal=learnt(nodes, 3),
        attr=learnt(count, 5),
        wide_attr=learnt(count, WIDTH),
        weight=(torch.rand(count) + 0.5).requires_grad_(),
        edge_type=torch.randint(3, (count,)),
        node_type=torch.randint(2, (nodes,)),
        xs={"user": learnt(nodes, WIDTH), "item": learnt(11, WIDTH)},
        typed={
            kind: random_edges(*({"user": nodes, "item": 11}[kind[end]] for end in (0, 2)), 90)
            for kind in TYPES[1]
        },
    )


def plain(g):
    return g.x, g.edges


def weighted(g):
    return g.x, g.edges, g.weight


def attributed(g):
    return g.x, g.edges, g.attr


def typed(g):
    return g.x, g.edges, g.edge_type


def placed(g):
    return g.x, g.pos, g.edges


def pna(**options):
    scalers = ["identity", "amplification", "attenuation"]
    degrees = torch.tensor([3, 5, 9, 2])
    return pyg.PNAConv(WIDTH, 8, ["mean", "min", "max", "std"], scalers, degrees, **options)


W = WIDTH
# By the class's name, and after a hyphen the variant's.
CONVS = {
    "AGNNConv": (pyg.AGNNConv, plain),
    "AntiSymmetricConv": (lambda: pyg.AntiSymmetricConv(W, num_iters=2), plain),
    "APPNP": (lambda: pyg.APPNP(2, 0.1), weighted),
    "ARMAConv": (lambda: pyg.ARMAConv(W, 8, 2, 2), weighted),
    "CGConv": (lambda: pyg.CGConv(W, 5), attributed),
    "ChebConv": (lambda: pyg.ChebConv(W, 8, 3), plain),
    "ClusterGCNConv": (lambda: pyg.ClusterGCNConv(W, 8, 0.5), plain),
    "DirGNNConv": (lambda: pyg.DirGNNConv(pyg.SAGEConv(W, 8)), plain),
    "DNAConv": (lambda: pyg.DNAConv(W, 2, 2), lambda g: (torch.stack([g.x, g.other], 1), g.edges)),
    "EdgeConv": (lambda: pyg.EdgeConv(network(2 * W, 24, 18)), plain),
    "EdgeConv-sum": (lambda: pyg.EdgeConv(network(2 * W, 24, 18), "mean"), plain),
    "EGConv": (lambda: pyg.EGConv(W, 8, ["symnorm", "max", "std"], 2, 2), plain),
    "FAConv": (lambda: pyg.FAConv(W), lambda g: (g.x, g.other, g.edges)),
    "FastRGCNConv": (lambda: pyg.FastRGCNConv(W, 8, 3, num_bases=2), typed),
    "FeaStConv": (lambda: pyg.FeaStConv(W, 8, 3), plain),
    "FiLMConv": (lambda: pyg.FiLMConv(W, 8, 3), typed),
    "GATConv": (lambda: pyg.GATConv(W, 8, 3), plain),
    "GATConv-edges": (lambda: pyg.GATConv(W, 1, 3, edge_dim=5), attributed),
    "GatedGraphConv": (lambda: pyg.GatedGraphConv(W, 2), weighted),
    "GATv2Conv": (lambda: pyg.GATv2Conv(W, 8, 3, edge_dim=5), attributed),
    "GCN2Conv": (lambda: pyg.GCN2Conv(W, 0.1, 0.5, 2), lambda g: (g.x, g.other, g.edges)),
    "GCNConv": (lambda: pyg.GCNConv(W, 8), weighted),
    "GCNConv-reversed": (lambda: pyg.GCNConv(W, 8, flow="target_to_source"), plain),
    "GENConv": (lambda: pyg.GENConv(W, W, learn_t=True, norm="layer", edge_dim=5), attributed),
    "GENConv-power": (
        lambda: pyg.GENConv(W, W, "powermean", p=1.7, learn_p=True, norm=None),
        plain,
    ),
    "GeneralConv": (lambda: pyg.GeneralConv(W, 8, 5, heads=2, attention=True), attributed),
    "GINConv": (lambda: pyg.GINConv(network(W, 8), train_eps=True), plain),
    "GINEConv": (lambda: pyg.GINEConv(network(W, 8), edge_dim=5), attributed),
    "GINEConv-wide": (lambda: pyg.GINEConv(network(W, 8)), lambda g: (g.x, g.edges, g.wide_attr)),
    "GMMConv": (lambda: pyg.GMMConv(W, 8, 5, 3), attributed),
    "GPSConv": (lambda: pyg.GPSConv(W, pyg.GINConv(network(W, W)), norm=None), plain),
    "GraphConv": (lambda: pyg.GraphConv(W, 8, "max"), weighted),
    "HANConv": (lambda: pyg.HANConv(W, 8, TYPES, 2), lambda g: (g.xs, g.typed)),
    "HEATConv": (
        lambda: pyg.HEATConv(W, 8, 2, 3, 4, 5, 6, 2),
        lambda g: (g.x, g.edges, g.node_type, g.edge_type, g.attr),
    ),
    "HeteroConv": (
        lambda: pyg.HeteroConv({kind: pyg.TransformerConv(W, 4, 2) for kind in TYPES[1]}),
        lambda g: (g.xs, g.typed),
    ),
    "HGTConv": (lambda: pyg.HGTConv(W, 8, TYPES, 2), lambda g: (g.xs, g.typed)),
    "HypergraphConv": (lambda: pyg.HypergraphConv(W, 8), plain),
    "LEConv": (lambda: pyg.LEConv(W, 8), weighted),
    "LGConv": (pyg.LGConv, plain),
    "MFConv": (lambda: pyg.MFConv(W, 8, 4), plain),
    "MixHopConv": (lambda: pyg.MixHopConv(W, 8), weighted),
    "NNConv": (lambda: pyg.NNConv(W, 8, network(5, 12, W * 8), "mean"), attributed),
    "NNConv-wide": (lambda: pyg.NNConv(W, 8, network(5, 19, W * 8), "max"), attributed),
    "PDNConv": (lambda: pyg.PDNConv(W, 8, 5, 7), attributed),
    "PNAConv": (lambda: pna(edge_dim=5), attributed),
    "PNAConv-towers": (lambda: pna(edge_dim=5, towers=2, divide_input=True), attributed),
    "PNAConv-deep": (lambda: pna(pre_layers=2, act="tanh"), plain),
    "PointGNNConv": (
        lambda: pyg.PointGNNConv(network(W, 3), network(W + 3, 18, 8), network(8, W)),
        placed,
    ),
    "PointNetConv": (lambda: pyg.PointNetConv(pyg.MLP([W + 3, 18, 8], act="tanh")), placed),
    "PointTransformerConv": (lambda: pyg.PointTransformerConv(W, 8, attn_nn=network(8, 8)), placed),
    "PPFConv": (
        lambda: pyg.PPFConv(network(W + 4, 8), add_self_loops=False, aggr="sum"),
        lambda g: (g.x, g.pos, g.normal, g.edges),
    ),
    "ResGatedGraphConv": (lambda: pyg.ResGatedGraphConv(W, 8, edge_dim=5), attributed),
    "RGATConv": (lambda: pyg.RGATConv(W, 4, 3, heads=2), typed),
    "RGCNConv": (lambda: pyg.RGCNConv(W, 8, 3), typed),
    "RGCNConv-blocks": (lambda: pyg.RGCNConv(W, 8, 3, num_blocks=2, aggr="sum"), typed),
    "SAGEConv": (lambda: pyg.SAGEConv(W, 8), plain),
    "SAGEConv-several": (lambda: pyg.SAGEConv(W, 8, ["sum", "mean", "min", "max", "var"]), plain),
    "SGConv": (lambda: pyg.SGConv(W, 8, 2), weighted),
    "SignedConv": (
        lambda: pyg.SignedConv(W, 8, True),
        lambda g: (g.x, g.edges[:, ::2], g.edges[:, 1::2]),
    ),
    "SimpleConv": (lambda: pyg.SimpleConv("softmax", "cat"), weighted),
    "SSGConv": (lambda: pyg.SSGConv(W, 8, 0.1, 2), weighted),
    "SuperGATConv": (lambda: pyg.SuperGATConv(W, 8, 2).eval(), plain),
    "TAGConv": (lambda: pyg.TAGConv(W, 8, 2), plain),
    "TransformerConv": (lambda: pyg.TransformerConv(W, 8, 3, edge_dim=5, beta=True), attributed),
    "WLConvContinuous": (pyg.WLConvContinuous, weighted),
}


def moved(values, device, dtype=None, leaves=None):
    """Copies, in the same containers. Those that take a gradient are added to the leaves."""

    def move(tensor):
        copy = tensor.detach().to(device, dtype if tensor.is_floating_point() else None, copy=True)
        if tensor.requires_grad and leaves is not None:
            leaves.append(copy.requires_grad_())
        return copy

    return torch.utils._pytree.tree_map_only(torch.Tensor, move, values)


def results(model, arguments, device, dtype=torch.float32, call=None):
    """The outputs, and the gradients at every argument and parameter."""
    leaves = []
    out = (model if call is None else call)(*moved(arguments, device, dtype, leaves))
    outs = [it for it in torch.utils._pytree.tree_leaves(out) if it.is_floating_point()]
    generator = torch.Generator().manual_seed(1)
    loss = sum((it * torch.randn(it.shape, generator=generator).to(it)).sum() for it in outs)
    leaves += [it for it in model.parameters() if it.requires_grad]
    gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
    return [it.detach().cpu() for it in outs], [it.cpu() for it in gradients]


def assert_results(found, wanted, tolerance=5e-5):
    for kind, own, its in zip(("output", "gradient"), found, wanted, strict=True):
        # Some gradients are sums that cancel, and so are judged beside the others.
        scale = max(0.1, *(float(it.abs().max()) for it in its if it.numel() > 0)) / 5
        for number, (a, b) in enumerate(zip(own, its, strict=True)):
            assert a.shape == b.shape
            assert_close(a, b, tolerance, f"{kind} {number}", scale)


def assert_each_call_adds_to(seen, name, device):
    """The fused layer gives PyG's results, also in the later calls, which are replayed."""
    make, arguments = CONVS[name]
    layer, given = make(), arguments(sample())
    wanted = results(layer, given, "cpu")
    ours.fuse(layer.to(device), strict=True)
    for _ in range(4):
        seen.clear()
        assert_results(results(layer, given, device), wanted)
        assert seen


def assert_fuses(model, arguments, device, strict=True, wrap=lambda model: model, tolerance=5e-5):
    """Against the model as it was, on the CPU. Returns the fused one."""
    wanted = results(copy.deepcopy(model), arguments, "cpu")
    fused = ours.fuse(model.to(device), strict)
    assert_results(results(fused, arguments, device, call=wrap(fused)), wanted, tolerance)
    return fused
