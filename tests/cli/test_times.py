"""Splits by time: their cuts, and what a run remembers of them."""

import numpy as np
import pytest
from support import tasks


def timed_graphs(folder, years):
    nodes, edges, graphs = tasks.graph_tables()
    graphs = graphs[["graph"]].assign(weight=graphs.graph / 7, year=years)
    return tasks.write(folder, nodes=nodes, edges=edges, graphs=graphs)


def test_the_time_is_no_target(cpu, tmp_path):
    timed_graphs(tmp_path, 1900 + np.arange(90))
    cpu("train", tmp_path, "--time-column", "year", "--epochs", 1, "--out", tmp_path / "run")
    assert list(tasks.table_from(cpu, tmp_path, tmp_path / "run")) == ["graph", "value_0"]


def test_few_distinct_times_still_give_three_parts(cpu, tmp_path):
    timed_graphs(tmp_path, np.repeat([2018, 2019, 2020], [40, 15, 35]))
    report = cpu("train", tmp_path, "--time-column", "year", "--epochs", 1)
    assert [report[f"{part}_graphs"] for part in ("train", "valid", "test")] == [40, 15, 35]


@pytest.mark.parametrize(
    ("cuts", "empty"),
    [
        ("1900,1950", "training"),
        ("1960,1950", "validation"),
        ("1950,2000", "the test"),
        ("1950-01-01,1960-01-01", "training"),
    ],
)
def test_cuts_that_leave_a_part_empty_are_refused(cpu, tmp_path, cuts, empty):
    timed_graphs(tmp_path, 1900 + np.arange(90))
    message = cpu.refuses("train", tmp_path, "--time-column", "year", "--split-at", cuts)
    assert f"nothing for {empty}" in message


def test_a_run_resumes_without_its_cuts(cpu, tmp_path):
    data = tasks.timed_links(tmp_path / "data")
    cuts = "--time-column", "day", "--split-at", "2024-05-01,2024-08-01"
    train = "train", data, "--task", "link", "--epochs"
    cpu(*train, 3, *cuts, "--out", tmp_path / "run")
    resumed = cpu(*train, 6, "--resume", "--out", tmp_path / "run")
    assert resumed["train_loss"] == cpu(*train, 6, *cuts)["train_loss"]


def test_predict_puts_the_clock_back_if_it_is_given_the_times(cpu, tmp_path):
    nodes, edges = tasks.communities()
    edges = edges.assign(day=edges.index % 100, label=nodes.a[edges.source].values)
    data, run = tasks.write(tmp_path / "data", nodes=nodes, edges=edges), tmp_path / "run"
    report = cpu(
        "train", data, "--time-column", "day", "--split-at", "30,50", "--epochs", 9, "--out", run
    )
    predict = "predict", data, "--checkpoint", run, "--out", tmp_path / "p.csv", "--overwrite"
    assert cpu(*predict, "--time-column", "day")["test_rmse"] == pytest.approx(report["test_rmse"])
    assert "'night'" in cpu.refuses(*predict, "--time-column", "night")
