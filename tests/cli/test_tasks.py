"""Tasks, their metrics, and what a run leaves behind."""

import csv
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from pyg_network import load
from safetensors import safe_open
from safetensors.torch import load_file
from scipy.stats import mannwhitneyu
from support.pyg import assert_close, random_data, save

NODES = 300
PARTS = np.arange(NODES) % 4 - 1


@pytest.fixture
def data(tmp_path):
    data = random_data(0, NODES, 900, 8)
    save(data, tmp_path)
    np.save(tmp_path / "split.npy", PARTS)
    return data


def run(vicinal, folder, labels, *options):
    """The reports of train and predict, and the outputs."""
    np.save(folder / "labels.npy", labels)
    usual = "--model", "sage", "--dropout", 0, "--epochs", 100, "--overwrite"
    trained = vicinal("train", folder, *usual, *options, "--out", folder / "run")
    predict = "predict", folder, "--checkpoint", folder / "run", "--out"
    vicinal(*predict, folder / "p.csv")
    return trained, vicinal(*predict, folder / "p.npy"), np.load(folder / "p.npy")


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def area(truth, scores):
    wins = mannwhitneyu(scores[truth], scores[~truth]).statistic
    return wins / truth.sum() / (~truth).sum()


def f1(truth, claims):
    return 2 * (truth & claims).sum() / (truth.sum() + claims.sum())


@pytest.mark.parametrize("ranks", [1, 3])
def test_many_labels(vicinal, tmp_path, data, ranks):
    labels = (data.x[:, :3] + torch.randn(NODES, 3) / 2 > 0.3).numpy()
    trained, predicted, chances = run(vicinal.on(ranks), tmp_path, labels)
    truth, given = labels[PARTS == 2], chances[PARTS == 2]
    assert (trained["task"], trained["metric"]) == ("multilabel", "f1")
    assert trained["test_f1"] > 0.6
    for report in (trained, predicted):
        assert report["test_f1"] == pytest.approx(f1(truth, given > 0.5))
        assert report["test_accuracy"] == pytest.approx((truth == (given > 0.5)).mean())
        areas = [area(truth[:, k], given[:, k]) for k in range(3)]
        assert report["test_roc_auc"] == pytest.approx(np.mean(areas))
    for row, expected in zip(rows_of(tmp_path / "p.csv"), chances, strict=True):
        assert list(map(int, row["labels"].split())) == list(np.flatnonzero(expected > 0.5))
        assert float(row["probability_2"]) == pytest.approx(expected[2], abs=1e-6)


@pytest.mark.parametrize("ranks", [1, 3])
def test_regression_answers_in_the_targets_own_units(vicinal, tmp_path, data, ranks):
    targets = (data.x[:, :2] * torch.tensor([1e4, 0.01]) + torch.tensor([3e5, -2])).numpy()
    targets[PARTS == -1] = np.nan
    trained, predicted, values = run(vicinal.on(ranks), tmp_path, targets)
    errors = (values - targets)[PARTS == 2]
    assert (trained["task"], trained["test_accuracy"]) == ("regression", None)
    assert (np.sqrt((errors**2).mean(0)) < np.nanstd(targets, 0) / 2).all()
    for report in (trained, predicted):
        assert report["test_rmse"] == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-4)
    assert np.float32(rows_of(tmp_path / "p.csv")[7]["value_1"]) == values[7, 1]

    with safe_open(trained["checkpoint"], "pt") as file:
        means, scales = (
            torch.tensor(list(map(float, file.metadata()[key].split(","))))
            for key in ("target_means", "target_scales")
        )
    scores = load(trained["checkpoint"])(data.x, data.edge_index)
    assert_close(torch.from_numpy(values), scores * scales + means)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("task", ["class", "multilabel", "regression"])
