"""Every model computes what PyG's layers compute, and learns as well."""

import numpy as np
import pytest
import torch
from pyg_network import load
from support.networks import KINDS, random_network
from support.pyg import assert_close, assert_model, random_data, save, with_edge_features
from torch_geometric.data import Data

# Layers that widen and that narrow aggregate on different sides of their weights.
VARIANTS = {
    "gcn-layer": ("gcn", [12, 12, 12], {"norm": "layer", "residual": "true"}),
    "gcn-batch": ("gcn", [20, 7], {"norm": "batch"}),
    "sage": ("sage", [24, 6], {}),
    "sage-sum": ("sage", [6], {"aggregator": "sum"}),
    "sage-max": ("sage", [6], {"aggregator": "max"}),
    "sage-min": ("sage", [], {"aggregator": "min"}),
    "gin": ("gin", [24, 6], {"epsilon": 0.5}),
    "sgc": ("sgc", [], {}),
    "sgc-deep": ("sgc", [24], {"hops": 3}),
    "tag": ("tag", [24, 6], {"hops": 3}),
    "gat": ("gat", [64], {"heads": 8}),
    "gat-odd": ("gat", [21, 21], {"heads": 3, "residual": "true"}),
    "gatv2": ("gatv2", [32], {"heads": 2}),
    "gatv2-odd": ("gatv2", [15], {"heads": 5, "norm": "layer"}),
    "agnn": ("agnn", [16], {"hops": 3}),
    "appnp": ("appnp", [9], {"hops": 4, "alpha": 0.3}),
    "gine": ("gine", [24, 6], {"epsilon": 0.5, "edge_features": 3}),
    "gine-plain": ("gine", [6], {}),
    "transformer": ("transformer", [32], {"heads": 4, "edge_features": 3}),
    "transformer-plain": ("transformer", [15, 15], {"heads": 3, "residual": "true"}),
    "gatedgcn": ("gatedgcn", [24], {"edge_features": 3}),
    "gatedgcn-plain": ("gatedgcn", [9], {"norm": "layer"}),
    "pna": ("pna", [16], {"edge_features": 3}),
    "pna-plain": ("pna", [7], {}),
    "gcn2": ("gcn2", [12, 12, 12, 12], {"alpha": 0.2, "theta": 0.7}),
}


def with_edges(nodes, edges, width=11):
    data = random_data(0, nodes, 0, width)
    return Data(**{**data.to_dict(), "edge_index": torch.tensor(edges).long().reshape(-1, 2).T})


GRAPHS = {
    "directed": lambda: random_data(1, 150, 900, 11),
    "weighted": lambda: random_data(2, 90, 700, 11, weighted=True),
    "sparse features": lambda: random_data(3, 90, 500, 200, density=0.04),
    "no edges": lambda: with_edges(6, []),
    "one node": lambda: with_edges(1, []),
    "one edge five times, and loops": lambda: with_edges(
        4, [[0, 1]] * 5 + [[1, 1], [1, 1], [2, 3]]
    ),
    "a hub": lambda: with_edges(700, [[i, 0] for i in range(700)] + [[0, 699]]),
}


def tolerance_of(network):
    # PNA's variance is a difference of two means.
    return 1e-4 if network.kind == "pna" else 1e-5


def probe_variants(command, folder, data, suffix=""):
    save(with_edge_features(data), folder)
    log_degree = (
        (torch.bincount(data.edge_index[1], minlength=data.num_nodes) + 1)
        .log()
        .mean()
        .clamp(min=1e-12)
    )
    networks = {
        f"{name}.safetensors{suffix}": random_network(
            folder / f"{name}.safetensors",
            kind,
            [data.x.shape[1], *hidden, 5],
            log_degree,
            **settings,
        )
        for name, (kind, hidden, settings) in VARIANTS.items()
        if data.num_nodes > 1 or settings.get("norm") != "batch"  # which torch refuses
    }
    return networks, command.probe(folder, *networks)


@pytest.mark.parametrize("graph", GRAPHS)
def test_outputs_and_gradients_on_awkward_graphs(vicinal, tmp_path, graph):
    data = GRAPHS[graph]()
    networks, ours = probe_variants(vicinal, tmp_path, data)
    for task, network in networks.items():
        assert_model(ours[task], data, network, task, tolerance_of(network))


@pytest.mark.parametrize(
    ("ranks", "graph"), [(3, "weighted"), (8, "one edge five times, and loops")]
)
def test_outputs_and_gradients_on_ranks(vicinal, tmp_path, ranks, graph):
    data = GRAPHS[graph]()
    networks, ours = probe_variants(vicinal.on(ranks), tmp_path, data)
    for task, network in networks.items():
        assert_model(ours[task], data, network, task, tolerance_of(network))


