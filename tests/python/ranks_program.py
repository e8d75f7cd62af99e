"""Run by each rank of test_torchrun.py: a share must compute what the whole graph does."""

import copy
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
from support import tables
from support.convs import CONVS, moved, sample
from support.layers import EXAMPLES, random_edges, without_repeated_loops
from support.pyg import assert_close
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.data import Data
from torch_geometric.nn import SimpleConv, TransformerConv

import vicinal
import vicinal.torch as ours
from vicinal.torch._lazy import tiles

device, backend = torch.device(sys.argv[1]), sys.argv[2]
os.environ["NCCL_HOSTID"] = os.environ["RANK"]  # or NCCL refuses ranks that share a GPU
dist.init_process_group(backend)
rank, ranks = dist.get_rank(), dist.get_world_size()


class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lin = torch.nn.Linear(6, 5)

    def forward(self, x, graph):
        x = self.lin(x)
        size = len(x) if isinstance(graph, torch.Tensor) else None
        weights = ours.edge_softmax(graph, ours.edge_dot(graph, x), size)
        return ours.aggregate(graph, x, "gcn", weights) + ours.aggregate(graph, x, "mean", weights)


class Reversing(SimpleConv):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index.flip(0))


def check(layer, x, edges, share, weights=None, wrap=lambda model: model):
    layer = layer.to(device)
    model = DistributedDataParallel(copy.deepcopy(layer))
    whole, rows = x.clone().requires_grad_(), x[share.nodes].requires_grad_()
    wanted = layer(whole, edges, *[] if weights is None else [weights])
    found = wrap(model)(rows, share, *[] if weights is None else [weights[share.edges]])
    losses = wanted.square().mean(), share.mean(found.square())
    torch.autograd.backward(losses)
    assert_close(share.gather(found), wanted)
    assert_close(*losses)
    assert_close(share.gather(rows.grad) / ranks, whole.grad, 1e-4)
    for mine, its in zip(model.parameters(), layer.parameters(), strict=True):
        assert_close(mine.grad, its.grad, 1e-4, least_scale=0.01)


torch.manual_seed(0)
edges = without_repeated_loops(random_edges(90, 90, 3000)).to(device)
x, weights = torch.randn(90, 6, device=device), torch.rand(edges.size(1), device=device)
one_way = edges[:, (edges[0] >= 45) | (edges[1] < 45)]
for graph, partition in [
    (edges, "communities"),
    (one_way, (torch.arange(90) >= 45).long()),  # only rank 0 has a halo
    (edges, torch.full((90,), ranks - 1)),  # the others have nothing
]:
    share = ours.distribute(vicinal.Graph(graph, 90), partition=partition)
    for name, make in EXAMPLES.items():
        if name != "appnp":  # which has no parameters for DistributedDataParallel
            check(make(ours), x, graph, share)
    check(Own(), x, graph, share)
    check(ours.fuse(TransformerConv(6, 2, 2)), x, graph, share)
    check(ours.GCNConv(6, 3, aggr="softmax"), x, graph, share, weights[: graph.size(1)])
    for kind in ours.GATConv, ours.GATv2Conv:
        check(kind(6, 3, 2, edge_dim=1), x, graph, share, weights[: graph.size(1)])
    check(ours.GCNConv(6, 8, aggr="max"), x, graph, share, weights[: graph.size(1)])


def check_fused(name, data, share):
    """Against PyG's own layer on the whole graph."""
    make, arguments = CONVS[name]
    torch.manual_seed(0)
    theirs = make().to(device)
    model = ours.fuse(copy.deepcopy(theirs), strict=name != "DNAConv")
    own = {
        key: it[share.nodes if len(it) == 90 else share.edges]
        .detach()
        .requires_grad_(it.requires_grad)
        for key, it in vars(data).items()
        if key not in ("edges", "xs", "typed")
    }
    wanted = theirs(*arguments(data))
    found = model(*arguments(SimpleNamespace(edges=share, **own)))
    assert_close(share.gather(found), wanted, 1e-4, name)
    its = torch.autograd.grad(
        wanted.sin().sum(), [data.x, *theirs.parameters()], materialize_grads=True
    )
    mine = torch.autograd.grad(
        found.sin().sum(), [own["x"], *model.parameters()], materialize_grads=True
    )
    assert_close(share.gather(mine[0]), its[0], 2e-4, name)
    for a, b in zip(mine[1:], its[1:], strict=True):
        dist.all_reduce(a := a.contiguous())
        assert_close(a, b, 1e-3, name, 1)


# The others take several graphs, or statistics over all nodes or edges.
WHOLE = "DirGNN", "GPS", "HAN", "Hetero", "HGT", "Hypergraph", "PointNet", "Signed", "GCNConv-r"
data = SimpleNamespace(**moved(vars(sample(90, 700)), device, leaves=[]))
shares = [
    ours.distribute(vicinal.Graph(data.edges, 90), partition=it)
    for it in ("ranges", torch.zeros(90, dtype=int))
]
for name in CONVS:
    if not name.startswith(WHOLE):
        check_fused(name, data, shares[0])
