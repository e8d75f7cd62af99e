"""A file that could mean two things is refused, with the option that settles it; and one that is
damaged or too large, with the cause."""

import gzip
import io
import pickle
import struct

import numpy as np
import pytest
from support.datasets import edges_of, read, write

THREE = np.ones((3, 2))
MTX = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize(
    ("files", "option", "edges"),
    [
        ({"edges_csv": "1,2\n2,3\n", "features_npy": THREE}, "--ids from-1", ([1, 2], [2, 3])),
        (
            {"edges_npy": np.array([[1, 2, 3]] * 2), "features_npy": THREE},
            "--ids from-1",
            [[1, 2, 3]] * 2,
        ),
        ({"edges_npy": np.array([[0, 1], [2, 3]])}, "--edge-array 2xE", ([0, 1], [2, 3])),
        ({"edges_npy": np.array([[0, 1], [2, 3]])}, "--edge-array Ex2", ([0, 2], [1, 3])),
        ({"edges_csv": "0,1\n1,x\n"}, "--ids names", ([0, 1], [1, "x"])),
        ({"edges_csv": "0,1\n1,-1\n"}, "--ids names", ([0, 1], [1, -1])),
        ({"edges_csv": "person,friend\na,b\n"}, "--header edges", ("a", "b")),
        ({"edges_csv": "a,b\nc,d\n"}, "--no-header edges", ("ac", "bd")),
        (
            {"edges_csv": "source,target\nsource,a\na,target\n"},
            "--header edges",
            (["source", "a"], ["a", "target"]),
        ),
        ({"edges_csv": "0,1\na,b\nb,c\n"}, "--header edges", ("ab", "bc")),
        ({"edges_csv": "from,to\na,b\n#c,a\n"}, "--comments no", (["a", "#c"], "ba")),
        ({"edges_csv": "from,to\na,b\n#c,a\n"}, "--comments yes", ("a", "b")),
        ({"edges_csv": "0\t1\t1,500\n"}, "--decimal comma", ([0], [1], [1.5])),
        ({"edges_csv": "0\t1\t1,500\n"}, "--decimal point", ([0], [1], [1500])),
        ({"edges_csv": "0 1 1700000000\n"}, "--weight-column none", ([0], [1])),
        ({"edges_csv": "0,1,5,6\n"}, "--weight-column 3", ([0], [1], [5])),
        ({"edges_txt": "3 3\n2 3\n1 3\n1 2\n"}, "--format edges", ([3, 2, 1, 1], [3, 3, 3, 2])),
        ({"edges_txt": "3 3\n2 3\n1 3\n1 2\n"}, "--format metis", ("001122", "120201")),
        ({"edges_csv": "from,to\n#a,#b\n"}, "--comments no", (["#a"], ["#b"])),
        (
            {"edges_csv": "0,1\n", "features_csv": "size\n0,5\n1,25\n"},
            "--decimal point",
            ([0], [1]),
        ),
        (
            {"edges_csv": "0,1\n", "features_csv": "0,1,2\n" + "7,7,7\n" * 20},
            "--header features",
            ([0], [1]),
        ),
        (
            {"edges_csv": "0,1\n1,2\n", "labels_csv": ",paper,label\n0,2,0\n1,0,0\n2,1,1\n"},
            "--id-column 2",
            ([0, 1], [1, 2]),
        ),
        ({"edges_csv": "1,2\n", "features_csv": ",a\n0,.1\n1,.2\n"}, "--ids from-1", ([1], [2])),
        ({"edges_graph": "0 1\n1 2\n"}, "--format edges", ([0, 1], [1, 2])),
        ({"edges_csv": "0,1\n", "features_csv": "2,.5\n0,.5\n1,.5\n"}, "--id-column 1", ([0], [1])),
    ],
)
def test_an_option_settles_the_doubt(cpu, tmp_path, files, option, edges):
    assert option in cpu.refuses("info", write(tmp_path, **files))
    assert read(cpu, tmp_path, *option.split()).edges == edges_of(*edges)


