"""Links: their metrics against a matrix of all scores, and what is proposed."""

import numpy as np
import pandas as pd
import pytest
import torch
from pyg_network import load
from safetensors.numpy import load_file
from support import tasks
from support.tables import save, shuffled
from support.tasks import communities, ends_of, relation_names, rows_of, table_from, with_split
from torch_geometric.metrics import LinkPredNDCG, LinkPredRecall


def embeddings_of(command, data, run):
    return table_from(command, data, run, "--embeddings").set_index("node")


def test_mrr_and_hits_are_filtered_and_of_both_ends(vicinal, tmp_path):
    data, run = tasks.triples(tmp_path / "data"), tmp_path / "run"
    report = vicinal("train", data, "--epochs", 15, "--hidden", 16, "--out", run)
    nodes, names = embeddings_of(vicinal, data, run), relation_names(run)
    vectors = load_file(run / "model.safetensors")["decoder.rel_emb"]
    parts = {path.stem: pd.read_csv(path, sep="\t", header=None) for path in data.iterdir()}
    known, ranks = pd.concat(parts.values()), []
    for row in parts["test"].itertuples(index=False):
        for asking, answer in (0, 2), (2, 0):
            scores = nodes @ (nodes.loc[row[asking]] * vectors[names.index(row[1])])
            others = scores.drop(
                known[(known[asking] == row[asking]) & (known[1] == row[1])][answer]
            )
            ranks.append(1 + (others > scores[row[answer]]).sum())
    assert report["test_mrr"] == pytest.approx(np.mean(1 / np.array(ranks)), abs=1e-3)
    for k in 1, 3, 10:
        assert report[f"test_hits_at_{k}"] == pytest.approx(np.mean(np.array(ranks) <= k), abs=3e-3)


def test_recall_ndcg_and_the_top_are_those_of_all_scores(vicinal, tmp_path):
    edges = with_split(tasks.shop_tables(items=400)["edges__user__buys__item"])
    edges = edges.assign(split=edges.split.replace("valid", "test"))
    data, run = tasks.write(tmp_path / "data", edges__user__buys__item=edges), tmp_path / "run"
    report = vicinal("train", data, "--model", "lightgcn", "--epochs", 20, "--out", run)
    rows = table_from(vicinal, data, run, "--embeddings")
    users, items = (
        rows[rows.type == name].set_index("node").drop(columns="type") for name in ("user", "item")
    )
    scores = users @ items.T
    for user, item in edges[edges.split == "train"].values[:, :2]:
        scores.loc[user, item] = -np.inf
    best, test = torch.tensor(scores.to_numpy()).topk(20), edges[edges.split == "test"]
    truth = torch.tensor(
        np.stack([users.index.get_indexer(test.user), items.index.get_indexer(test.item)])
    )
    for key, metric in ("recall", LinkPredRecall(20)), ("ndcg", LinkPredNDCG(20)):
        metric.update(best.indices, truth)
        assert report[f"test_{key}_at_20"] == pytest.approx(float(metric.compute()), abs=2e-3)

    top = table_from(vicinal, data, run, "--top", 20)
    assert list(top["rank"]) == list(range(1, 21)) * len(users)
    assert np.allclose(top.score, best.values.flatten(), atol=1e-5)
    named = [scores.loc[user, item] for user, item in zip(top.source, top.target, strict=True)]
    assert np.allclose(top.score, named, atol=1e-5)


def test_pairs_are_scored_on_the_training_edges_alone(vicinal, tmp_path):
    nodes, edges = communities()
    data, run = tasks.links(tmp_path / "data"), tmp_path / "run"
    vicinal("train", data, "--undirected", "--epochs", 5, "--out", run)
    pairs = shuffled(edges).head(50)
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    found = table_from(vicinal, data, run, "--pairs", tmp_path / "pairs.csv")
    seen = ends_of(with_split(edges).query("split == 'train'"))
    z = load(run / "model.safetensors")(
        rows_of(nodes, "abcdefgh"), torch.cat([seen, seen.flip(0)], 1)
    )
    expected = z[ends_of(pairs)].prod(0).sum(1).detach()
    assert found[["source", "target"]].values.tolist() == pairs.values.tolist()
    assert np.allclose(found.score, expected, atol=1e-4)
    assert np.allclose(found.probability, expected.sigmoid(), atol=1e-4)

    pairs.assign(target=999).to_csv(tmp_path / "pairs.csv", index=False)
    predict = "predict", data, "--checkpoint", run, "--out", tmp_path / "p.csv"
    assert "pairs.csv line 2" in vicinal.refuses(*predict, "--pairs", tmp_path / "pairs.csv")
    assert "--top K" in vicinal.refuses(*predict)


def test_the_order_of_the_rows_makes_no_difference(cpu, tmp_path):
    nodes, edges = communities()
    plain, mixed = (
        cpu(
            "train",
            save(tmp_path, edges=mix(edges), features=mix(nodes)),
            "--task",
            "link",
            "--epochs",
            5,
        )
        for mix in (pd.DataFrame.copy, shuffled)
    )
    assert mixed["train_loss"] == plain["train_loss"]
    assert mixed["test_roc_auc"] == plain["test_roc_auc"]


def test_a_relation_that_was_never_seen_is_named_or_dropped(cpu, tmp_path):
    nodes, edges = tasks.relation_tables()
    data, run = tasks.relations(tmp_path / "data"), tmp_path / "run"
    cpu("train", data, "--epochs", 2, "--out", run)
    tasks.write(data, edges=edges.assign(relation=edges.relation.mask(edges.index == 7, "hates")))
    predict = "predict", data, "--checkpoint", run, "--out", tmp_path / "p.csv"
    message = cpu.refuses(*predict)
    assert all(
        words in message for words in ("edges.csv line 9", "'hates'", "--unknown-edges drop")
    )
    assert cpu(*predict, "--unknown-edges", "drop")["dropped_edges"] == 1
    assert len(pd.read_csv(tmp_path / "p.csv")) == len(nodes)


def test_a_link_is_not_proposed_in_reverse(cpu, tmp_path):
    _, edges = communities()
    data, run = save(tmp_path / "data", edges=edges), tmp_path / "run"
    cpu("train", data, "--task", "link", "--epochs", 30, "--out", run)
    top = table_from(cpu, data, run, "--top", 5)
    assert len(top) == 5 * 240
    assert top.merge(edges, left_on=["target", "source"], right_on=["source", "target"]).empty


@pytest.mark.parametrize("spell", ["{0}", "{1}{0}"], ids=["numbers", "words"])
def test_users_and_items_in_one_table_are_two_types(cpu, tmp_path, spell):
    edges = tasks.shop_tables()["edges__user__buys__item"]
    edges = pd.DataFrame({f"{end}_id": [spell.format(i, end) for i in edges[end]] for end in edges})
    data, run = save(tmp_path / "data", edges=edges), tmp_path / "run"
    train = "--task", "link", "--epochs", 5
    assert "--node-types" in cpu.refuses("train", data, *train)
    report = cpu("train", data, *train, "--node-types", "user,item", "--out", run)
    typed = cpu("train", tasks.write(tmp_path / "typed", edges__user__to__item=edges), *train)
    assert report["train_loss"] == typed["train_loss"]
    top = table_from(cpu, data, run, "--top", 3)
    assert set(top.source.astype(str)) == set(edges.user_id)
    assert set(top.target.astype(str)) <= set(edges.item_id)
    one = cpu.run("train", data, *train, "--node-types", "none")
    assert f"{edges.stack().nunique()} nodes," in one.stderr
