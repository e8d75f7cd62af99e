"""vicinal.train and vicinal.predict."""

import os
import pickle
import signal
import sys
import threading

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from pyg_network import load
from support.pyg import assert_close, on_host, random_data, save

import vicinal


@pytest.fixture
def data():
    data = random_data(0, 90, 700, 12, weighted=True)
    data.test_mask = ~data.train_mask
    return data


@pytest.fixture
def arrays(data):
    return vicinal.Graph(data), data.x.numpy(), data.y.numpy(), np.where(data.train_mask, 0, 2)


def assert_same_model(first, second):
    assert first.weights.keys() == second.weights.keys()
    assert all(np.array_equal(first.weights[name], second.weights[name]) for name in first.weights)


def test_a_path_arrays_and_a_data_train_as_the_command_does(vicinal_on, data, arrays, tmp_path):
    command, device = vicinal_on
    folder = save(data, tmp_path)
    flags = "--model", "sage", "--hidden", 8, "--epochs", 9, "--weight-decay", 0.01, "--seed", 3
    report = command("train", folder, *flags, "--out", tmp_path / "run")
    options = {"model": "sage", "hidden": 8, "epochs": 9, "weight_decay": 0.01, "seed": 3}
    by_ids = {"train": data.train_mask.nonzero()[:, 0], "test": data.test_mask}
    for given in [folder], [str(folder)], [data], arrays, [*arrays[:3], by_ids]:
        model = vicinal.train(*given, **options, device=device)
        assert model.report.keys() == report.keys()
        assert model.test_accuracy == model["test_accuracy"] == report["test_accuracy"]
        assert_same_model(model, vicinal.Model.load(tmp_path / "run"))
    assert [epoch.number for epoch in model.history] == list(range(1, 10))
    assert model.history[-1].loss == pytest.approx(report["train_loss"])


@pytest.fixture
def vicinal_on(request, device):
    return request.getfixturevalue("gpu" if device.type == "cuda" else "cpu"), device


@pytest.mark.parametrize("options", [{}, {"dropout": 0}, {"normalize_features": True}])
def test_features_and_predictions_stay_in_the_callers_library(convert, arrays, options):
    graph, *rest = arrays
    rest[0] = rest[0][:, :11].copy()
    given = [convert(array) for array in rest]
    model = vicinal.train(graph, *given, epochs=5, **options)
    out = vicinal.predict(graph, model, given[0])
    assert (type(out), out.device) == (type(given[0]), given[0].device)
    wanted = vicinal.predict(graph, vicinal.train(graph, *rest, epochs=5, **options), rest[0])
    assert_close(on_host(out), torch.tensor(wanted), 1e-4)
    assert np.array_equal(on_host(given[0]), rest[0])


def test_on_a_gpu_features_are_read_where_they_lie(cuda):
    x, labels = torch.randn(20_000, 1024, device=cuda), np.arange(20_000) % 3
    here, copied = (vicinal.train([[0], [1]], given, labels, epochs=1) for given in (x, x.cpu()))
    assert copied.peak_bytes - here.peak_bytes >= x.nbytes


def test_a_saved_model_predicts_as_pyg_does(data, tmp_path):
    model = vicinal.train(data, model="gat", epochs=5, ranks=2, out=tmp_path / "run")
    model.save(tmp_path / "copy.safetensors")
    network = load(tmp_path / "copy.safetensors")
    for checkpoint in model, tmp_path / "run":
        wanted = network(data.x, data.edge_index).softmax(1)
        assert_close(vicinal.predict(data, checkpoint), wanted, 1e-4)
    embeddings = vicinal.predict(save(data, tmp_path), model, embeddings=True)
    assert_close(torch.tensor(embeddings), network.hidden(data.x, data.edge_index), 1e-4)


def test_a_model_survives_pickling(arrays):
    model = vicinal.train(*arrays, epochs=2, device="cpu")
    twin = pickle.loads(pickle.dumps(model))
    assert_same_model(twin, model)
    assert (twin.report, twin.history) == (model.report, model.history)


