"""Our layers beside PyG's."""

import torch
from hypothesis import strategies as st
from torch_geometric import nn as pyg

import vicinal.torch as ours
from support.pyg import assert_close

# Each layer with arguments that map 6 features to some width.
EXAMPLES = {
    "gcn": lambda nn: nn.GCNConv(6, 4),
    "sage": lambda nn: nn.SAGEConv(6, 4),
    "sage-max": lambda nn: nn.SAGEConv(6, 4, aggr="max"),
    "gin": lambda nn: nn.GINConv(torch.nn.Linear(6, 4), train_eps=True),
    "gat": lambda nn: nn.GATConv(6, 2, heads=3),
    "gatv2": lambda nn: nn.GATv2Conv(6, 3, heads=2),
    "sg": lambda nn: nn.SGConv(6, 2, K=2),
    "tag": lambda nn: nn.TAGConv(6, 2, K=2),
    "agnn": lambda nn: nn.AGNNConv(),
    "appnp": lambda nn: nn.APPNP(3, 0.1),
}

seeds = st.integers(0, 2**31)
node_counts = st.sampled_from([23, 1, 2, 70])
edge_counts = st.sampled_from([150, 0, 1, 9, 2500])


def random_edges(sources, targets, edges):
    """With a hub, repeats, self loops, and nodes that no edge reaches."""
    return torch.stack(
        [torch.randint(sources, (edges,)), (torch.rand(edges) ** 3 * targets).long()]
    )


def plain_sum(edges, x, weights=None):
    messages = x[edges[0]] if weights is None else x[edges[0]] * weights.unsqueeze(1)
    return torch.zeros_like(x).index_add(0, edges[1], messages)


def without_repeated_loops(edges):
    """PyG gives each loop of a node the gradient of the one whose weight counts."""
    is_loop = edges[0] == edges[1]
    return torch.cat([edges[:, is_loop].unique(dim=1), edges[:, ~is_loop]], 1)


def pair(make, device, seed=0):
    """Ours, and PyG's in float64 on the CPU. One seed must give both the same weights."""
    layers = []
    for module in (ours, pyg):
        torch.manual_seed(seed)
        layers.append(make(module))
    mine, theirs = layers
    assert list(mine.state_dict()) == list(theirs.state_dict())
    torch.testing.assert_close(mine.state_dict(), theirs.state_dict())
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter += torch.randn_like(parameter) / 4
    mine.load_state_dict(theirs.state_dict())
    return mine.to(device), theirs.double()


def run(function, arguments, device, dtype):
    """The result, and the gradients at every argument that takes one and at every parameter."""
    leaves = []

    def moved(value):
        if isinstance(value, tuple):
            return tuple(map(moved, value))
        if not isinstance(value, torch.Tensor):
            return value
        copy = value.detach().to(device, dtype if value.is_floating_point() else None, copy=True)
        if value.requires_grad:
            leaves.append(copy.requires_grad_())
        return copy

    out = function(*map(moved, arguments))
    leaves += list(function.parameters()) if isinstance(function, torch.nn.Module) else []
    slope = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    gradients = torch.autograd.grad(out, leaves, slope, materialize_grads=True) if leaves else []
    return [part.detach().cpu() for part in (out, *gradients)]


def assert_same(mine, theirs, arguments, device, tolerance=2e-5):
    found = run(mine, arguments, device, torch.float32)
    wanted = run(theirs, arguments, "cpu", torch.float64)
    # Some gradients are sums that cancel, and so are judged beside the others.
    scale = max((float(part.abs().max()) for part in wanted if part.numel() > 0), default=0)
    for number, (a, b) in enumerate(zip(found, wanted, strict=True)):
        assert a.shape == b.shape
        if b.numel() > 0:
            assert_close(a, b, tolerance, f"result {number}", scale / 5 if number > 0 else 0.1)
