"""Layers of known modules repeat their last call without its Python. That must never show."""

import copy
import gc
import weakref

import pytest
import torch
from support.convs import CONVS, WIDTH, assert_results, results, sample
from support.layers import EXAMPLES, pair, random_edges
from torch_geometric import nn as pyg

import vicinal.torch as ours
from vicinal.torch._lazy import dispatch

pytestmark = pytest.mark.filterwarnings("ignore:The usage of")


@pytest.fixture
def lazy_ops(monkeypatch):
    names, dispatched = [], dispatch.dispatched
    monkeypatch.setattr(dispatch, "dispatched", lambda *it: names.append(it[0]) or dispatched(*it))
    return names


@pytest.mark.parametrize("name", CONVS)
def test_batches_of_changing_sizes(device, name):
    make, arguments = CONVS[name]
    theirs = make()
    mine = ours.fuse(copy.deepcopy(theirs).to(device))
    # Some counts are equal by chance.
    for seed, (nodes, count) in enumerate([(37, 99), (30, 150), (50, 200), (WIDTH, 90), (40, 40)]):
        given = arguments(sample(nodes, count, seed))
        assert_results(results(mine, given, device), results(theirs, given, "cpu"), 2e-3)


@pytest.mark.parametrize("name", ["gat", "gatv2", "agnn", "transformer", "gcn"])
def test_a_third_call_records_nothing_and_gives_the_same_bits(device, lazy_ops, name):
    others = {
        "transformer": lambda _: pyg.TransformerConv(6, 2, 2),
        "gcn": lambda _: pyg.GCNConv(6, 2),
    }
    layer = ours.fuse((EXAMPLES | others)[name](ours).to(device))
    layer.dropout = 0.3
    for nodes in 20, 25, 30:
        given = torch.randn(nodes, 6, requires_grad=True), random_edges(nodes, nodes, 5 * nodes)
        lazy_ops.clear()
        torch.manual_seed(0)
        found = results(layer, given, device)
    assert not lazy_ops
    saved, twin = ours.explain(layer).saved_bytes, copy.deepcopy(layer)
    torch.manual_seed(0)
    assert_results(found, results(twin, given, device), 0)
    assert lazy_ops
    assert saved == ours.explain(twin).saved_bytes


@pytest.mark.parametrize(
    "change",
    [
        lambda it: setattr(it, "eps", 0.5),
        lambda it: setattr(it.aggr_module, "t", 3.0),
        lambda it: it.eval(),
        lambda it: it.mlp.__setitem__(2, torch.nn.Tanh()),
        lambda it: it.mlp.append(torch.nn.Sigmoid()),
        lambda it: it.lin_edge.register_forward_hook(lambda _, __, out: out.tanh()),
        lambda it: it.register_message_forward_hook(lambda _, __, out: out.tanh()),
        lambda it: setattr(
            it.lin_edge, "weight", torch.nn.Parameter(it.lin_edge.weight.detach() * 2)
        ),
        lambda it: it.lin_edge.weight.data.mul_(2),
        lambda it: it.lin_edge.weight.requires_grad_(True),
        lambda it: setattr(it, "message", lambda x_j, edge_attr: x_j),
    ],
)
def test_any_change_to_the_layer_takes_effect(device, lazy_ops, change):
    graph = sample()
    theirs, given = pyg.GENConv(WIDTH, WIDTH, edge_dim=5), (graph.x, graph.edges, graph.attr)
    theirs.lin_edge.weight.requires_grad_(False)
    mine = ours.fuse(copy.deepcopy(theirs).to(device))
    for step in range(6):
        if step == 3:
            assert not lazy_ops
            change(mine), change(theirs)
        lazy_ops.clear()
        assert_results(results(mine, given, device), results(theirs, given, "cpu"), 5e-4)


def test_graphs_with_one_edge_or_none_and_edges_that_change(device):
    mine, theirs = pair(EXAMPLES["gat"], device)
    fused, x = ours.fuse(copy.deepcopy(theirs).float().to(device)), torch.randn(9, 6)
    for count in 30, 30, 30, 0, 1, 30:
        given = x, random_edges(9, 9, count)
        for layer in mine, fused:
            assert_results(
                results(layer, given, device), results(theirs, given, "cpu", torch.float64)
            )
    x, edges = (it.to(device) for it in given)
    for _ in range(4):
        edges.data[1] = edges[1].roll(1)
        torch.testing.assert_close(mine(x, edges), copy.deepcopy(mine)(x, edges.clone()))


def test_a_replica_has_its_own_parameters(device):
    graph = sample()
    layer, given = ours.fuse(pyg.SAGEConv(WIDTH, 4).to(device)), (graph.x, graph.edges)
    for _ in range(3):
        results(layer, given, device)
    replica = layer._replicate_for_data_parallel()
    replica.lin_l = torch.nn.Linear(WIDTH, 4).to(device)
    assert_results(results(replica, given, device), results(copy.deepcopy(replica), given, device))


def test_a_layer_and_its_inputs_are_freed_without_the_collector(device):
    x, edges = torch.randn(9, 6, device=device), random_edges(9, 9, 30).to(device)
    layer = ours.fuse(pyg.GATConv(6, 2).to(device))
    layer(x, edges)  # torch's own first calls leave cycles
    gc.collect()
    gc.disable()
    try:
        for _ in range(3):
            layer(x, edges).sum().backward()
        weak = [weakref.ref(it) for it in (x, edges, layer.att_src)]
        del x, edges, layer
        assert [it() for it in weak] == [None] * 3
    finally:
        gc.enable()
