"""Nothing that is held out reaches the model, under whatever name or in whatever table."""

import numpy as np
import pandas as pd
import pytest
from support import tasks
from support.tables import save, shuffled
from support.tasks import communities, table_from, with_split, write


def random_pairs(nodes=400, count=3000):
    ends = np.random.default_rng(0).integers(nodes, size=(2, count))
    pairs = np.unique(np.sort(ends[:, ends[0] != ends[1]], axis=0), axis=1)
    return pd.DataFrame({"source": pairs[0], "target": pairs[1]})


def turned(edges):
    return edges.rename(columns={"source": "target", "target": "source"})


def both_ways(edges):
    return pd.concat([edges, turned(edges)])


@pytest.mark.parametrize(
    ("spoil", "options"),
    [
        (lambda edges: edges, ["--undirected"]),
        (both_ways, []),
        (lambda edges: pd.concat([edges, edges]), []),
        (lambda edges: with_split(both_ways(edges)), []),
        (lambda edges: both_ways(edges).assign(relation="r"), []),
    ],
    ids=["undirected", "listed both ways", "repeated", "a careless split", "typed"],
)
def test_random_links_score_at_chance(cpu, tmp_path, spoil, options):
    save(tmp_path, edges=spoil(random_pairs()))
    report = cpu(
        "train",
        tmp_path,
        "--task",
        "link",
        "--metric",
        "roc-auc",
        "--out",
        tmp_path / "run",
        "--epochs",
        150,
        *options,
    )
    last = pd.read_csv(tmp_path / "run" / "metrics.csv").iloc[-1]
    assert last.train_roc_auc > 0.75
    assert last.test_roc_auc < 0.57
    assert report["test_roc_auc"] < 0.57


def test_random_labels_on_edges_score_at_chance(cpu, tmp_path):
    edges = random_pairs()
    labels = np.random.default_rng(1).integers(2, size=len(edges))
    save(tmp_path, edges=both_ways(edges.assign(label=labels)))
    cpu("train", tmp_path, "--epochs", 100, "--out", tmp_path / "run")
    last = pd.read_csv(tmp_path / "run" / "metrics.csv").iloc[-1]
    assert last.train_accuracy > 0.65
    assert last.test_accuracy < 0.57