def test_sparse_features_regression_and_a_dealt_split(arrays):
    graph, x = arrays[0], arrays[1] * (arrays[1] > 1.5)
    targets = np.stack([x.sum(1), x[:, 0] - 3.5], 1)
    dense, *sparse = (
        vicinal.train(graph, given, targets, epochs=5, hidden=4)
        for given in (x, scipy.sparse.csc_array(x), torch.tensor(x).to_sparse_coo())
    )
    assert (dense.task, dense.split) == ("regression", "stratified")
    assert [model.test_rmse for model in sparse] == pytest.approx([dense.test_rmse] * 2)


@pytest.mark.parametrize("ranks", [1, 2])
def test_ctrl_c_saves_a_run_that_can_be_resumed(arrays, tmp_path, ranks):
    seen = []

    def interrupt(epoch):
        seen.append(epoch)
        if epoch.number == 3:
            os.kill(os.getpid(), signal.SIGINT)

    options = {"ranks": ranks, "device": "cpu"}
    with pytest.raises(KeyboardInterrupt):
        vicinal.train(*arrays, epochs=10**5, on_epoch=interrupt, out=tmp_path, **options)
    options["epochs"] = len(seen) + 2
    resumed = vicinal.train(*arrays, out=tmp_path, resume=True, **options)
    assert [epoch.number for epoch in resumed.history] == [len(seen) + 1, len(seen) + 2]
    assert_same_model(resumed, vicinal.train(*arrays, **options))


def test_files_take_the_commands_options(tmp_path):
    (edges := tmp_path / "links.csv").write_text("My links\nb,a\nx,y\ny,z\n")
    (table := tmp_path / "nodes.csv").write_text('id,"a,b",kind\nz,1,ox\ny,2,cat\nx,3,ox\n')
    files = vicinal.Files(
        edges=edges,
        features=table,
        labels=table,
        header=["edges"],
        source_column="a",
        target_column=1,
        feature_columns=["a,b"],
        label_columns=["kind"],
    )
    with pytest.warns(UserWarning, match="taken for a title"):
        graph, model = vicinal.Graph(files), vicinal.train(files, epochs=2, device="cpu")
    assert (graph.node_names, graph.edge_index.tolist()) == (("z", "y", "x"), [[0, 1], [1, 2]])
    assert model.class_names == ["cat", "ox"]
    edges.write_text("from,to\nx,y\ny,z\n")
    with pytest.raises(ValueError, match="node_names"):
        vicinal.aggregate(edges, np.ones((3, 1), np.float32))
    with pytest.raises(ValueError, match="no ids 'words'"):
        vicinal.Graph(vicinal.Files(edges, ids="words"))


def test_what_on_epoch_raises_ends_the_run(arrays):
    with pytest.raises(ZeroDivisionError):
        vicinal.train(*arrays, ranks=2, on_epoch=lambda epoch: 1 / 0)


def test_other_threads_run_during_an_aggregation():
    graph = vicinal.Graph(np.random.default_rng(0).integers(4000, size=(2, 2_000_000)))
    x = np.ones((4000, 512), np.float32)
    vicinal.aggregate(graph, x[:, :1])
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(None)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that this thread keeps the GIL unless it lets go
    threading.Thread(target=tick).start()
    try:
        ticks.clear()
        for _ in range(5):
            vicinal.aggregate(graph, x)
        assert ticks
    finally:
        done.set()
        sys.setswitchinterval(interval)


def test_progress_is_shown_only_when_asked_for(arrays, capfd):
    vicinal.train(*arrays, epochs=2)
    assert capfd.readouterr() == ("", "")
    vicinal.train(*arrays, epochs=2, progress=True)
    assert "epoch 2/2" in capfd.readouterr().err