def test_a_split_of_few_nodes_is_rated_as_predict_rates_it(vicinal, tmp_path, data, task, ranks):
    np.save(tmp_path / "split.npy", np.where(np.arange(NODES) % 5 == 0, PARTS, -1))
    noisy = (data.x[:, :3] + torch.randn(NODES, 3)).numpy()
    labels = {"class": noisy[:, :2].argmax(1), "multilabel": noisy > 0, "regression": noisy}[task]
    trained, predicted, _ = run(vicinal.on(ranks), tmp_path, labels)
    assert trained["train_nodes"] + trained["valid_nodes"] + trained["test_nodes"] == 45
    for metric in ["rmse"] if task == "regression" else ["accuracy", "f1", "roc_auc"]:
        for key in (f"valid_{metric}", f"test_{metric}"):
            assert trained[key] == pytest.approx(predicted[key], rel=1e-4)


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_the_loss_and_its_steps_are_torchs(vicinal, tmp_path, data, task):
    labels = (data.x[:, :3] > 0).float()
    np.save(tmp_path / "labels.npy", labels.numpy())
    np.save(tmp_path / "split.npy", np.minimum(PARTS, 0))
    options = "--task", task, "--model", "gat", "--dropout", 0, "--norm", "batch", "--overwrite"

    def trained(*more):
        return vicinal("train", tmp_path, *options, *more, "--out", tmp_path)

    network = load(trained("--epochs", 1, "--lr", 1e-30)["checkpoint"]).train()
    network.norms[0].reset_running_stats()
    labels = labels[PARTS >= 0]
    penalty = torch.nn.BCEWithLogitsLoss()
    if task == "regression":
        penalty, labels = (
            torch.nn.MSELoss(),
            (labels - labels.mean(0)) / labels.std(0, correction=0),
        )
    optimizer = torch.optim.Adam(network.parameters(), lr=0.005, weight_decay=5e-4)
    for _ in range(10):
        optimizer.zero_grad()
        loss = penalty(network(data.x, data.edge_index)[PARTS >= 0], labels)
        loss.backward()
        optimizer.step()

    report = trained("--epochs", 10)
    assert report["train_loss"] == pytest.approx(loss.item(), rel=1e-3)
    name = "norms.0.module.running_var"
    assert_close(load_file(report["checkpoint"])[name], network.state_dict()[name], 1e-3)


def test_the_chosen_metric_picks_the_epoch_and_patience_stops_the_run(vicinal, tmp_path, data):
    labels = (data.x[:, 0] + torch.randn(NODES) > 0.8).numpy()
    trained, _, chances = run(vicinal, tmp_path, labels, "--metric", "roc-auc", "--patience", 5)
    history = rows_of(tmp_path / "run" / "metrics.csv")
    areas = [float(row["valid_roc_auc"]) for row in history]
    assert trained["best_epoch"] == np.argmax(areas) + 1
    assert trained["epochs"] == len(history) == trained["best_epoch"] + 5 < 100
    assert float(history[-1]["train_loss"]) == pytest.approx(trained["train_loss"])
    truth, given = labels[PARTS == 2], chances[PARTS == 2, 1]
    assert trained["test_roc_auc"] == pytest.approx(area(truth, given))
    assert trained["test_f1"] == pytest.approx(f1(truth, given > 0.5))

    curves = ElementTree.parse(tmp_path / "run" / "curves.svg").findall(".//{*}polyline")
    assert [len(curve.get("points").split()) for curve in curves] == [len(history)] * 4


@pytest.mark.parametrize("classes", [2, 4])
def test_roc_auc_ranks_scores_whose_probabilities_round_to_one(cpu, tmp_path, data, classes):
    np.save(tmp_path / "features.npy", data.x.numpy() * 300)
    labels = data.x[:, :classes].argmax(1).numpy()
    trained, _, chances = run(cpu, tmp_path, labels, "--metric", "roc-auc", "--patience", 1)
    assert (chances == 1).sum() > 50
    scores = load(trained["checkpoint"])(data.x * 300, data.edge_index).detach()[PARTS == 2]
    odds = [scores[:, k] - scores[:, np.arange(classes) != k].logsumexp(1) for k in range(classes)]
    areas = [area(labels[PARTS == 2] == k, odds[k].numpy()) for k in range(classes)]
    assert trained["test_roc_auc"] == pytest.approx(np.mean(areas))


def test_predict_goes_on_without_labels_that_do_not_suit(cpu, tmp_path, data):
    cpu("train", tmp_path, "--epochs", 1, "--out", tmp_path)
    for labels in (np.arange(NODES) % 7, np.arange(NODES) / 7):
        np.save(tmp_path / "labels.npy", labels)
        done = cpu.run(
            "predict",
            tmp_path,
            "--checkpoint",
            tmp_path,
            "--out",
            tmp_path / "p.csv",
            "--overwrite",
        )
        assert done.returncode == 0
        assert "Nothing is scored" in done.stderr


def test_an_fp16_step_that_overflows_is_tried_again(vicinal, tmp_path, data):
    np.save(tmp_path / "features.npy", data.x.numpy() * 300)
    options = "--model", "gin", "--layers", 3, "--dropout", 0, "--epochs", 3
    narrow = vicinal("train", tmp_path, *options, "--precision", "fp16", "--task", "regression")
    wide = vicinal("train", tmp_path, *options, "--task", "regression")
    assert narrow["skipped_steps"] > 1
    assert narrow["train_loss"] == pytest.approx(wide["train_loss"], rel=0.05)


