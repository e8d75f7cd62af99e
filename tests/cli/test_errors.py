"""Bad input gets one sentence that names the cause, and nothing is lost."""

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file


def append(path, line):
    path.write_text(path.read_text() + line + "\n")


def as_mask(path):
    path.unlink()
    np.save(path.with_suffix(".npy"), np.arange(20) < 8)


def with_nan(path):
    features = np.load(path)
    features[7, 2] = np.nan
    np.save(path, features)


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("edges.csv", lambda path: path.unlink(), "holds no edges.csv"),
        (
            "edges.csv",
            lambda path: append(path, "3,oops"),
            "edges.csv line 22: the target is 'oops'",
        ),
        ("edges.csv", lambda path: append(path, "20,1"), "line 22: the source is 20, out of range"),
        ("labels.csv", lambda path: path.write_text("0\n1\n"), "2 rows for 20 nodes"),
        ("labels.csv", lambda path: append(path, "3,1"), "node 3 is listed again"),
        ("split.csv", lambda path: path.write_text("node,split\n0,test\n"), "no training nodes"),
        ("split.csv", as_mask, "a mask does not say"),
        ("features.npy", with_nan, "feature 2 of node 7 is NaN"),
        ("features.npy", lambda path: path.write_bytes(path.read_bytes()[:-4]), "but it holds 316"),
        (
            "features.npy",
            lambda path: np.save(path, np.array([{}] * 20)),
            "plain integers or floats",
        ),
    ],
)
def test_a_damaged_data_set(cpu, dataset, name, damage, words):
    damage(dataset / name)
    assert words in cpu.refuses("train", dataset)


@pytest.mark.parametrize(
    "option",
    [
        ("--layers", 0),
        ("--hidden", "many"),
        ("--epochs", -3),
        ("--seed", -1),
        ("--dropout", 1),
        ("--rate", "nan"),
        ("--model", "resnet"),
        ("--no-such-option",),
    ],
)
def test_a_bad_option_is_named(cpu, dataset, option):
    assert option[0] in cpu.refuses("train", dataset, *option)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--heads 4", "--heads is for gat, gatv2, transformer and hgt, not for --model gcn"),
        ("--model gat --hops 2", "--hops is for"),
        ("--model sage --epsilon 1", "--epsilon is for gin"),
        ("--model gin --aggregator max", "--aggregator is for sage"),
        ("--model agnn --attention-dropout 0.1", "--attention-dropout is for"),
        ("--model hgt --attention-dropout 0.1", "not for --model hgt"),
        ("--model sgc --alpha 0.2", "--alpha is for appnp"),
        ("--model sgc --hidden 8", "--hidden shapes"),
        ("--model appnp --alpha 2", "--alpha is 2"),
        ("--model sage --aggregator gcn", "no --aggregator 'gcn'"),
        ("--model agnn --layers 1", "2 or more for agnn"),
        ("--residual", "3 or more with --residual"),
        ("--norm batch --layers 1", "2 or more with --norm"),
        ("--metric rmse", "cannot judge --task class"),
        ("--precision fp8", "no --precision 'fp8'"),
        ("--model gat --tune", "--tune is for plain aggregation"),
        ("--model gat --ranks 2 --exchange direct", "which gat does not run"),
    ],
)
def test_an_option_that_does_not_fit_the_model(cpu, dataset, options, words):
    assert words in cpu.refuses("train", dataset, *options.split())


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("epsilon", "3", "'convs.0.eps' is 0, but the metadata says 3"),
        ("widths", "4,17,2", "need [17, 4]"),
        ("widths", "4", "describes no model"),
        ("hops", "1e99", "'hops' is '1e99'"),
        ("model", "sage", "no tensor 'convs.0.lin_l.weight'"),
        ("task", "regression", "lacks 'target_means'"),
        ("vicinal_format", "3", "upgrade Vicinal"),
    ],
)
def test_a_checkpoint_whose_metadata_does_not_fit(cpu, dataset, tmp_path, key, value, words):
    path = cpu("train", dataset, "--model", "gin", "--epochs", 1, "--out", tmp_path)["checkpoint"]
    with safe_open(path, "np") as file:
        metadata = {**file.metadata(), key: value}
    save_file(load_file(path), tmp_path / "edited.safetensors", metadata)
    options = "--checkpoint", tmp_path / "edited.safetensors", "--out", tmp_path / "p.csv"
    assert words in cpu.refuses("predict", dataset, *options)


