"""The loaders' batches, against PyG's utilities and the laws of their draws."""

import pickle
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GraphSAGE, SAGEConv, to_hetero
from torch_geometric.utils import degree, k_hop_subgraph, subgraph

from vicinal import InputError
from vicinal.torch import GCNConv, LinkNeighborLoader, NeighborLoader, _planner, fuse


@pytest.fixture
def data(device):
    torch.manual_seed(0)
    edges = torch.randint(200, (2, 1200))
    return Data(
        torch.randn(200, 4),
        edges,
        torch.randn(1200, 2),
        time=torch.randint(50, (200,)),
        day=torch.randint(50, (1200,)),
    ).to(device)


@pytest.fixture
def shop(device):
    torch.manual_seed(0)
    shop = HeteroData()
    shop["user"].x, shop["item"].x = torch.randn(50, 4), torch.randn(30, 4)
    bought = torch.stack([torch.randint(50, (300,)), torch.randint(30, (300,))])
    shop["user", "buys", "item"].edge_index = bought
    shop["item", "sold_to", "user"].edge_index = bought.flip(0)
    shop["user", "knows", "user"].edge_index = torch.randint(50, (2, 200))
    return shop.to(device)


def assert_is_part_of(batch, data):
    assert batch.x.equal(data.x[batch.n_id])
    assert batch.n_id[batch.edge_index].equal(data.edge_index[:, batch.e_id])
    assert batch.edge_attr.equal(data.edge_attr[batch.e_id])


def test_a_node_gets_its_fan_out_in_the_hop_after_it_is_met(data):
    degrees = degree(data.edge_index[1], 200)
    for batch in NeighborLoader(data, [4, 2], batch_size=16, shuffle=True):
        assert_is_part_of(batch, data)
        assert batch.n_id.device == data.x.device
        assert batch.n_id[: batch.batch_size].tolist() == batch.input_id.tolist()
        assert len(batch.n_id.unique()) == len(batch.n_id)
        assert len(batch.e_id.unique()) == len(batch.e_id) == sum(batch.num_sampled_edges)
        most = torch.tensor([4, 2, 0]).repeat_interleave(torch.tensor(batch.num_sampled_nodes))
        most = most.to(degrees)
        assert degree(batch.edge_index[1], len(most)).equal(degrees[batch.n_id].minimum(most))


def test_all_neighbors_give_the_whole_graphs_outputs_and_gradients(data):
    seeds, model = (
        data.time.new_tensor([5, 3, 100]),
        fuse(GraphSAGE(4, 8, 2).to(data.x), strict=True),
    )
    [batch] = NeighborLoader(data, [-1, -1], seeds, batch_size=3)
    assert batch.n_id.sort().values.equal(k_hop_subgraph(seeds, 2, data.edge_index)[0])
    counts = {f"num_sampled_{it}_per_hop": batch[f"num_sampled_{it}"] for it in ("nodes", "edges")}
    outputs = model(batch.x, batch.edge_index, **counts)[:3], model(data.x, data.edge_index)[seeds]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(
        *(torch.autograd.grad(it.sum(), model.parameters()) for it in outputs)
    )


@pytest.mark.parametrize(
    ("fanout", "options"),
    [
        (3, {}),
        (70, {}),
        (3, {"replace": True}),
        (1, {"weight_attr": "w"}),
        (4, {"weight_attr": "w", "replace": True}),
    ],
)
def test_draws_are_uniform_or_by_weight(device, fanout, options):
    torch.manual_seed(0)
    stars, rays = 3000, 80
    weights = torch.arange(rays) % 4.0 if "weight_attr" in options else torch.ones(rays)
    edges = torch.stack(
        [stars + torch.arange(rays).repeat(stars), torch.arange(stars).repeat_interleave(rays)]
    )
    data = Data(edge_index=edges, w=weights.repeat(stars), num_nodes=stars + rays).to(device)
    [batch] = NeighborLoader(data, [fanout], torch.arange(stars), batch_size=stars, **options)
    counts = (batch.e_id % rays).bincount(minlength=rays).double().cpu()
    expected = weights.double() / weights.sum() * stars * fanout
    assert counts[weights == 0].sum() == 0
    assert chisquare(counts[weights > 0], expected[weights > 0]).pvalue > 1e-3
    assert (len(batch.e_id.unique()) < len(batch.e_id)) == ("replace" in options)


