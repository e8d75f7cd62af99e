"""What a release stored opens, predicts and resumes."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.datasets import read, read_stored, rows_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1 = FIXTURES / "format-1"
# The folder, its data set, and the options that its run began with.
RUNS = [
    ("format-1", "dataset", "--hidden 4 --norm batch"),
    ("format-1/tables", "text", "--hidden 4"),
    ("format-2", "text", "--hidden 4 --class-weights balanced"),
    ("format-2", "dataset", "--hidden 4 --class-weights balanced"),
    ("format-2/embeddings", "text", "--hidden 4"),
]


def test_data_sets_hold_what_they_were_made_from(vicinal):
    for folder in FORMAT_1, FIXTURES / "format-2":
        options = ["--weight-column", "calls"] * (folder != FORMAT_1)
        stored = read_stored(folder / "dataset")
        assert (
            read(vicinal, folder / "dataset") == stored == read(vicinal, folder / "text", *options)
        )
    assert read(vicinal, FIXTURES / "format-2" / "converted") == stored
    assert (
        read(vicinal, FORMAT_1 / "generated").features["0"]
        == np.load(FORMAT_1 / "generated" / "features.npy")[0].tolist()
    )


@pytest.mark.parametrize(("name", "data", "options"), RUNS)
def test_a_model_predicts_as_it_did(vicinal, tmp_path, name, data, options):
    folder = FIXTURES / name
    vicinal("predict", folder / data, "--checkpoint", folder / "run", "--out", tmp_path / "p.csv")
    for found, kept in zip(
        rows_of(tmp_path / "p.csv")[1:], rows_of(folder / "predicted.csv")[1:], strict=True
    ):
        assert (*found[:2], float(found[2])) == (*kept[:2], pytest.approx(float(kept[2]), abs=1e-4))


@pytest.mark.parametrize(("name", "data", "options"), RUNS)
def test_a_run_goes_on_as_it_would_have(vicinal, tmp_path, name, data, options):
    folder = FIXTURES / name
    shutil.copytree(folder / "run", run := tmp_path / "run")
    for epochs in 9, 12:
        vicinal(
            "train", folder / data, "--out", run, "--resume", "--epochs", epochs, *options.split()
        )
    ours, kept = rows_of(run / "metrics.csv"), rows_of(folder / "unbroken.csv")
    assert ours[0] == kept[0]
    assert float(ours[12][1]) == pytest.approx(float(kept[12][1]), rel=1e-3)
    assert vicinal("predict", folder / data, "--checkpoint", run, "--out", tmp_path / "p.csv")
