"""From the same weights, some steps of training end where PyG's do, on every kind of label."""

import numpy as np
import pytest
import torch
from pyg_network import load
from safetensors.torch import load_file
from support import tasks
from support.pyg import assert_close
from support.tables import planted, save
from support.tasks import ends_of, relation_names, rows_of, table_from
from torch.nn.functional import cross_entropy, one_hot
from torch_geometric.nn import HGTConv

PLAIN = "--dropout", 0, "--scale-features", "no", "--weight-decay", 0.01
BLOCKS = "--input-map --output-map --residual --feed-forward --norm layer --activation gelu"


def assert_same_steps(command, data, options, logits_of, labelled, optimizer=torch.optim.Adam):
    """`labelled` has the labels and the split of the rows of the logits."""
    run = data.parent / "run"
    train = "train", data, *PLAIN, *options.split(), "--out", run, "--overwrite"
    command(*train, "--epochs", 1, "--lr", 1e-30)
    network = load(run / "model.safetensors").train()
    adam = optimizer(network.parameters(), 0.003, weight_decay=0.01)
    trains, labels = (
        torch.tensor(list(labelled.split == "train")),
        torch.tensor(labelled.label.values),
    )
    for _ in range(6):
        adam.zero_grad()
        loss = cross_entropy(logits_of(network, run)[trains], labels[trains])
        loss.backward()
        adam.step()
    assert command(*train, "--epochs", 6, "--lr", 0.003)["train_loss"] == pytest.approx(
        loss.item(), rel=3e-4
    )
    found = table_from(command, data, run).filter(like="probability_").to_numpy(np.float32)
    expected = logits_of(load(run / "model.safetensors"), run).softmax(1)
    assert_close(torch.tensor(found), expected.detach(), 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        f"--model gcn --layers 3 {BLOCKS}",
        "--model gat --heads 2 --jump --input-map",
        "--model sage --feed-forward --norm batch --layers 3 --residual",
        "--model mlp --activation elu",
        "--model gcn2 --layers 2 --output-map",
        "--model appnp --input-map --output-map --hops 3",
        "--model lightgcn",
        "--model rgcn",
        "--model gin --optimizer adamw",
    ],
)
def test_architectures(vicinal, tmp_path, options):
    nodes, edges = planted()
    nodes = tasks.with_split(nodes)
    assert_same_steps(
        vicinal,
        tasks.write(tmp_path / "data", nodes=nodes, edges=edges),
        options,
        lambda network, _: network(rows_of(nodes, "abc"), ends_of(edges)),
        nodes,
        torch.optim.AdamW if "adamw" in options else torch.optim.Adam,
    )


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        "--model rgcn --layers 3 --hidden 70",
        "--model rgcn --input-map --output-map --blocks 4 --hidden 72",
        "--model rgcn --features none",
        "--model rgcn --directed",
        "--model sage",
        "--model gat --heads 2",
    ],
)
def test_relations(vicinal, tmp_path, options, ranks):
    nodes, edges = tasks.relation_tables()
    x = torch.eye(len(nodes)) if "none" in options else rows_of(nodes, "abcd")

    def logits_of(network, run):
        ends, types = ends_of(edges), torch.tensor(edges.relation.map(relation_names(run).index))
        if "--directed" not in options:
            ends, types = torch.cat([ends, ends.flip(0)], 1), torch.cat([types, types + 3])
        return network(x, ends, edge_type=types)

    assert_same_steps(vicinal.on(ranks), tasks.relations(tmp_path / "d"), options, logits_of, nodes)


@pytest.mark.parametrize("options", ["--pooling sum --jump", "--pooling max", "--norm batch"])
def test_graphs(vicinal, tmp_path, options):
    nodes, edges, graphs = tasks.graph_tables()
    batch, ends = torch.tensor(nodes.graph), ends_of(edges)
    trains = torch.tensor(list(graphs.split == "train"))[batch]

    def logits_of(network, _):
        # A batch norm sees the training graphs alone.
        kept = trains | (not network.training)
        own = (kept.cumsum(0) - 1)[ends[:, kept[ends[0]]]]
        return network(rows_of(nodes, "x")[kept], own, batch=batch[kept], graphs=len(graphs))

    options += " --model sage --hidden 8"
    assert_same_steps(vicinal, tasks.graphs(tmp_path / "data"), options, logits_of, graphs)


