"""However a table was saved, it reads the same."""

import gzip
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.datasets import edges_of, read, rows_of, write

NAMES = ["Zoë", "北京", "=1+1", "a b", "O'Hara", 'say "hi"', "x,y", "p;q", "#tag", "NA", "القاهرة"]
IDS = {
    "rows": [str(i) for i in range(24)],
    "huge": [str(10**15 + 7**i) for i in range(12)],
    "names": NAMES,
}


@dataclass
class Spelling:
    delimiter: str
    ending: str
    encoding: str
    header: object
    above: str
    quotes: bool
    decimal_comma: bool
    float_ids: bool
    blank_lines: bool
    packed: bool

    def cell(self, value):
        text = str(value)
        if isinstance(value, float) or (self.float_ids and text.isdigit()):
            text = str(value) if isinstance(value, float) else f"{text}.0"
            text = text.replace(".", ",") if self.decimal_comma else text
        if self.quotes or text.startswith("#") or set(text) & {'"', self.delimiter[0]}:
            return '"{}"'.format(text.replace('"', '""'))
        return text

    def bytes_of(self, header, rows):
        rows = [[self.header(name) for name in header], *rows] if self.header else rows
        lines = [self.delimiter.join(map(self.cell, row)) for row in rows]
        text = self.above + ("\n\n" if self.blank_lines else "\n").join(lines) + "\n"
        text = ("\ufeff" if self.encoding == "utf-16-be" else "") + text.replace("\n", self.ending)
        return (gzip.compress if self.packed else bytes)(text.encode(self.encoding))