def test_bad_input_is_refused(arrays, tmp_path):
    graph, x, labels, split = arrays
    mask = split == 0
    good = {"data": graph, "features": x, "labels": labels, "split": split, "epochs": 2}
    cases = [
        (ValueError, "no model 'cnn'", {"model": "cnn"}),
        (ValueError, "^heads", {"heads": 2}),
        (ValueError, "weight_decay", {"weight_decay": -1}),
        (ValueError, "hidden", {"hidden": 0}),
        (ValueError, "layers", {"layers": -1}),
        (ValueError, "epochs is 0", {"epochs": 0}),
        (TypeError, "hidden cannot be '8'", {"hidden": "8"}),
        (TypeError, "epochs cannot be 2.5", {"epochs": 2.5}),
        (ValueError, "device 'tpu'", {"device": "tpu"}),
        (ValueError, "89 rows for 90 nodes", {"features": x[1:]}),
        (ValueError, "feature 0 of node 0 is NaN", {"features": x * np.nan}),
        (TypeError, "numbers", {"features": x.astype(str)}),
        (ValueError, "no labels", {"labels": None}),
        (ValueError, "row for each of 90", {"labels": labels[1:]}),
        (ValueError, "node 0 is -7", {"labels": labels - 7}),
        (ValueError, "give each of 90", {"split": split[1:]}),
        (ValueError, "use 0 for train", {"split": split + 256}),
        (TypeError, "integers", {"split": mask}),
        (ValueError, "two parts", {"split": {"train": mask, "test": mask}}),
        (ValueError, "mask of booleans", {"split": {"train": mask.astype(int)}}),
        (ValueError, "no part 'val'", {"split": {"val": mask}}),
        (FileNotFoundError, "nowhere", {"data": tmp_path / "nowhere"}),
        (MemoryError, "memory", {"hidden": 2**31 - 1}),
        (vicinal.VicinalError, "not finite", {"features": x * 1e37, "rate": 1e6}),
    ]
    for kind, message, changes in cases:
        with pytest.raises(kind, match=message):
            vicinal.train(**good | changes)
    with pytest.raises(ValueError, match="reads 12 features"):
        vicinal.predict(graph, vicinal.train(**good), x[:, :5])


def test_asking_for_a_missing_device_never_falls_back(arrays):
    with pytest.raises(vicinal.VicinalError, match=r"GPU|cuda"):
        vicinal.train(*arrays, device="cuda:99")


def test_a_graph_without_features_gets_embeddings_that_follow_its_names():
    club = nx.relabel_nodes(nx.karate_club_graph(), "member {}".format)
    labels = [int(side == "Officer") for _, side in club.nodes(data="club")]
    model = vicinal.train(club, labels=labels, device="cpu")
    assert (model.learned_embeddings, model.test_accuracy > 0.8) == (True, True)
    turned = nx.Graph()
    turned.add_nodes_from(reversed(list(club)))
    turned.add_edges_from(club.edges(data=True))
    twin = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(
        vicinal.predict(turned, twin)[::-1], vicinal.predict(club, model), atol=1e-5
    )
    with pytest.raises(vicinal.InputError, match="leave out the features"):
        vicinal.predict(club, model, np.ones((34, 34)))


def test_a_large_column_is_scaled_wherever_the_features_lie(convert, arrays):
    graph, x, *rest = arrays
    x = np.c_[x[:, :11], 5e4 + 1e4 * x[:, 11]]
    model, wanted = (vicinal.train(graph, given, *rest, epochs=5) for given in (convert(x), x))
    assert model.scaled_features == 1
    assert np.array_equal(model.weights["features.scale"], wanted.weights["features.scale"])
    found = on_host(vicinal.predict(graph, model, convert(x)))
    assert_close(found, torch.tensor(vicinal.predict(graph, wanted, x)), 1e-4)
    assert vicinal.train(graph, x, *rest, epochs=1, scale_features=False).scaled_features == 0


def test_classes_are_weighed_and_chosen_by_keywords(arrays):
    classes = arrays[2].max() + 1
    listed, mapped, plain = (
        vicinal.train(*arrays, epochs=3, class_weights=weights, positive_class=1)
        for weights in (np.r_[4, np.ones(classes - 1)], {0: 4}, None)
    )
    assert listed.train_loss == mapped.train_loss != plain.train_loss
    assert (listed.positive_class, 0 <= listed.test_pr_auc <= 1) == (1, True)


def test_a_model_that_read_edge_weights_misses_them(data, arrays):
    model = vicinal.train(*arrays, epochs=1)
    with pytest.raises(vicinal.InputError, match="the model reads edge weights"):
        vicinal.predict(data.edge_index, model, data.x)
