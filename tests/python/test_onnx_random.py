"""ONNX leaves the draws of its random ops open, so these test their distributions."""

import numpy as np
import pytest
from onnx.helper import make_node
from scipy import stats
from support.onnx_models import save_model

import vicinal

COUNT = 100_000


def model_of(folder, device, op, x, **attributes):
    """Two layers of the same op, on the same input."""
    layers = [make_node(op, "x", name, **attributes) for name in "yz"]
    path = save_model(folder / "m.onnx", layers, {"x": x}, "yz")
    return vicinal.compile_model(path, device=device.type)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("op", "attributes", "law"),
    [
        ("RandomNormalLike", {"mean": 3.0, "scale": 0.5}, stats.norm(3, 0.5)),
        ("RandomUniformLike", {"low": -2.0, "high": 6.0}, stats.uniform(-2, 8)),
    ],
)
def test_each_layer_and_run_draws_anew(device, tmp_path, op, attributes, law, dtype):
    x = np.zeros(COUNT, dtype)
    model = model_of(tmp_path, device, op, x, **attributes)
    draws = [*model(x).values(), *model(x).values()]
    assert all(each.dtype == dtype and stats.kstest(each, law.cdf).pvalue > 1e-3 for each in draws)
    correlations = np.corrcoef([*draws, np.roll(draws[0], 1)])
    np.testing.assert_allclose(correlations, np.eye(5), atol=4 / COUNT**0.5)
    assert model.plans_made == 1


def test_a_seed_repeats_its_draws(device, tmp_path):
    x = np.zeros(50, np.float32)
    first, again, other = (
        model_of(tmp_path, device, "RandomNormalLike", x, seed=seed)(x)["y"]
        for seed in (1.0, 1.0, 2.0)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).all()


def test_bernoulli_keeps_to_its_chances(device, tmp_path):
    chances = np.float32([0, 0.1, 0.5, 1])
    x = np.tile(chances, (COUNT, 1))
    means = model_of(tmp_path, device, "Bernoulli", x)(x)["y"].mean(0, dtype=float)
    assert (abs(means - chances) <= 4 * np.sqrt(chances * (1 - chances) / COUNT)).all()


def test_multinomial_takes_logits(device, tmp_path):
    logits = np.float32([[-np.inf, 50, 51, 52], [0, 0, 1, -np.inf]])
    draws = model_of(tmp_path, device, "Multinomial", logits, sample_size=COUNT)(logits)["y"]
    for row, chosen in zip(np.exp(logits.astype(float)), draws, strict=True):
        counts = np.bincount(chosen, minlength=4)
        assert stats.chisquare(counts[row > 0], COUNT * row[row > 0] / row.sum()).pvalue > 1e-3