spellings = st.builds(
    Spelling,
    delimiter=st.sampled_from([",", ";", "\t", " ", ", ", "   ", "|"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
    header=st.sampled_from([None, str.lower, str.upper, str.title]),
    above=st.sampled_from(["", "# made by hand\n% twice\n", "The export of last Monday\n\n"]),
    quotes=st.booleans(),
    decimal_comma=st.booleans(),
    float_ids=st.booleans(),
    blank_lines=st.booleans(),
    packed=st.booleans(),
)


@settings(max_examples=150)
@given(spellings, st.sampled_from(list(IDS)), st.booleans(), st.booleans(), st.integers(0, 99))
def test_a_data_set_reads_as_it_was_written(cpu, spelling, ids, weighted, named_classes, seed):
    random, nodes = np.random.default_rng(seed), IDS[ids]
    classes = ["猫", "big dog", "-minus"] if named_classes else [0, 1, 2]
    ends = [random.choice(nodes, 60).tolist() for _ in range(2)]
    weights = [(random.integers(-40, 40, 60) / 4).tolist()] if weighted else []
    order = random.permutation(nodes).tolist()
    features = {node: (random.integers(1, 99, 3) / 4 + 0.0625).tolist() for node in order}
    labels = {node: classes[i % 3] for i, node in enumerate(nodes[1:])}
    split = {node: ["train", "valid", "test"][i // 3 % 3] for i, node in enumerate(nodes[2:])}
    extra = [["x"] * 60] if spelling.header else []
    header = ["source", "target", *["weight"] * weighted, "note"]
    with tempfile.TemporaryDirectory() as folder:
        write(
            Path(folder),
            edges_csv=spelling.bytes_of(header, zip(*ends, *weights, *extra, strict=True)),
            features_csv=spelling.bytes_of(["id", *"abc"], [[n, *x] for n, x in features.items()]),
            labels_csv=spelling.bytes_of(["node", "label"], labels.items()),
            split_csv=spelling.bytes_of(["node", "split"], split.items()),
        )
        found = read(cpu, folder, *(() if spelling.header else ("--id-column", 1)))
    assert found[1:] == (edges_of(*ends, *weights), features, labels, split)


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n2,0",
        "# note\n0\t1\n\n2  0\n",
        "0\t\t1\n2\t\t0\n",
        "target,source\r1,0\r0,2\r",
        "dst_id,src_id\n1,0\n0,2\n",
        "# target source\n1 0\n0 2\n",
        "sep=;\nA;B\n0;1\n2;0\n",
        "My graph;;\n;;\nFrom;To;\n0;1;\n;;\n2;0;\n",
        "Edges, 2024\nsource,target\n0,1\n2,0\n",
        "Two edges\nu v\n0 1 # the first\n2 0\n",
        ",0,1\n0,0,1\n1,2,0\n",
        '"from" "to"\n"1" 0 1\n"2" 2 0\n',
        "0.000000000000000000e+00 1.000000000000000000e+00\n2.0e+00 0e+00\n",
        "0 1 {}\n2 0 {'colour': 'red'}\n",
        "from to\n1 0 1\n2 2 0\n",
        ",0,1\n,2,0\n",
        "from,to,source\n0,1,7\n2,0,7\n",
        "# undirected: false\n0 1\n2 0\n",
        "0,1,friend\n2,0,foe\n",
        'source,note,target\n0,"two\nlines",1\n2,\xe9,0\n',
        "\xa00\xa0, 1 \n2 ,0\n",
    ],
)
def test_edges_as_other_programs_write_them(cpu, tmp_path, text):
    write(tmp_path, edges_csv=text)
    assert read(cpu, tmp_path).edges == edges_of([0, 2], [1, 0])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("labels", "1\n0\n1\n", {"0": 1, "1": 0, "2": 1}),
        ("labels", 'y\n1\n""\n0\n', {"0": 1, "2": 0}),
        ("labels", "True\nFALSE\nNA\n", {"0": 1, "1": 0}),
        (
            "labels",
            "topic\nNeural Nets\nTheory\nTheory\n",
            dict(zip("012", ["Neural Nets", "Theory", "Theory"], strict=True)),
        ),
        ("labels", "label,paper\n4,2\n3,0\n", {"2": 4, "0": 3}),
        ("labels", "0,1\n1,0\n0,1\n", {"0": 1, "1": 0, "2": 1}),
        (
            "labels",
            "label\nBig Cat\nWild Ox\nBig Cat\n",
            {"0": "Big Cat", "1": "Wild Ox", "2": "Big Cat"},
        ),
        ("labels", "label,year,PAPER ID\n4,1,2\n3,1,0\n", {"2": 4, "0": 3}),
        ("labels", "node,y,train_mask\n2,4,1\n0,3,0\n", {"2": 4, "0": 3}),
        ("features", "# a,label\n1,0\n1,1\n2,0\n", {"0": [1], "1": [1], "2": [2]}),
        ("features", "id,a,remarks\n0,1,x\n1,1,y\n2,2,\n", {"0": [1], "1": [1], "2": [2]}),
        ("split", "train\nVal\ntest\n", {"0": "train", "1": "valid", "2": "test"}),
        ("split", "2\n-1\n0\n", {"0": "test", "2": "train"}),
        (
            "split",
            "id,train_mask,test_mask\n2,True,False\n0,False,True\n",
            {"0": "test", "2": "train"},
        ),
        (
            "features",
            "0,1,2\n.5,.5,.5\n1.,1.,1.\n2.,2.,2.\n",
            {"0": [0.5] * 3, "1": [1] * 3, "2": [2] * 3},
        ),
        ("features", ",a\n2,5\n0,6\n1,7\n", {"0": [6], "1": [7], "2": [5]}),
        ("features", "1.234,5\t0,5\n2\t3\n4\t5\n", {"0": [1234.5, 0.5], "1": [2, 3], "2": [4, 5]}),
    ],
)
def test_node_tables_as_other_programs_write_them(cpu, tmp_path, name, text, expected):
    write(tmp_path, **{"edges_csv": "0,1\n1,2\n", "labels_csv": "0\n0\n0\n", f"{name}_csv": text})
    assert getattr(read(cpu, tmp_path), name) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_of_many_blocks_reads_the_same_on_any_threads(cpu, tmp_path, encoding):
    ends = np.random.default_rng(0).integers(5000, size=(2, 90_000))
    sources, targets = ([f"🙂\r\n{i}" for i in side] for side in ends)
    text = "from,to\r\n" + "".join(
        f'"{u}","{v}"\r\n' for u, v in zip(sources, targets, strict=True)
    )
    write(tmp_path, edges_csv=text.encode(encoding))
    one, many = (read(cpu, tmp_path, "--threads", threads) for threads in (1, 5))
    assert one == many
    assert one.edges == edges_of(sources, targets)

    write(tmp_path, edges_csv=(text + "a\r\n" + text + "b\r\n").encode(encoding))
    assert "line 270002: the target is missing" in cpu.refuses("info", tmp_path, "--threads", 5)