def test_edges_are_labelled_without_the_held_out_ones(vicinal, tmp_path):
    nodes, edges = tasks.communities()
    edges = tasks.with_split(
        edges.assign(amount=np.cos(edges.index).round(3), label=edges.index % 3)
    )
    x, seen = rows_of(nodes, "abcdefgh"), ends_of(edges[edges.split == "train"])
    assert_same_steps(
        vicinal,
        save(tmp_path / "data", edges=edges, features=nodes),
        "--model sage",
        lambda network, _: network(
            x, seen, pairs=ends_of(edges), pair_attr=rows_of(edges, ["amount"])
        ),
        edges,
    )


def hgt_conv(weights, prefix, types, relations, heads):
    """Ours keeps keys, queries and values apart, and orders its matrices by relation."""
    width = weights[f"{prefix}.q.0.lin.bias"].numel()
    conv = HGTConv(width, width, (types, relations), heads)
    state = {}
    for number, name in enumerate(types):
        for kind in "weight", "bias":
            own = {
                part: weights[f"{prefix}.{part}.{number}.lin.{kind}"] for part in [*"kqv", "out"]
            }
            state[f"out_lin.lins.{name}.{kind}"] = own.pop("out")
            state[f"kqv_lin.lins.{name}.{kind}"] = torch.cat(list(own.values()))
        state[f"skip.{name}"] = weights[f"{prefix}.skip.{number}.gate"]
    for name in "k_rel", "v_rel":
        state[f"{name}.weight"] = weights[f"{prefix}.{name}"].transpose(0, 1).flatten(0, 1)
    for number, relation in enumerate(relations):
        state[f"p_rel.{'__'.join(relation)}"] = weights[f"{prefix}.p_rel"][number, None]
    conv.load_state_dict(state)
    return conv


@pytest.mark.parametrize("ranks", [1, 3])
def test_hgt_is_pygs_on_two_types_of_node(vicinal, tmp_path, ranks):
    tables, run = tasks.shop_tables(), tmp_path / "run"
    data = tasks.write(tmp_path / "data", **tables)
    vicinal.on(ranks)("train", data, "--model", "hgt", "--epochs", 8, "--out", run)
    weights = load_file(run / "model.safetensors")
    ends = {
        tuple(name.split("__")): torch.tensor(tables[f"edges__{name}"].to_numpy().T)
        for name in relation_names(run)
    }
    ends |= {(to, f"rev_{name}", of): own.flip(0) for (of, name, to), own in ends.items()}
    items, users = one_hot(torch.arange(40) % 4).float(), rows_of(tables["nodes__user"], ["age"])
    x = torch.block_diag(items, users) @ weights["maps.input.weight"].T + weights["maps.input.bias"]
    rows = {"item": x[:40], "user": x[40:]}
    for layer in range(2):
        rows = hgt_conv(weights, f"convs.{layer}", ["item", "user"], list(ends), 4)(rows, ends)
        rows = {name: own.relu() for name, own in rows.items()}
    logits = rows["user"] @ weights["maps.output.weight"].T + weights["maps.output.bias"]
    found = table_from(vicinal.on(ranks), data, run).filter(like="probability_")
    assert_close(torch.tensor(found.to_numpy(np.float32)), logits.softmax(1).detach(), 1e-4)


@pytest.mark.parametrize("schedule", ["cosine", "linear"])
def test_a_schedule_is_torchs_after_its_warmup(vicinal, tmp_path, schedule):
    nodes, edges = planted()
    data, run = (
        save(tmp_path / "data", nodes, edges=edges, split=nodes[["id"]].assign(split="train")),
        tmp_path / "run",
    )
    train = "train", data, *PLAIN, "--out", run, "--overwrite"
    vicinal(*train, "--epochs", 1, "--lr", 1e-30)
    network = load(run / "model.safetensors")
    adam, rates = (
        torch.optim.Adam(network.parameters(), 0.01, weight_decay=0.01),
        torch.optim.lr_scheduler,
    )
    warmup = rates.LinearLR(adam, 1 / 4, total_iters=3)
    decay = (
        rates.CosineAnnealingLR(adam, 9) if schedule == "cosine" else rates.LinearLR(adam, 1, 0, 9)
    )
    scheduler = rates.SequentialLR(adam, [warmup, decay], [3])
    for _ in range(12):
        adam.zero_grad()
        cross_entropy(
            network(rows_of(nodes, "abc"), ends_of(edges)), torch.tensor(nodes.label)
        ).backward()
        adam.step()
        scheduler.step()
    vicinal(*train, "--epochs", 12, "--schedule", schedule, "--warmup", 3)
    for name, weight in load_file(run / "model.safetensors").items():
        assert_close(weight, network.get_parameter(name), 1e-3)
