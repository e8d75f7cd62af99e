import numpy as np
import pytest


def test_bench_checks_its_sums_and_times_the_baseline_on_a_gpu(vicinal):
    report = vicinal("bench", "aggregate", "arxiv", "rmat", "--scale", 0.002, "--widths", "1,41")
    assert [(row["graph"], row["width"]) for row in report["results"]] == [
        (graph, width) for graph in ("arxiv-shaped", "rmat-shaped") for width in (1, 41)
    ]
    assert all(row["error"] < 1e-4 for row in report["results"])
    assert ("mean_speedup" in report) == (vicinal.device == "cuda")


def test_bench_checks_narrow_sums_against_fp32(vicinal):
    report = vicinal(
        "bench", "aggregate", "arxiv", "--scale", 0.01, "--widths", 41, "--precision", "bf16"
    )
    [row] = report["results"]
    assert row["speedup"] == pytest.approx(row["fp32_ms"] / row["ms"])
    assert ("mean_cusparse_speedup" in report) == (vicinal.device == "cuda")
    assert row["error"] < 1e-4


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_bench_can_check_a_sample_without_a_baseline(vicinal, precision):
    words = ("arxiv", "--scale", 0.01, "--widths", 41, "--precision", precision, "--sample")
    [row] = vicinal("bench", "aggregate", *words)["results"]
    assert "cusparse_ms" not in row
    assert row["error"] < 1e-4
    assert row["error"] > 0 or precision == "bf16"


def test_bench_epochs_really_train(vicinal, dataset):
    rows = vicinal(
        "bench", "epoch", dataset, "--models", "2x8,mgg-gin,gat-2x2x4", "--steps", "--dropout", 0
    )["results"]
    for row, step in zip(
        rows, ["aggregate gradient [20, 2]", "matmul [64, 64]", "attention [20, 8]"], strict=True
    ):
        assert row["last_loss"] < row["first_loss"]
        assert step in [step["name"] for step in row["steps"]]


@pytest.mark.parametrize("options", [[], ["--fanout", "3,3"]])
def test_bench_refuses_to_time_a_loss_that_is_not_finite(cpu, tmp_path, options):
    cpu("generate", "arxiv", tmp_path, "--scale", 0.002)
    features = tmp_path / "features.npy"
    np.save(features, np.full_like(np.load(features), 3e38))
    words = "bench", "epoch", tmp_path, "--models", "gin-2x8", *options
    assert "loss is not finite" in cpu.refuses(*words, status=1)


def test_bench_times_sampled_epochs(vicinal, dataset):
    words = "--models", "sage-2x8", "--fanout", "3,2", "--batch-size", 8, "--steps"
    [row] = vicinal("bench", "epoch", dataset, *words)["results"]
    assert row["steps_per_epoch"] == 3
    assert row["last_loss"] < row["first_loss"]
    assert row["steps"]


def test_an_epoch_drops_values_and_so_sums_its_features_each_time(vicinal, dataset):
    def steps(*options):
        [row] = vicinal("bench", "epoch", dataset, "--models", "2x8", "--steps", *options)[
            "results"
        ]
        names = [step["name"] for step in row["steps"]]
        sums = sum(name.startswith("aggregate") for name in names)
        return row["dropout"], any("dropout" in name for name in names), sums

    assert steps() == (0.5, True, 3)
    assert steps("--dropout", 0) == (0, False, 2)
    assert "--dropout" in vicinal.refuses("bench", "epoch", dataset, "--dropout", 1)


def test_a_projection_is_never_called_a_measurement(vicinal):
    words = ("bench", "projection", "arxiv", "--scale", 0.02, "--models", "2x8", "--ranks", "2,8")
    alone, two, eight = vicinal(*words)["results"]
    assert ["epoch_ms" in row for row in (alone, two, eight)] == [True, False, False]
    assert two["bytes_received"] > 0 < eight["bytes_received"]
    lines = vicinal.run(*words).stdout.splitlines()
    sources = [line.split()[-1] for line in lines if line.startswith("arxiv-shaped")]
    assert sources == ["measured", "projected", "projected"]


@pytest.mark.parametrize(("precision", "size"), [("fp32", 4), ("bf16", 2)])
def test_rows_travel_in_the_runs_precision_at_the_narrower_side(vicinal, precision, size):
    words = "bench", "projection", "arxiv", "--scale", 0.05, "--precision", precision, "--ranks", 2
    _, two = vicinal(*words, "--models", "gcn-2x256")["results"]
    # 128 features and 40 classes. The first layer's input needs no gradient.
    gradients = 2 * 4 * (129 * 256 + 257 * 40 + 1)
    floats = (two["bytes_received"] - gradients) / two["halo_rows"] / size
    assert round(floats) == 128 + 2 * (40 if size == 4 else 48)  # padded to 32 bytes


def test_a_projection_takes_each_link_at_its_stated_speed(cpu):
    words = "bench", "projection", "arxiv", "--scale", 0.02, "--models", "2x8", "--ranks", "2,16"
    slow = cpu(*words, "--peer-bandwidth", 1e-3, "--dropout", 0)
    assert "joined at 0.001 GB/s" in slow["assumptions"]
    _, peers, _ = slow["results"]
    # Two sums fetch each row of the halo, of eight floats, at 1,000 bytes a millisecond.
    assert peers["projected_ms"] >= 2 * 32 * peers["halo_rows"] / 1000
    assert "--network-bandwidth is 0" in cpu.refuses(*words, "--network-bandwidth", 0)


def test_a_projection_counts_the_bytes_of_a_split_by_columns(vicinal):
    words = "bench", "projection", "uniform", "--scale", 0.002, "--models", "2x64", "--ranks", 4
    by_rows, by_columns = (vicinal(*words, *more)["results"][1] for more in [(), ("--slices", 4)])
    # With no good cut, three shards come in whole, against three quarters of one shard twice.
    assert 0.45 < by_columns["bytes_received"] / by_rows["bytes_received"] < 0.55


def test_rows_that_no_label_reaches_do_not_travel(vicinal, tmp_path):
    vicinal("generate", "arxiv", tmp_path, "--scale", 0.15)
    labels = np.load(tmp_path / "labels.npy")
    np.save(tmp_path / "labels.npy", np.where(np.arange(len(labels)) % 100 == 0, labels, -1))
    (tmp_path / "split.npy").unlink()
    _, two = vicinal("bench", "projection", tmp_path, "--models", "2x8", "--ranks", 2)["results"]
    # Without that, the halo would come whole in both layers, and in both their gradients.
    assert two["bytes_received"] < 3 * 32 * two["halo_rows"]


def test_a_projection_uses_the_cuts_that_ranks_would_make(cpu, tmp_path):
    cpu("generate", "arxiv", tmp_path / "data", "--scale", 0.02)
    shares = cpu("info", tmp_path / "data", "--ranks", 4)["shares"]
    report = cpu("bench", "projection", tmp_path / "data", "--models", "2x8", "--ranks", 4)
    assert report["results"][1]["halo_rows"] == max(share["halo_rows"] for share in shares)