def test_names_stay_text_in_a_spreadsheet_and_come_back_the_same(cpu, tmp_path):
    names = ["=1+1", "+a", "-b", "@c", "'=d", "two\nlines", "007"]
    rows = ['"{}"'.format(name.replace("'", "''")) for name in names]
    (data := tmp_path / "data").mkdir()
    write(
        data,
        edges_csv="source,target\n" + "".join(f"{row},{rows[0]}\n" for row in rows),
        features_csv="id,x\n" + "".join(f"{row},1\n" for row in rows),
        labels_csv="node,label\n" + "".join(f"{row},=SUM({i % 2})\n" for i, row in enumerate(rows)),
    )
    cpu("train", data, "--epochs", 2, "--out", tmp_path)
    cpu("predict", data, "--checkpoint", tmp_path, "--out", tmp_path / "out.csv")
    cpu("predict", data, "--checkpoint", tmp_path, "--out", tmp_path / "out.npy")
    cpu("convert", data, tmp_path / "text", "--to", "csv")

    written = [tmp_path / "out.csv", tmp_path / "out.npy.names.csv", *(tmp_path / "text").iterdir()]
    assert not [
        c for path in written for row in rows_of(path) for c in row if c.startswith(tuple("=+-@"))
    ]
    assert read(cpu, tmp_path / "text") == read(cpu, data)
    again = read(cpu, data, "--labels", tmp_path / "out.csv", "--names", written[1])
    assert again.nodes == list(again.labels) == names
    assert set(again.labels.values()) <= {"=SUM(0)", "=SUM(1)"}


def test_names_that_look_like_whole_numbers_come_back_the_same(cpu, tmp_path):
    guarded = ["3.0", "3.00", "-3.0", "1,200", "1.200", "1e+05", "1.23457E+11", "'3.0"]
    plain = ["3", "0,5", "2101.00001"]
    names = guarded + plain
    np.save(tmp_path / "edges.npy", [names, names[::-1]])
    cpu("convert", tmp_path / "edges.npy", tmp_path / "stored")
    cpu("convert", tmp_path / "stored", tmp_path / "once.csv")
    cpu("convert", tmp_path / "once.csv", tmp_path / "twice.csv")

    cells = [f"'{name}" for name in guarded] + plain
    for table in ("once.csv", "twice.csv"):
        edges = sorted(map(tuple, rows_of(tmp_path / table)[1:]))
        assert edges == sorted(zip(cells, cells[::-1], strict=True))


@pytest.mark.parametrize(("outer", "inner"), list(itertools.permutations(",;\t|", 2)))
def test_a_delimiter_within_quotes_divides_nothing(cpu, tmp_path, outer, inner):
    sources, targets = ["a", "b"], [inner.join("x12y"), inner.join("x34y")]
    rows = "".join(f'{u}{outer}"{v}"\n' for u, v in zip(sources, targets, strict=True))
    write(tmp_path, edges_csv=f"source{outer}target\n{rows}")
    assert read(cpu, tmp_path).edges == edges_of(sources, targets)


def test_nodes_may_have_the_names_of_columns(cpu, tmp_path):
    sources, targets = ["go", "node", "source"], ["to", "go", "node"]
    write(tmp_path, edges_csv="from,to\n" + "".join(map("{},{}\n".format, sources, targets)))
    cpu("convert", tmp_path, tmp_path / "stored")
    cpu("convert", tmp_path / "stored", tmp_path / "again.csv")
    assert read(cpu, tmp_path / "again.csv").edges == edges_of(sources, targets)
