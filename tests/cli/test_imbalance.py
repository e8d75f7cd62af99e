"""The defaults learn a rare class, and say which it is."""

import numpy as np
import pandas as pd
import pytest
import torch
from pyg_network import load
from scipy.stats import mannwhitneyu
from support.tables import predicted, save

NODES = 3000
PARTS = np.array(["train", "valid", "test"])[np.arange(NODES) % 3]


def frauds(folder, shift=1.6, share=0.02):
    random = np.random.default_rng(0)
    is_fraud = random.random(NODES) < share
    x = (random.normal(size=(NODES, 4)) + shift * is_fraud[:, None] * [1, 1, 0, 0]).astype("f4")
    edges = random.integers(NODES, size=(2, NODES))
    labels = pd.DataFrame({"label": np.where(is_fraud, "fraud", "legit"), "split": PARTS})
    save(folder, edges=edges, features=x, labels=labels)
    return torch.tensor(x), torch.tensor(edges), is_fraud


def average_precision(truth, scores):
    return np.mean([truth[scores >= score].mean() for score in scores[truth]])


@pytest.mark.parametrize("ranks", [1, 3])
def test_two_in_a_hundred_are_learnt_and_scored(vicinal, tmp_path, ranks):
    *_, is_fraud = frauds(data := tmp_path / "data")
    report = vicinal.on(ranks)("train", data, "--model", "sage", "--out", tmp_path / "run")
    assert (report["metric"], report["positive_class"]) == ("roc_auc", "fraud")
    assert report["best_epoch"] > 10
    assert report["test_roc_auc"] > 0.9

    chances = predicted(vicinal, data, tmp_path / "run").rename(int).sort_index()
    assert np.allclose(chances.probability_fraud + chances.probability_legit, 1)
    truth, given = is_fraud[PARTS == "test"], chances.probability_fraud.to_numpy()[PARTS == "test"]
    claims = given > 0.5
    expected = {
        "test_roc_auc": mannwhitneyu(given[truth], given[~truth]).statistic
        / truth.sum()
        / (~truth).sum(),
        "test_pr_auc": average_precision(truth, given),
        "test_f1": 2 * (truth & claims).sum() / (truth.sum() + claims.sum()),
    }
    again = vicinal("predict", data, "--checkpoint", tmp_path / "run", "--out", tmp_path / "p.npy")
    for key, value in expected.items():
        assert (report[key], again[key]) == pytest.approx((value, value), abs=1e-4)


def test_a_rare_class_that_is_easy_to_rank_is_also_predicted(cpu, tmp_path):
    frauds(tmp_path, shift=6)
    assert cpu("train", tmp_path, "--model", "sage")["test_f1"] > 0.9


def test_ties_count_in_both_areas(cpu, tmp_path):
    x, _, is_fraud = frauds(data := tmp_path / "data", share=0.2)
    save(data, features=x.numpy()[:, :1].round(), edges="source,target\n0,0\n")
    report = cpu("train", data, "--metric", "pr-auc", "--epochs", 30, "--out", tmp_path / "run")
    chances = predicted(cpu, data, tmp_path / "run").rename(int).sort_index().probability_fraud
    truth, given = is_fraud[PARTS == "test"], chances.to_numpy()[PARTS == "test"]
    assert len(set(given)) < 12
    assert report["test_pr_auc"] == pytest.approx(average_precision(truth, given))
    wins = mannwhitneyu(given[truth], given[~truth]).statistic
    assert report["test_roc_auc"] == pytest.approx(wins / truth.sum() / (~truth).sum())


def test_rare_labels_among_many_are_judged_by_their_order_too(cpu, tmp_path):
    x, *_ = frauds(tmp_path)
    save(
        tmp_path,
        labels=(x[:, 2:] + torch.randn(NODES, 2, generator=torch.manual_seed(0)) > 2.8).numpy(),
    )
    report = cpu("train", tmp_path, "--model", "sage")
    assert (report["metric"], report["test_roc_auc"] > 0.8) == ("roc_auc", True)


@pytest.mark.parametrize(
    ("share", "names", "positive"),
    [(0.4, [1, 0], 1), (0.02, [1, 0], 0), (0.02, [1, 2], 2), (0.4, ["z", "a"], "a")],
)
def test_which_class_is_positive(cpu, tmp_path, share, names, positive):
    *_, is_rare = frauds(tmp_path, share=share)
    save(tmp_path, labels=np.array(names)[is_rare.astype(int)])
    assert cpu("train", tmp_path, "--epochs", 1)["positive_class"] == positive
    options = "--epochs", 1, "--positive-class", names[0]
    assert cpu("train", tmp_path, *options)["positive_class"] == names[0]


@pytest.mark.parametrize(
    ("option", "ranks", "precision"),
    [("balanced", 3, "fp32"), ("fraud=9", 1, "fp32"), ("9,1", 1, "bf16"), ("9,1", 1, "fp16")],
)
def test_class_weights_give_torchs_loss_and_steps(vicinal, tmp_path, option, ranks, precision):
    x, edges, is_fraud = frauds(data := tmp_path / "data")
    save(data, split=np.where(PARTS == "train", 0, -1))
    options = "--class-weights", option, "--dropout", 0, "--precision", precision

    def train(*more):
        return vicinal.on(ranks)("train", data, *options, *more, "--out", tmp_path, "--overwrite")

    network = load(train("--epochs", 1, "--lr", 1e-30)["checkpoint"])
    labels = torch.tensor(~is_fraud[PARTS == "train"]).long()
    weights = 1 / labels.bincount() if option == "balanced" else torch.tensor([9.0, 1])
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(10):
        optimizer.zero_grad()
        scores = network(x, edges)[PARTS == "train"]
        (loss := torch.nn.functional.cross_entropy(scores, labels, weights)).backward()
        optimizer.step()
    tolerance = 1e-4 if precision == "fp32" else 1e-2
    assert train("--epochs", 10)["train_loss"] == pytest.approx(loss.item(), rel=tolerance)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--positive-class theft", "names 'theft', which is no class"),
        ("--class-weights 1,2,3", "has 3 for 2 classes"),
        ("--class-weights fraud=-1", "numbers from 0 up"),
        ("--class-weights 0,0", "one above 0"),
    ],
)
def test_a_bad_class_or_weight_is_named(cpu, tmp_path, options, words):
    frauds(tmp_path)
    assert words in cpu.refuses("train", tmp_path, *options.split())