@pytest.mark.parametrize("weights", [None, [1.0, 2.0, 3.0, 0.0, 6.0]])
def test_each_pair_is_drawn_as_two_draws_in_turn_give_it(device, weights):
    torch.manual_seed(0)
    stars, own = 6000, torch.tensor(weights or [1.0] * 5)
    targets = torch.arange(stars).repeat_interleave(5)
    data = Data(edge_index=targets.repeat(2, 1), w=own.repeat(stars), num_nodes=stars).to(device)
    [batch] = NeighborLoader(data, [2], batch_size=stars, weight_attr=weights and "w")
    low, high = (batch.e_id.cpu() % 5).view(-1, 2).sort().values.t()
    counts = (5 * low + high).bincount(minlength=25).view(5, 5).double()
    shares = own.double() / own.sum()
    in_turn = shares[:, None] * shares / (1 - shares[:, None])
    expected = stars * (in_turn + in_turn.t()).triu(1)
    assert chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


@pytest.mark.parametrize("attribute", ["time", "day"])
def test_no_edge_is_later_than_its_seed(data, attribute):
    times = data.day if attribute == "day" else data.time[data.edge_index[0]]
    options = {"time_attr": attribute, "batch_size": 200}
    if attribute == "day":
        options["input_time"] = data.time
    [batch] = NeighborLoader(data, [3, 3], **options)
    assert_is_part_of(batch, data)
    assert batch.batch[batch.edge_index[0]].equal(batch.batch[batch.edge_index[1]])
    assert (times[batch.e_id] <= data.time[batch.batch[batch.edge_index[1]]]).all()

    [batch] = NeighborLoader(data, [2], temporal_strategy="last", **options)
    for seed in range(200):
        earlier = times[(data.edge_index[1] == seed) & (times <= data.time[seed])]
        assert sorted(times[batch.e_id[batch.edge_index[1] == seed]]) == sorted(earlier)[-2:]


def test_induced_and_bidirectional_subgraphs(data):
    batch = next(iter(NeighborLoader(data, [2, 2], batch_size=8, subgraph_type="induced")))
    assert_is_part_of(batch, data)
    within = subgraph(batch.n_id, data.edge_index, return_edge_mask=True)[2]
    assert batch.e_id.sort().values.equal(within.nonzero()[:, 0])
    batch = next(iter(NeighborLoader(data, [2, 2], batch_size=8, subgraph_type="bidirectional")))
    assert Data(edge_index=batch.edge_index, num_nodes=batch.num_nodes).is_undirected()


def test_each_relation_has_its_own_fan_outs(shop):
    fanouts = dict(zip(shop.edge_types, [[0, 2], [3, 0], [1, 1]], strict=True))
    batch = next(iter(NeighborLoader(shop, fanouts, "user", batch_size=10)))
    for (source, name, target), edges in batch.edge_index_dict.items():
        ends = torch.stack([batch[source].n_id[edges[0]], batch[target].n_id[edges[1]]])
        assert ends.equal(shop[name].edge_index[:, batch[name].e_id])
        assert max(Counter(edges[1].tolist()).values()) == max(fanouts[source, name, target])
    model = to_hetero(GraphSAGE(4, 8, 2), shop.metadata()).to(shop["user"].x)
    batch = next(iter(NeighborLoader(shop, [-1, -1], "item", batch_size=10)))
    torch.testing.assert_close(
        *(model(it.x_dict, it.edge_index_dict)["item"][:10] for it in (batch, shop))
    )


