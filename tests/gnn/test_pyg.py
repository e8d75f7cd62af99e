"""With the same weights, we compute what PyG computes."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from support.pyg import (
    assert_aggregation,
    assert_close,
    assert_model,
    random_data,
    save,
    training_loss,
)
from torch_geometric.nn.models import GCN
from torch_geometric.transforms import NormalizeFeatures
from torch_geometric.utils import to_undirected


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "gcn"])
@given(
    seed=st.integers(0, 999),
    nodes=st.integers(1, 60),
    edges=st.integers(0, 500),
    width=st.integers(1, 70),
    weighted=st.booleans(),
)
def test_aggregation_and_its_gradient(
    vicinal, tmp_path_factory, reduce, seed, nodes, edges, width, weighted
):
    data = random_data(seed, nodes, edges, width, weighted)
    folder = save(data, tmp_path_factory.mktemp("graph"))
    gradient = torch.randn(nodes, width)
    np.save(folder / "gradient.npy", gradient.numpy())
    assert_aggregation(vicinal.probe(folder, reduce)[reduce], data, reduce, gradient)


@pytest.mark.parametrize(
    ("layers", "hidden", "width", "options"),
    [
        (1, 5, 9, {}),
        (2, 16, 40, {}),
        (2, 16, 300, {"density": 0.03}),
        (3, 33, 7, {"weighted": True}),
        (5, 4, 12, {}),
    ],
)
def test_a_gcn_and_its_gradients(vicinal, tmp_path, layers, hidden, width, options):
    data = random_data(layers, 150, 900, width, **options)
    model = GCN(width, hidden, layers, 5)
    for conv in model.convs:
        torch.nn.init.normal_(conv.bias, std=0.2)
    save_file(model.state_dict(), tmp_path / "weights.safetensors")
    assert_model(
        vicinal.probe(save(data, tmp_path), "weights.safetensors")["weights.safetensors"],
        data,
        model,
    )


def test_training_takes_the_steps_of_torch_adam(vicinal, tmp_path):
    data = random_data(0, 120, 700, 20)
    save(data, tmp_path)

    def trained(*options):
        report = vicinal(
            "train", tmp_path, "--dropout", 0, "--out", tmp_path, "--overwrite", *options
        )
        return report, load_file(report["checkpoint"])

    model = GCN(20, 16, 2, 5)
    model.load_state_dict(trained("--epochs", 1, "--lr", 1e-30)[1])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(20):
        optimizer.zero_grad()
        loss = training_loss(model, data)[1]
        loss.backward()
        optimizer.step()

    report, weights = trained("--epochs", 20)
    assert report["train_loss"] == pytest.approx(loss.item(), rel=1e-4)
    for name, parameter in model.named_parameters():
        assert_close(weights[name], parameter, tolerance=1e-3)


def test_predict_remembers_how_the_data_was_prepared(vicinal, tmp_path):
    data = random_data(1, 80, 300, 10)
    save(data, tmp_path)
    options = "--normalize-features", "--undirected", "--layers", 3, "--epochs", 10
    checkpoint = vicinal("train", tmp_path, *options, "--out", tmp_path)["checkpoint"]
    vicinal("predict", tmp_path, "--checkpoint", checkpoint, "--out", tmp_path / "p.npy")

    model = GCN(10, 16, 3, 5)
    model.load_state_dict(load_file(checkpoint))
    scores = model(NormalizeFeatures()(data).x, to_undirected(data.edge_index))
    assert_close(torch.from_numpy(np.load(tmp_path / "p.npy")), scores.softmax(1))


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.half)])
def test_narrow_sums_round_as_torch_does(vicinal, tmp_path, precision, dtype):
    torch.manual_seed(0)
    x = torch.randn(2, 500) * 10.0 ** torch.linspace(-9, 3.5, 500)
    np.save(tmp_path / "x.npy", x.numpy())
    (tmp_path / "g.csv").write_text("0,0\n0,1\n1,1\n")
    options = (
        "--features",
        tmp_path / "x.npy",
        "--out",
        tmp_path / "y.npy",
        "--precision",
        precision,
    )
    vicinal("aggregate", tmp_path / "g.csv", *options)
    assert np.array_equal(
        np.load(tmp_path / "y.npy"), x.to(dtype).float().cumsum(0).to(dtype).float()
    )