for name in "GATConv", "GCNConv", "PNAConv":
    check_fused(name, data, shares[1])
with patch.object(tiles, "tile_bytes", lambda _: 8000):
    for name in "EdgeConv", "GINEConv":
        check_fused(name, data, shares[0])
with pytest.raises(vicinal.InputError, match="`flip` of a Share"):
    ours.fuse(Reversing())(data.x[shares[0].nodes], shares[0])

share, rows = ours.distribute(vicinal.Graph(edges, 90, weights), x.cpu().numpy(), device=device)
assert 0 < share.num_nodes < 90
for dtype, tolerance in (torch.float32, 1e-5), (torch.bfloat16, 0.03):
    found = share.gather(ours.APPNP(3, 0.1)(rows.to(dtype), share))
    assert_close(found, ours.APPNP(3, 0.1)(x, edges, weights), tolerance)
for kind in ours.GATConv, ours.GATv2Conv:
    found = []
    for graph, features in (share, rows), (edges, x):
        torch.manual_seed(1)
        features = features.bfloat16().requires_grad_()
        kind(6, 3, 2).to(features)(features, graph).square().sum().backward()
        found.append(features.grad)
    assert_close(share.gather(found[0]), found[1], 0.05)

data = ours.distribute(Data(x, edges, edge_weight=weights, y=torch.arange(90)), partition="ranges")
share = data.to(device).edge_index
assert torch.equal(data.y.cpu(), share.nodes)
assert torch.equal(data.edge_weight, weights[share.edges])
assert data.num_edges == share.num_edges
ids = torch.arange(9)
for name, held in {
    "train_idx": torch.arange(90),
    "train_nodes": ids,
    "seeds": ids.numpy(),
    "chosen": ids.tolist(),
    "split": {"train": ids},
}.items():
    with pytest.raises(vicinal.InputError, match=f"{name} seems to hold ids"):
        ours.distribute(Data(x, edges, **{name: held}))
names, years = [f"node {node}" for node in range(90)], torch.arange(90).numpy()
mine = ours.distribute(Data(x, edges, names=names, years=years, classes=3, y=ids[:1]))
assert mine.names == [names[node] for node in mine.edge_index.nodes]
assert mine.years.tolist() == mine.edge_index.nodes.tolist()
assert (mine.classes, mine.y.tolist()) == (3, [0])

changing = weights.clone()
for _ in range(2):  # only rank 0's weights change, and torch does not count that
    for reduce in "gcn", "sum", "max":
        found = share.gather(ours.aggregate(share, data.x, reduce, data.edge_weight))
        assert_close(found, ours.aggregate(edges, x, reduce, changing.clone()))
    changing[edges[1] == 0] *= 2
    if rank == 0:
        data.edge_weight.data.copy_(changing[share.edges])

for name in "gcn", "gat":
    compiled = {
        "wrap": lambda model: model.module.compile(fullgraph=True, backend="aot_eager") or model
    }
    check(EXAMPLES[name](ours), x, edges, share, **compiled)

# Each rank's generator differs, yet an edge's dropout must be the same in both passes.
torch.manual_seed(rank)
layer = DistributedDataParallel(ours.GATConv(6, 4, 2, dropout=0.5, bias=False).to(device)).module
torch.nn.init.zeros_(layer.att_src), torch.nn.init.zeros_(layer.att_dst)  # so it is linear
rows = data.x.clone().requires_grad_()
out = layer(rows, share)
gradient = torch.randn_like(out)
out.backward(gradient)
assert_close(share.mean((out * gradient).sum()), share.mean((rows * rows.grad).sum()), 1e-4)

nodes, listed = tables.planted()
nodes, listed = nodes.assign(split=["train", "valid", "test"] * 200), listed.assign(weight=0.5)
folder = TemporaryDirectory()
counted = tables.shuffled(nodes).assign(id=lambda it: it["id"] + 1)
files = tables.save(Path(folder.name), edges=listed.add([1, 1, 0]))
counted.to_csv(files / "nodes.csv", index=False)
shard = ours.read_shard(files, device=device)
share, whole = shard.share, vicinal.Graph(files)
features = torch.tensor(nodes[tables.FEATURES].to_numpy(), dtype=torch.float32, device=device)
assert 0 < share.num_edges < 0.6 * whole.num_edges
assert shard.ids == [str(node + 1) for node in share.nodes.tolist()]
assert torch.equal(share.gather(shard.x), features)
assert share.gather(shard.y).tolist() == nodes["label"].tolist()
assert share.gather(shard.val_mask).tolist() == (nodes["split"] == "valid").tolist()
assert set(whole.edge_index[1, share.edges]) <= set(share.nodes.tolist())
found = share.gather(ours.aggregate(share, shard.x, "sum"))
assert_close(found, ours.aggregate(whole, features, "sum"))
folder.cleanup()

with pytest.raises(vicinal.InputError, match="rank 1 has another graph"):
    ours.distribute(edges.roll(rank, 1), x)
dist.destroy_process_group()
print(f"rank {rank} agrees")
