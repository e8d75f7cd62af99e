"""Several runs, a search, options from a file, and what a run writes of its own choices."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_recall_curve
from support import tasks
from support.tables import planted, save


@pytest.fixture
def data(tmp_path):
    nodes, edges = planted()
    return save(tmp_path / "data", nodes, edges=edges)


def test_runs_are_those_of_the_next_seeds(vicinal, tmp_path, data):
    train = "train", data, "--epochs", 4
    report = vicinal(*train, "--runs", 3, "--seed", 5, "--out", tmp_path / "runs")
    each = [vicinal(*train, "--seed", seed)["test_accuracy"] for seed in (5, 6, 7)]
    assert [run["test_accuracy"] for run in report["runs"]] == each
    assert report["test_accuracy"] == pytest.approx(np.mean(each))
    assert report["test_accuracy_std"] == pytest.approx(np.std(each, ddof=1))
    assert (tmp_path / "runs" / "run-3" / "model.safetensors").exists()


def test_all_of_a_files_splits_give_a_mean(cpu, tmp_path):
    nodes, edges = planted()
    parts = np.random.default_rng(0).integers(3, size=(4, len(nodes)))
    masks = {f"{name}_masks": parts == i for i, name in enumerate(["train", "val", "test"])}
    np.savez(tmp_path / "g.npz", edges=edges, x=nodes[list("abc")], y=nodes.label, **masks)
    train = "train", tmp_path / "g.npz", "--epochs", 3, "--split-index"
    sizes = [run["test_nodes"] for run in cpu(*train, "all")["runs"]]
    assert sizes == list((parts == 2).sum(1))


@pytest.mark.parametrize("table", ["nodes", "edges"])
def test_columns_of_splits_are_runs_and_no_features(cpu, tmp_path, table):
    tables = dict(zip(["nodes", "edges"], planted(), strict=True))
    if table == "edges":
        tables["edges"]["label"] = tables["nodes"].pop("label")[tables["edges"].source].values
    splits = {f"split_{i}": tasks.with_split(tables[table], i).split for i in (10, 2, 1)}
    splits["split_10"] = splits["split_10"].map({"train": 0, "valid": 1, "test": 2})
    plain = tasks.write(
        tmp_path / "plain", **tables | {table: tables[table].assign(split=splits["split_10"])}
    )
    tasks.write(tmp_path, **tables | {table: tables[table].assign(**splits)})
    runs = cpu("train", tmp_path, "--epochs", 2, "--split-index", "all")["runs"]
    assert len(runs) == 3
    assert runs[2]["train_loss"] == cpu("train", plain, "--epochs", 2, "--seed", 2)["train_loss"]


def test_a_search_keeps_what_is_given_and_chooses_by_validation(vicinal, data):
    train = "train", data, "--epochs", 5, "--model", "mlp"
    report = vicinal(*train, "--hidden", 12, "--search", 6)
    trials = report["search"]
    assert {trial["options"]["hidden"] for trial in trials} == {12}
    assert len({str(trial["options"]) for trial in trials}) == 6
    assert report["valid_accuracy"] == max(trial["valid_accuracy"] for trial in trials)
    chosen = []
    for name, value in report["chosen_options"].items():
        option = "--" + name.replace("_", "-")
        chosen += [option] * value if isinstance(value, bool) else [option, value]
    assert vicinal(*train, *chosen)["train_loss"] == report["train_loss"]


def test_options_come_from_a_file_unless_they_are_given(cpu, tmp_path, data):
    (file := tmp_path / "recipe.toml").write_text(
        'model = "sage"\nhidden = 12\ninput_map = true\nweight-decay = 1e-3\nepochs = 9\n'
    )
    spelt = "--model", "sage", "--hidden", 12, "--input-map", "--weight-decay", 1e-3
    plain, read = (
        cpu("train", data, *given, "--epochs", 3) for given in (spelt, ("--options", file))
    )
    assert (read["epochs"], read["train_loss"]) == (3, plain["train_loss"])
    file.write_text("hiden = 12\n")
    assert "hiden" in cpu.refuses("train", data, "--options", file)


@pytest.mark.parametrize("task", ["nodes", "links", "graphs"])
def test_the_split_that_was_drawn_can_be_given_again(cpu, tmp_path, data, task):
    options = ["--task", "link"] if task == "links" else []
    if task == "graphs":
        nodes, edges, graphs = tasks.graph_tables()
        data = tasks.write(tmp_path / "g", nodes=nodes, edges=edges, graphs=graphs.iloc[:, :2])
    train = "train", data, *options, "--epochs", 3
    drawn = cpu(*train, "--out", tmp_path / "run")
    given = cpu(*train, "--split", tmp_path / "run" / "drawn_split.csv")
    assert (given["split"], given["train_loss"]) == ("given", drawn["train_loss"])


def test_the_threshold_gives_the_best_f1_on_validation(vicinal, tmp_path):
    nodes, edges = planted()
    nodes = tasks.with_split(nodes.assign(label=(nodes.label == 0) & (nodes.id % 3 > 0)))
    data, run = tasks.write(tmp_path / "data", nodes=nodes, edges=edges), tmp_path / "run"
    report = vicinal("train", data, "--epochs", 15, "--out", run)
    found = tasks.table_from(vicinal, data, run)
    valid, test = nodes.split == "valid", nodes.split == "test"
    precision, recall, _ = precision_recall_curve(nodes.label[valid], found.probability_1[valid])
    best = np.max(2 * precision * recall / (precision + recall + 1e-30))
    assert f1_score(nodes.label[valid], found.decision[valid]) == pytest.approx(best)
    assert report["test_f1_at_threshold"] == pytest.approx(
        f1_score(nodes.label[test], found.decision[test])
    )


def test_an_mlp_shows_what_the_graph_adds(cpu, data):
    alone, with_edges = (cpu("train", data, "--model", name) for name in ("mlp", "sage"))
    assert 0.7 < alone["test_accuracy"] < with_edges["test_accuracy"] - 0.05