@pytest.mark.parametrize(("precision", "error"), [("tf32", 0.03), ("bf16", 0.1), ("fp16", 0.03)])
def test_lower_precisions_stay_near(vicinal, tmp_path, precision, error):
    data = GRAPHS["weighted"]()
    networks, ours = probe_variants(vicinal.on(2), tmp_path, data, f":auto:warp:{precision}")
    for task, network in networks.items():
        scores = network(data.x, data.edge_index, data.edge_weight, data.edge_attr)
        torch.nn.functional.cross_entropy(
            scores[data.train_mask], data.y[data.train_mask]
        ).backward()
        assert_close(ours[task]["scores"], scores, error / 3, task)
        # Rounding flips a few ReLUs, so the gradients are compared as a whole.
        pairs = [(ours[task][name], value.grad) for name, value in network.named_parameters()]
        mine, theirs = (
            torch.cat([one.flatten() for one in side]) for side in zip(*pairs, strict=True)
        )
        assert (mine - theirs).norm() < error * theirs.norm(), task


@pytest.mark.parametrize(
    "options",
    [
        *(["--model", kind] for kind in KINDS),
        ["--model", "sage", "--aggregator", "max", "--layers", 3, "--norm", "batch", "--residual"],
        ["--model", "gin", "--epsilon", 0.5, "--norm", "layer", "--dropout", 0],
    ],
    ids=lambda options: " ".join(map(str, options[1:])),
)
def test_a_checkpoint_loads_into_pyg_and_predicts_the_same_on_another_graph(
    vicinal, tmp_path, options
):
    save(with_edge_features(random_data(0, 80, 400, 10, weighted=True)), tmp_path)
    checkpoint = vicinal("train", tmp_path, *options, "--epochs", 8, "--out", tmp_path)[
        "checkpoint"
    ]
    other = with_edge_features(random_data(1, 50, 300, 10, weighted=True))
    predict = "predict", save(other, tmp_path), "--checkpoint", checkpoint
    network = load(checkpoint)
    inputs = other.x, other.edge_index, other.edge_weight, other.edge_attr
    vicinal(*predict, "--out", tmp_path / "p.npy")
    assert_close(torch.from_numpy(np.load(tmp_path / "p.npy")), network(*inputs).softmax(1))

    embed = *predict, "--embeddings", "--out", tmp_path / "e.npy"
    if network.depth == 1:
        assert "one layer" in vicinal.refuses(*embed)
        return
    embeddings = network.hidden(*inputs)
    if network.kind == "appnp":
        embeddings = network.convs[0](embeddings, *inputs[1:3])
    vicinal(*embed)
    assert_close(torch.from_numpy(np.load(tmp_path / "e.npy")), embeddings)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_start_as_pygs_do(cpu, tmp_path, kind):
    save(random_data(0, 10, 20, 200), tmp_path)
    sizes = ["--layers", 2, "--hidden", 100]
    options = "--model", kind, *sizes, "--epochs", 1, "--lr", 1e-30, "--out", tmp_path
    ours = load(cpu("train", tmp_path, *options)["checkpoint"])
    theirs = load(tmp_path / "model.safetensors")
    for module in [*theirs.lins, *theirs.convs]:
        module.reset_parameters()
    for (name, mine), expected in zip(ours.named_parameters(), theirs.parameters(), strict=True):
        if mine.numel() >= 100:
            assert mine.abs().max().item() == pytest.approx(
                expected.abs().max().item(), 0.1, 1e-9
            ), name


# PyG's mean test accuracy over ten seeds, in per cent, with the same options.
PYG_ACCURACY = {
    "gcn": (82.1, 71.1),
    "sage": (81.3, 69.5),
    "gin": (78.2, 67.0),
    "tag": (82.8, 70.5),
    "sgc": (80.4, 72.0),
    "gat": (82.2, 71.4),
    "agnn": (82.1, 70.8),
    "appnp": (83.3, 71.5),
}


@pytest.mark.parametrize("name", ["cora", "citeseer"])
@pytest.mark.parametrize("kind", PYG_ACCURACY)
def test_ten_seeds_come_near_pyg_and_bf16_near_fp32(vicinal, public_data, kind, name):
    def mean(precision):
        options = "--model", kind, "--precision", precision, "--normalize-features"
        runs = [
            vicinal("train", public_data / name, *options, "--seed", seed) for seed in range(10)
        ]
        return 100 * np.mean([run["test_accuracy"] for run in runs])

    wide, narrow = mean("fp32"), mean("bf16")
    print(f"{kind} on {name}, {vicinal.device}: {wide:.2f}% in fp32, {narrow:.2f}% in bf16")
    assert wide >= PYG_ACCURACY[kind][name == "citeseer"] - (1.5 if kind in ("gat", "gin") else 1)
    assert abs(narrow - wide) <= 0.5