def test_no_later_edge_carries_a_message(cpu, tmp_path):
    """Rewiring what comes after a cut changes nothing before it."""
    nodes, edges = communities()
    edges["day"] = np.random.default_rng(0).integers(100, size=len(edges))
    train = "--task", "link", "--time-column", "day", "--split-at", "60,80", "--epochs", 5

    def report(first_changed):
        own = edges.assign(target=edges.target.mask(edges.day >= first_changed, edges.source // 2))
        return cpu("train", save(tmp_path, edges=own, features=nodes), *train)

    plain = report(100)
    assert [plain[f"{part}_edges"] for part in ("train", "valid", "test")] == list(
        np.histogram(edges.day, [0, 60, 80, 100])[0]
    )
    assert report(60)["train_loss"] == plain["train_loss"]
    assert report(50)["train_loss"] != plain["train_loss"]


@pytest.mark.parametrize("options", ["", "--norm batch", "--norm batch --ranks 2"])
def test_nodes_split_by_time_see_no_later_node(cpu, tmp_path, options):
    nodes, edges = communities()
    nodes = nodes.assign(
        label=nodes.id % 8, joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(nodes.id, "D")
    )

    def report(first_changed):
        own = nodes.assign(a=nodes.a.mask(nodes.id >= first_changed, -3))
        tasks.write(tmp_path, nodes=own, edges=edges)
        cuts = "--split-at", "2020-05-01,2020-07-01", *options.split()
        return cpu(
            "train", tmp_path, "--undirected", "--time-column", "joined", *cuts, "--epochs", 9
        )

    plain, test_changed, valid_changed = report(999), report(182), report(121)
    assert (plain["train_nodes"], plain["valid_nodes"]) == (121, 61)
    assert test_changed["valid_accuracy"] == plain["valid_accuracy"]
    assert test_changed["test_accuracy"] != plain["test_accuracy"]
    assert valid_changed["train_loss"] == plain["train_loss"]


@pytest.mark.parametrize("options", ["--norm batch", "--model pna", "--model pna --fanout 99,99"])
def test_means_over_nodes_leave_out_the_later_ones(cpu, tmp_path, options):
    nodes, edges = communities()
    nodes = nodes.assign(label=nodes.id % 8, joined=nodes.id)

    def loss(count):
        earlier = edges[(edges.source < count) & (edges.target < count)]
        tasks.write(tmp_path, nodes=nodes[nodes.id < count], edges=earlier)
        split = "--time-column", "joined", "--split-at", "121,130", *options.split()
        return cpu("train", tmp_path, "--undirected", *split, "--epochs", 3)["train_loss"]

    assert loss(140) == pytest.approx(loss(999), rel=1e-5)


@pytest.mark.parametrize("split", ["given", "drawn", "by time"])
def test_a_reverse_under_another_relation_gives_no_link_away(cpu, tmp_path, split):
    pairs = random_pairs()
    days = np.random.default_rng(1).integers(100, size=len(pairs))
    own, options = {
        "given": (with_split(pairs), []),
        "drawn": (pairs, []),
        "by time": (pairs.assign(day=days), ["--time-column", "day"]),
    }[split]
    write(tmp_path, edges__user__buys__item=own, edges__item__sold_to__user=turned(pairs))
    options += ["--task", "link", "--link-relations", "buys", "--out", tmp_path / "run"]
    cpu("train", tmp_path, *options, "--metric", "recall-at-20")
    # Chance is 20 in 400, and a little more, since the higher ids are bought more often.
    assert pd.read_csv(tmp_path / "run" / "metrics.csv").test_recall_at_20.max() < 0.15


def test_another_relation_that_runs_the_same_way_still_tells(cpu, tmp_path):
    pairs = random_pairs()
    write(tmp_path, edges__user__buys__item=with_split(pairs), edges__user__views__item=pairs)
    assert cpu("train", tmp_path, "--metric", "roc-auc")["test_roc_auc"] > 0.9


def test_times_under_another_name_are_asked_for_and_kept_to(cpu, tmp_path):
    nodes, edges = communities()
    start = pd.Timestamp("2020-01-01")
    nodes = nodes.assign(label=nodes.id % 8, joined=start + pd.to_timedelta(nodes.id, "D"))
    edges = edges.assign(paid=start)
    late = edges.assign(target=edges.target // 2, paid=pd.Timestamp("2030-01-01"))
    train = "train", tmp_path, "--epochs", 5, "--time-column"
    write(tmp_path, nodes=nodes, edges=edges)
    assert "--time-column joined,paid" in cpu.refuses(*train, "joined")
    plain = cpu(*train, "joined,paid")
    assert cpu(*train, "joined", "--ignore-columns", "paid")["train_loss"] == plain["train_loss"]
    write(tmp_path, edges=pd.concat([edges, late]))
    assert cpu(*train, "joined,paid")["train_loss"] == plain["train_loss"]


def test_a_graphs_label_among_its_nodes_columns_is_no_feature(cpu, tmp_path):
    nodes, edges, graphs = tasks.graph_tables()
    graphs = graphs.rename(columns={"label": "toxic"})
    train = "train", tmp_path, "--label-columns", "toxic", "--epochs", 3
    write(tmp_path, nodes=nodes, edges=edges, graphs=graphs)
    plain = cpu(*train)
    write(tmp_path, nodes=nodes.merge(graphs))
    assert cpu(*train)["train_loss"] == plain["train_loss"]
    write(tmp_path, nodes=nodes.assign(kind=np.where(nodes.graph % 2, "bad", "good")))
    assert "--ignore-columns" in cpu.refuses(*train)


@pytest.mark.parametrize("model", ["sage", "gine"])
def test_predict_gives_edges_what_training_scored(cpu, tmp_path, model):
    nodes, edges = communities()
    amounts = np.random.default_rng(0).normal(size=len(edges)).round(2)
    edges = edges.assign(amount=amounts, label=(nodes.a[edges.source].values + amounts).round(3))
    data, run = write(tmp_path / "data", nodes=nodes, edges=edges), tmp_path / "run"
    report = cpu("train", data, "--model", model, "--epochs", 30, "--out", run)
    tested = pd.read_csv(run / "drawn_split.csv").query("split == 'test'").merge(edges)
    for table in shuffled(edges), edges.drop(columns="label"):
        found = table_from(cpu, write(data, edges=table), run).merge(tested)
        error = np.sqrt(((found.value_0 - found.label) ** 2).mean())
        assert error == pytest.approx(report["test_rmse"], rel=1e-4)


def test_a_rare_class_of_edges_is_in_every_part(cpu, tmp_path):
    edges = random_pairs().assign(label="honest")
    edges.loc[[5, 500, 900], "label"] = "fraud"
    cpu("train", write(tmp_path / "data", edges=edges), "--epochs", 1, "--out", tmp_path / "run")
    drawn = pd.read_csv(tmp_path / "run" / "drawn_split.csv").merge(edges)
    assert sorted(drawn.split[drawn.label == "fraud"]) == ["test", "train", "valid"]
    assert (drawn.split == "train").mean() == pytest.approx(0.6, abs=0.03)