def test_statistics_that_overflow_are_never_saved(cpu, dataset, tmp_path):
    np.save(dataset / "features.npy", np.load(dataset / "features.npy") * 1e20)
    message = cpu.refuses("train", dataset, "--norm", "batch", "--out", tmp_path / "run", status=1)
    assert "weights are not finite" in message
    assert "no model to keep" in message
    assert not list((tmp_path / "run").iterdir())


def test_features_beyond_fp16_are_refused(cpu, dataset):
    np.save(dataset / "features.npy", np.full((20, 4), 7e4))
    assert "too large for float16" in cpu.refuses("train", dataset, "--precision", "fp16")


def test_a_missing_path_is_named(cpu, dataset, tmp_path):
    gone = tmp_path / "gone.npy"
    out = "--out", tmp_path / "y.npy"
    assert str(gone) in cpu.refuses("train", gone)
    assert str(gone) in cpu.refuses("info", gone)
    assert str(gone) in cpu.refuses("predict", dataset, "--checkpoint", gone, *out)
    assert str(gone) in cpu.refuses("aggregate", dataset, "--features", gone, *out)


def test_a_job_too_large_for_memory_gives_the_numbers(vicinal, dataset, tmp_path):
    assert "TB" in vicinal.refuses("train", dataset, "--layers", 3, "--hidden", 2_000_000, status=1)
    assert "TB" in vicinal.refuses("generate", "reddit", tmp_path / "g", "--scale", 9000, status=1)
    assert not (tmp_path / "g").exists()


def test_a_model_for_other_features_is_refused(cpu, dataset, tmp_path):
    checkpoint = cpu("train", dataset, "--epochs", 1, "--out", tmp_path)["checkpoint"]
    np.save(dataset / "features.npy", np.ones((20, 5)))
    message = cpu.refuses(
        "predict", dataset, "--checkpoint", checkpoint, "--out", tmp_path / "p.csv"
    )
    assert "reads 4 features" in message
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "curves.svg",
        "metrics.csv",
        "model.safetensors",
        "resume.safetensors",
        "rings",
    ]


def test_no_model_or_input_is_overwritten_unasked(cpu, dataset, tmp_path):
    checkpoint = cpu("train", dataset, "--epochs", 1, "--out", tmp_path)["checkpoint"]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    before = [path.read_bytes() for path in files]
    features = dataset / "features.npy"
    assert "--overwrite" in cpu.refuses("train", dataset, "--out", tmp_path)
    assert "input" in cpu.refuses("aggregate", dataset, "--features", features, "--out", features)
    assert "input" in cpu.refuses(
        "predict", dataset, "--checkpoint", checkpoint, "--out", dataset / "labels.csv"
    )
    assert "already exists" in cpu.refuses("generate", "arxiv", dataset)
    assert [path.read_bytes() for path in files] == before


def test_an_earlier_output_is_replaced_only_when_asked(cpu, dataset, tmp_path):
    cpu("train", dataset, "--epochs", 1, "--out", tmp_path)
    for words in [
        ("predict", dataset, "--checkpoint", tmp_path, "--out", tmp_path / "p.csv"),
        ("aggregate", dataset, "--out", tmp_path / "y.npy"),
        ("convert", dataset, tmp_path / "g.mtx"),
        ("convert", dataset, tmp_path / "stored"),
        ("generate", "arxiv", tmp_path / "stored", "--scale", 0.001),
    ]:
        cpu(*words, "--overwrite")
        assert "--overwrite" in cpu.refuses(*words)
    assert not (tmp_path / "stored" / "in_indices.npy").exists()

    (tmp_path / "stored" / "split.py").write_text("mine")
    assert "split.py" in cpu.refuses("convert", dataset, tmp_path / "stored", "--overwrite")
    assert "input" in cpu.refuses("convert", dataset, dataset, "--overwrite")