def archive(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def promising(data, size):
    at = data.index(b"PK\x01\x02") + 24
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


NAMED = {"edges_csv": "from,to\na,b\nb,c\n"}
PAIRS = archive(edges=np.arange(600).reshape(-1, 2))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"edges_csv": "0,1\n#N/A,2\n"}, "line 2: the source is '#N/A'"),
        ({"edges_csv": "0,1\n1\n"}, "line 2: the target is missing"),
        ({"edges_csv": "0,1\n1,2,0\n"}, "line 2: it has 3 fields"),
        ({"edges_csv": "source,target,weight\n0,1,0,5\n"}, "line 2: it has 4 fields"),
        ({"edges_csv": "0,1,1\n1,0,nan\n"}, "line 2: the weight is 'nan'"),
        ({"edges_csv": '0,1\n1,2\n"2,0\n'}, "line 3: a quote is never closed"),
        ({"edges_csv": "5,1.23457E+11\n"}, "lost digits"),
        ({"edges_csv": "from,to\na,b\nfrom,to\nb,a\n"}, "header"),
        ({"edges_csv": "client,server,src_port,dst_port\n0,1,80,443\n"}, "--source-column"),
        ({"edges_csv": "a,b,?\nb,d,1\nd,e,2\n"}, "line 1: the weight is '?'"),
        ({"edges_csv": "a,likes,b\nb,knows,c\n"}, "--source-column"),
        (
            {"edges_csv": "from,to\nZo\xeb,b\n".encode("latin-1")},
            "line 2: the source is 'Zo?', which is not UTF-8",
        ),
        ({"edges_csv": "from,to\na," + "b" * 5000}, "the limit is 4096"),
        ({"edges_csv": "0,1\n".encode("utf-16")[:-1]}, "Unicode is damaged"),
        ({"edges_csv": gzip.compress(b"0,1\n" * 99)[:-9]}, "cut short"),
        ({"edges_csv": gzip.compress(gzip.compress(b"0,1\n"))}, "not by gzip alone"),
        ({"edges_csv": pickle.dumps([[0, 1]])}, "pickle"),
        ({"edges_npz": archive(edges=np.array([{}]))}, "pickled"),
        ({"edges_npz": archive(a=[1], b=[2])}, "no graph among 'a', 'b'"),
        ({"edges_npz": PAIRS[:-30]}, "cut short"),
        ({"edges_npz": PAIRS[:200] + b"\0\0" + PAIRS[202:]}, "damaged"),
        ({"edges_npz": promising(PAIRS, 4 * 10**9)}, "declares 4000000000 bytes"),
        ({"edges_mtx": MTX + "2 2 2\n1 1 1\n"}, "declares 2 entries but holds 1"),
        ({"edges_mtx": MTX + "2 2 1\n1 1 1\n2 2 1\n"}, "declares 1 entries but holds 2"),
        ({"edges_mtx": MTX + "2 2 1000000000000\n1 1 1\n"}, "line 2: it declares 1000000000000"),
        ({"edges_mtx": MTX + "2 2 1\n3 1 1\n"}, "line 3: the row is 3"),
        ({"edges_mtx": MTX.replace("real", "complex") + "2 2 0\n"}, "'complex'"),
        ({"edges_graph": "2000000000 1\n2\n1\n"}, "declares 2000000000 nodes"),
        ({"edges_graph": "3 1\n2\n3\n\n"}, "both its nodes"),
        (NAMED | {"features_npy": THREE}, "--names"),
        (NAMED | {"labels_csv": "0\n1\n0\n"}, "in which order"),
        (NAMED | {"features_csv": "id,x\na,1\nb,2\n"}, "line 3: the target is 'c'"),
        (NAMED | {"features_csv": "id,x\na,1\nb,2\nc\n"}, "line 4: the feature 'x' is missing"),
        (
            NAMED | {"features_csv": "id,x\na,1\nb,2\nc,3\na,4\n"},
            "line 5: node 'a' is listed again",
        ),
        (NAMED | {"labels_csv": "node,label\na,0\nb,1\nc,l\n"}, "line 4: the label is 'l'"),
        ({"edges_csv": "0,1\n", "features_csv": "0,1\n.5,.5\n"}, "--header features"),
    ],
)
def test_a_fault_is_named(cpu, tmp_path, files, words):
    assert words in cpu.refuses("info", write(tmp_path, **files))


def test_text_that_unpacks_to_one_endless_line_is_refused(cpu, tmp_path):
    write(tmp_path, edges_gz=gzip.compress(b"0,1\n" * 99) + gzip.compress(b"7" * 2**20) * 300)
    assert "line 100 is longer than the limit of 256 MiB" in cpu.refuses("info", tmp_path)


def test_a_graph_that_cannot_fit_is_refused_with_the_numbers(cpu, tmp_path):
    limited = cpu.under("prlimit", f"--rss={10**8}")
    write(tmp_path, edges_mtx=MTX + "2000000000 2000000000 0\n")
    assert "16.0 GB of host memory, but only 100.0 MB" in limited.refuses(
        "info", tmp_path, status=1
    )


def test_what_is_passed_over_is_said(cpu, tmp_path):
    write(tmp_path, edges_csv="My graph\n0,1\n")
    write(tmp_path, features_csv="id,x,label,y\n0,1,0,0\n1,1,1,1\n", labels_csv="id,y\n0,0\n1,1\n")
    said = cpu.run("info", tmp_path).stderr
    assert "above line 2 is taken for a title" in said
    assert "'label' is not taken for a feature" in said
    assert "'y' is not taken for a feature" in said
