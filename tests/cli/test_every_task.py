"""Each task learns, resumes, runs on ranks and in bf16, and writes its curves."""

import numpy as np
import pandas as pd
import pytest
from support.tasks import TASKS, communities, write


@pytest.fixture(params=TASKS)
def task(request, tmp_path):
    make, options, metric, least = TASKS[request.param]
    return ["train", make(tmp_path / "data"), *options], f"test_{metric}", least


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_it_learns(vicinal, task, precision):
    train, key, least = task
    assert vicinal(*train, "--epochs", 60, "--precision", precision)[key] > least


def test_it_resumes_to_the_bit_and_writes_its_curves(vicinal, tmp_path, task):
    train, whole, parts = task[0], tmp_path / "whole", tmp_path / "parts"
    vicinal(*train, "--epochs", 6, "--out", whole)
    vicinal(*train, "--epochs", 3, "--out", parts)
    vicinal(*train, "--epochs", 6, "--out", parts, "--resume")
    assert (parts / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    curves = pd.read_csv(parts / "metrics.csv")
    assert list(curves.train_loss) == list(pd.read_csv(whole / "metrics.csv").train_loss)
    assert len(curves) == 6
    assert "<svg" in (parts / "curves.svg").read_text()


def test_ranks_change_it_by_rounding_only(vicinal, task):
    train, key, _ = task
    one, three = (command(*train, "--epochs", 4) for command in (vicinal, vicinal.on(3)))
    assert three["train_loss"] == pytest.approx(one["train_loss"], rel=1e-3)
    assert three[key] == pytest.approx(one[key], abs=0.03)


def test_processes_train_it_too(cpu, task):
    one, two = (command(*task[0], "--epochs", 3) for command in (cpu, cpu.on(2, "mpi")))
    assert two["train_loss"] == pytest.approx(one["train_loss"], rel=1e-3)


def test_a_gpu_computes_what_the_cpu_does(cpu, gpu, task):
    ours, theirs = (command(*task[0], "--epochs", 4) for command in (gpu, cpu))
    assert ours["train_loss"] == pytest.approx(theirs["train_loss"], rel=1e-3)
    assert ours[task[1]] == pytest.approx(theirs[task[1]], abs=0.03)


@pytest.mark.parametrize(
    ("table", "spelling"),
    [("edges", "{}"), ("edges", "0{}"), ("edges__account__pays__account", "p-{}")],
)
def test_predictions_for_edges_carry_their_ids(cpu, tmp_path, table, spelling):
    nodes, edges = communities()
    edges = pd.concat([edges, edges], ignore_index=True)
    amounts = np.random.default_rng(0).normal(size=len(edges)).round(2)
    ids = [spelling.format(number) for number in edges.index[::-1]]
    edges = edges.assign(amount=amounts, label=2 * amounts + edges.source % 2, edge_id=ids)
    others = {"nodes" if table == "edges" else "nodes__account": nodes}
    data, run = write(tmp_path / "data", **others, **{table: edges}), tmp_path / "run"
    cpu("train", data, "--epochs", 100, "--out", run)
    # The first edge is dropped, so the rows no longer line up with the table's.
    edges.loc[0, "target"] = 9999
    write(data, **{table: edges.drop(columns="label")})
    out = tmp_path / "out.csv"
    cpu("predict", data, "--checkpoint", run, "--unknown-edges", "drop", "--out", out)
    found = pd.read_csv(out, dtype={"id": str})
    assert found.id.tolist() == ids[1:]
    assert np.corrcoef(found.value_0, edges.label[1:])[0, 1] > 0.9