@pytest.mark.parametrize("disjoint", [False, True])
def test_links_come_with_their_negatives(data, shop, disjoint):
    options = {"neg_sampling_ratio": 1, "batch_size": 32, "disjoint": disjoint}
    batch = next(iter(LinkNeighborLoader(data, [3, 3], **options)))
    assert_is_part_of(batch, data)
    assert batch.edge_label.tolist() == [1] * 32 + [0] * 32
    assert batch.n_id[batch.edge_label_index[:, :32]].equal(data.edge_index[:, :32])
    batch = next(iter(LinkNeighborLoader(shop, [3], ("user", "buys", "item"), **options)))
    items = batch["item"].n_id[batch["buys"].edge_label_index[1, :32]]
    assert items.equal(shop["buys"].edge_index[1, :32])


@pytest.mark.parametrize("kind", [SAGEConv, GCNConv, None])
def test_a_batch_comes_with_the_topology_that_the_model_needs(data, monkeypatch, kind):
    made, topology = [], _planner.Topology
    monkeypatch.setattr(_planner, "Topology", lambda *it: made.append(0) or topology(*it))
    model = kind and fuse(kind(4, 8).to(data.x.device))
    in_loader, in_model = [], []
    for batch in NeighborLoader(data, [3, 3], batch_size=50):
        in_loader.append(len(made))
        if model:
            model(batch.x, batch.edge_index).sum().backward()
        in_model.append(len(made) - in_loader[-1])
        made.clear()
    assert in_loader == ([1, 1, 1, 1] if model else [1, 0, 0, 0])
    assert in_model == [kind is GCNConv, 0, 0, 0]


def test_a_seed_repeats_the_draws_in_workers_and_copies_too(data):
    def drawn(loader, seed):
        torch.manual_seed(seed)
        return [batch.e_id.tolist() for batch in loader]

    for workers in 0, 2:
        loader = NeighborLoader(data, [2, 2], batch_size=50, num_workers=workers)
        assert drawn(loader, 1) == drawn(loader, 1) != drawn(loader, 2)
    sampler = NeighborLoader(data, [2, 2]).node_sampler
    loaders = [NeighborLoader(data, [], batch_size=50, neighbor_sampler=sampler)]
    expected = drawn(loaders[0], 1)
    copy = pickle.loads(pickle.dumps(sampler))
    assert drawn(NeighborLoader(data, [], batch_size=50, neighbor_sampler=copy), 1) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"input_nodes": torch.tensor([200])}, "0 to 199"),
        ({"time_attr": "day"}, "input_time"),
        ({"weight_attr": "w"}, "no attribute 'w'"),
        ({"num_neighbors": [-2]}, "-1 for all"),
    ],
)
def test_bad_arguments_are_named(data, options, words):
    with pytest.raises(InputError, match=words):
        next(iter(NeighborLoader(data, **{"num_neighbors": [2]} | options)))


def test_what_would_give_wrong_neighbors_is_refused(shop):
    shop["item"].time = torch.zeros(30, dtype=torch.long)
    with pytest.raises(InputError, match="input_time"):
        next(iter(NeighborLoader(shop, [2], "user", time_attr="time")))
    shop["buys"].time = torch.zeros(300, dtype=torch.long)
    with pytest.raises(InputError, match="both nodes and edges"):
        NeighborLoader(shop, [2], "item", time_attr="time")
    shop["buys"].w = -torch.ones(300)
    with pytest.raises(InputError, match="negative"):
        NeighborLoader(shop, [2], "item", weight_attr="w")
    shop["buys"].edge_index[0, 7] = 50
    with pytest.raises(InputError, match="0 to 49"):
        NeighborLoader(shop, [2], "item")


def test_an_edge_index_object_is_a_list_of_edges(data):
    data.edge_index = EdgeIndex(data.edge_index, sparse_size=(200, 200))
    assert_is_part_of(next(iter(NeighborLoader(data, [2, 2], batch_size=9))), data)