def test_f1_of_many_classes_is_their_mean(cpu, tmp_path, data):
    labels = data.x[:, :4].argmax(1).numpy()
    trained, _, chances = run(cpu, tmp_path, labels, "--metric", "f1")
    truth, claims = labels[PARTS == 2], chances[PARTS == 2].argmax(1)
    assert trained["test_f1"] == pytest.approx(
        np.mean([f1(truth == k, claims == k) for k in range(4)])
    )


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("node,label\n0,2.0\n1,\n2,NaN\n", [], ("class", 3, 1)),
        ("node,a,b\n0,1,0\n1,0,1\n", [], ("class", 2, 2)),
        ("node,a,b\n0,1,0\n1,0,1\n", ["--task", "multilabel"], ("multilabel", 2, 2)),
        ("a,id,b\n1,0,1\n0,1,0\n-1,2,-1\n", [], ("multilabel", 2, 2)),
        ("node,x,y\n0,2.5,1\n1,-3,0\n", [], ("regression", 2, 2)),
        (",node,target\n0,3,2.5\n1,4,1\n", [], ("regression", 1, 2)),
        (",a,b\n0,1,1\n1,0,1\n", [], ("multilabel", 2, 2)),
        ("node,note,label\n0,first,1\n", [], ("class", 2, 1)),
        ("node,price\n0,250\n1,-1\n", ["--task", "regression"], ("regression", 1, 2)),
    ],
)
def test_the_task_follows_the_labels_and_survives_converting(
    cpu, dataset, tmp_path, text, options, expected
):
    (dataset / "split.csv").unlink()
    (dataset / "labels.csv").write_text(text)
    cpu("convert", dataset, tmp_path / "stored", *options)
    for report in (cpu("info", dataset, *options), cpu("info", tmp_path / "stored")):
        assert (report["task"], report["classes"], report["labelled_nodes"]) == expected


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("node,label\n0,1\n1,-7\n", [], "line 3: the label of node 1 is -7"),
        ("node,label\n0,1.5\n", ["--task", "class"], "use --task regression"),
        ("node,a,b\n0,1,1\n", ["--task", "class"], "not in exactly one class"),
        ("node,a,b\n0,1,2\n", ["--task", "multilabel"], "neither 0 nor 1"),
        ("node,a,b\n0,1,1\n1,,1\n", [], "line 3: a label of node 1 is missing"),
        ("0,3,0.5\n1,0,0.7\n", [], "not clear which columns hold the labels"),
        ("node,label\n0,1\n1,-1\n", [], "its labels are -1 and 1"),
        ("node,year\n0,2019\n1,2020\n", [], "too scattered"),
        ("node,a,b\n0,1,-1\n1,-1,1\n", [], "only negative label"),
        ("node,price\n0,2.5\n1,-1\n", [], "only negative label"),
        ("node,i,v\n" + "".join(f"{i},{i},0.5\n" for i in range(20)), [], "counts the nodes"),
    ],
)
def test_labels_that_do_not_fit_the_task(cpu, dataset, text, options, words):
    (dataset / "labels.csv").write_text(text)
    assert words in cpu.refuses("train", dataset, *options)


@pytest.mark.parametrize("columns", [slice(0, 1), slice(0, 5)])
@pytest.mark.parametrize("binary", [False, True])
def test_a_dealt_split_is_reported(cpu, tmp_path, data, columns, binary):
    labels = data.x[:, columns].numpy()
    np.save(tmp_path / "labels.npy", labels > 0 if binary else labels)
    (tmp_path / "split.npy").unlink()
    report = cpu("train", tmp_path, "--epochs", 1)
    assert report["split"] == "stratified"
    sizes = [report[f"{part}_nodes"] for part in ("train", "valid", "test")]
    assert sizes == pytest.approx([180, 60, 60], abs=4)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_loss_that_overflows_leaves_the_best_model_so_far(vicinal, tmp_path, data, ranks):
    options = "--model", "gat", "--layers", 10, "--lr", 400, "--weight-decay", 0, "--dropout", 0
    message = vicinal.on(ranks).refuses("train", tmp_path, *options, "--out", tmp_path, status=1)
    assert "not finite in epoch" in message
    assert "the best model so far" in message
    history = rows_of(tmp_path / "metrics.csv")
    report = vicinal("predict", tmp_path, "--checkpoint", tmp_path, "--out", tmp_path / "p.npy")
    best = max(float(row["valid_accuracy"]) for row in history[:-1])
    assert report["valid_accuracy"] == pytest.approx(best)
