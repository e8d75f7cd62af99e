"""Files that others published. docs/development.md says where the tests look for them."""

import numpy as np
import pytest
import scipy.io
from support.datasets import edges_of, read

SIZES = {
    "cora": (2708, 10556),
    "citeseer": (3327, 9104),
    "citeseer-gnn-benchmark.npz": (3312, 4715),
    "tolokers.npz": (11758, 2 * 519000),
    "wiki-Vote.txt": (7115, 103689),
    "formats/mtx/karate.mtx": (34, 156),
    "formats/mtx/comments_cover.mtx": (7, 12),
    "formats/mtx/west0067_jumbled.mtx": (67, 294),
    "formats/mtx/skew_fp32.mtx": (6, 20),
    "formats/mtx/nist_ex1_more_freeformat.mtx": (5, 8),
    "formats/mtx/windows_newlines.mtx": (3, 3),
    "formats/snap/as20graph.txt": (6474, 26467),
    "formats/snap/C-elegans-frontal.txt": (131, 764),
    "formats/snap/sample_bfsdfs_unpower.txt": (50, 112),
    "formats/metis/example.graph": (4, 4),
    "formats/metis/tiny_03.graph": (7, 22),
    "formats/metis/lesmis.graph": (77, 508),
    "formats/metis/test.mgraph": (766, 2628),
}


@pytest.mark.parametrize("name", SIZES)
def test_a_file_has_its_published_size(cpu, public_data, name):
    found = cpu("info", public_data / name)
    assert (found["nodes"], found["edges"]) == SIZES[name]


def test_matrices_as_features_and_as_graphs(cpu, public_data, tmp_path):
    folder = public_data / "formats" / "mtx"
    (edges := tmp_path / "edges.csv").write_text("0,1\n")
    for name in "empty.mtx", "matrix_array_real_general.mtx":
        expected = scipy.sparse.coo_array(scipy.io.mmread(folder / name)).toarray()
        assert (
            list(read(cpu, edges, "--features", folder / name).features.values())
            == expected.tolist()
        )
    assert read(cpu, folder / "karate.mtx").edges == edges_of(
        *scipy.io.mmread(folder / "karate.mtx").coords
    )
    assert "square" in cpu.refuses("info", folder / "empty.mtx")
    np.save(ones := tmp_path / "ones.npy", np.ones(6))
    assert "inf" in cpu.refuses(
        "train", folder / "skew_fp32.mtx", "--features", ones, "--labels", ones
    )


def test_tolokers_is_learnt(vicinal, public_data):
    report = vicinal("train", public_data / "tolokers.npz", "--model", "sage", "--hidden", 64)
    assert (report["direction"], report["metric"]) == ("undirected", "roc_auc")
    assert (report["split"], report["train_nodes"]) == ("given", 5879)
    assert report["test_roc_auc"] > 0.7


@pytest.mark.parametrize(
    ("name", "options", "key", "least"),
    [
        ("cora", "--task link --epochs 60", "test_roc_auc", 0.88),
        ("aifb", "--epochs 30", "test_accuracy", 0.88),
        ("lastfm", "--epochs 40", "test_recall_at_20", 0.14),
        ("nci1", "--model gin --norm batch --epochs 6", "test_accuracy", 0.6),
        ("MUTAG", "--model gine --epochs 60", "test_roc_auc", 0.8),
        ("fb15k-237", "--epochs 8 --hidden 32 --negatives 1 --metric roc-auc", "test_roc_auc", 0.7),
    ],
)
def test_each_layout_trains_as_it_comes(vicinal, public_data, name, options, key, least):
    assert vicinal("train", public_data / name, *options.split())[key] > least
