"""A graph's file means what it declares: its counts, its first id, its direction and its sides."""

import gzip
import zipfile

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.datasets import edges_of, read, write
from support.tables import accuracy, planted, save


def both_ways(*pairs):
    return sorted({(str(u), str(v), *w) for a, b, *w in pairs for u, v in [(a, b), (b, a)]})


def one_way(*pairs):
    return sorted((str(u), str(v), *w) for u, v, *w in pairs)


GRAPHML = '<?xml version="1.0"?>\n<graphml><graph edgedefault="undirected">{}</graph></graphml>'
FILES = {
    "count line": (
        "g.txt",
        "4 5\n1 2\n2 3\n3 4\n4 1\n1 3\n",
        "1234",
        one_way("12", "23", "34", "41", "13"),
    ),
    "count line from 0": (
        "g.txt",
        "3 4\n0 1\n1 2\n2 0\n0 2\n",
        "012",
        one_way("01", "12", "20", "02"),
    ),
    "konect": ("out.a", "% sym unweighted\n% 2 4 4\n1 2\n2 3\n", "1234", both_ways("12", "23")),
    "konect, timed": ("out.a", "% asym posweighted\n1 2 5 1700000000\n", "12", one_way((1, 2, 5))),
    "konect, two sides": (
        "out.a",
        "% bip unweighted\n% 3 2 2\n1 1\n1 2\n2 2\n",
        "1234",
        both_ways("13", "14", "24"),
    ),
    "konect, sides uncounted": (
        "out.a",
        "% bip unweighted\n1 1\n3 2\n",
        "1345",
        both_ways("14", "35"),
    ),
    "snap": ("g.txt", "# Nodes: 4 Edges: 1\n0 2\n", "0123", one_way("02")),
    "gephi": (
        "g.csv",
        "Source,Target,Type,Id,Label,Weight\na,b,Undirected,0,,2\nb,c,Directed,1,,3\n",
        "abc",
        sorted(both_ways(("a", "b", 2)) + one_way(("b", "c", 3))),
    ),
    "neo4j": (
        "g.csv",
        ":TYPE,:END_ID,weight:float,:START_ID\nKNOWS,b,0.5,a\n",
        "ab",
        one_way(("a", "b", 0.5)),
    ),
    "neo4j, two id spaces": (
        "g.csv",
        ":START_ID(User),:END_ID(Film)\n1,1\n",
        ["User:1", "Film:1"],
        [("User:1", "Film:1")],
    ),
    "leading zeros": (
        "g.csv",
        "src,dst\n007,7\n7,0007\n",
        ["007", "7", "0007"],
        one_way(("007", 7), (7, "0007")),
    ),
    "padded names": (
        "g.csv",
        'src,dst\n" a","a"\n"a ", a\n',
        [" a", "a", "a "],
        one_way((" a", "a"), ("a ", "a")),
    ),
    "sparse ids": (
        "g.txt",
        "1155073 35\n35 40\n",
        ["35", "40", "1155073"],
        one_way((1155073, 35), (35, 40)),
    ),
    "pajek": (
        "g.net",
        "*Vertices 4\n*Edges\n1 2 3\n*Arcs\n2 3 c Red\n",
        "1234",
        sorted(both_ways((1, 2, 3)) + one_way((2, 3, 1))),
    ),
    "pajek's lists": (
        "g",
        "*vertices 3\n1 a\n2 b\n3 c\n*arcslist\n1 2 3\n",
        "abc",
        one_way("ab", "ac"),
    ),
    "pajek, two sides": ("g.net", "*Vertices 3 1\n*Matrix\n1 1\n", "123", both_ways("12", "13")),
    "dimacs": ("g.col", 'c a 5" nail\np edge 4 2\ne 1 2\ne 2 3\n', "1234", both_ways("12", "23")),
    "dimacs, listed twice": ("g", "p col 2 2\ne 1 2\ne 2 1\n", "12", both_ways("12")),
    "dimacs's arcs": ("g", "p sp 2 1\na 2 1 7\n", "12", one_way((2, 1, 7))),
    "pace": ("g.gr", "p tw 3 1\n1 3\n", "123", both_ways("13")),
    "gml": (
        "g",
        'Creator "x"\ngraph\n[ edge [ source 9 target 5 value 2 ] node [ id 5 ] node [ id 9 ] ]',
        "59",
        both_ways((5, 9, 2)),
    ),
    "graphml": (
        "g.xml",
        GRAPHML.format('<node id="a"/><node id="b"/><edge source="a" target="b" directed="true"/>'),
        "ab",
        one_way("ab"),
    ),
    "sizes in a comment": (
        "g.mtx",
        "%%MatrixMarket matrix coordinate pattern general\n% 2 4 4\n2 1\n3 1\n",
        "0123",
        one_way("10", "20"),
    ),
    "the same, with values": (
        "g.mtx",
        "%MatrixMarket matrix coordinate real general\n%2 3 3\n3 3 2\n2 1 5\n",
        "012",
        one_way((2, 2, 2), (1, 0, 5)),
    ),
}


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")]
)
@pytest.mark.parametrize("kind", FILES)
def test_a_file_gives_the_nodes_and_edges_that_it_declares(cpu, tmp_path, kind, pack):
    name, text, nodes, edges = FILES[kind]
    (tmp_path / name).write_bytes(pack(text.encode()))
    assert read(cpu, tmp_path / name)[:2] == (list(nodes), edges)
    assert cpu("info", tmp_path / name)["nodes"] == len(nodes)


@pytest.mark.parametrize("save_as", [nx.write_gml, nx.write_graphml, nx.write_pajek])
@given(st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiDiGraph]), st.booleans(), st.integers(0, 99))
def test_what_networkx_writes_is_the_graph_that_it_had(
    cpu, tmp_path_factory, save_as, kind, named, seed
):
    random = np.random.default_rng(seed)
    names = [f"é & {i}" if named else str(i) for i in random.permutation(9)]
    graph = kind()
    graph.add_nodes_from(names)
    for u, v in random.choice(names, (12, 2)).tolist():
        graph.add_edge(u, v, weight=[2, 0.5][len(graph.edges) % 2])
    save_as(graph, path := tmp_path_factory.mktemp("graph") / "graph")
    found = read(cpu, path)
    assert sorted(found.nodes) == sorted(names)
    assert found.edges == sorted(graph.to_directed().edges(data="weight"))


@pytest.mark.parametrize("save_as", [nx.write_gml, nx.write_graphml, nx.write_pajek])
@pytest.mark.parametrize("with_ids", [False, True])
def test_features_meet_the_nodes_of_such_a_file_by_id(cpu, tmp_path, save_as, with_ids):
    nodes, edges = planted()
    save(tmp_path, nodes, **({} if with_ids else {"features": nodes[["a", "b", "c"]].to_numpy()}))
    save_as(nx.relabel_nodes(nx.from_pandas_edgelist(edges), str), tmp_path / "edges.graphs")
    assert accuracy(cpu, tmp_path) > 0.95


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("12\tpart_of\t340\n340\tkind_of\t77\n", "--source-column"),
        ("0 5 7\n1 3 2\n2 7 5\n3 2 3\n", "--source-column"),
        ("3 1 2\n1 2 1\n2 3 2\n", "--weight-column 3"),
        ("3 1 20240105\n1 2 20231231\n", "--weight-column none"),
        ("3 1 86399.5\n1 2 12.25\n", "--weight-column none"),
        ("".join(f"{i % 5} {i % 7} {i / 4}\n" for i in range(20)), "--weight-column none"),
        ("9 3\n1 2\n2 3\n3 4\n", "may be an edge, or count the nodes and edges"),
        ("0,1\n" + "".join(f"{i},{i + 1}\n{i + 1},{i}\n" for i in range(20)), "--header edges"),
        ("0,1\n" + "".join(f"{5000 + i},7000\n" for i in range(20)), "--header edges"),
        ("0,1,2\n" + "".join(f"{i},0,{i % 3}.5\n" for i in range(20)), "--header edges"),
        ("from,to\nAnn,Bob\nAnn,Cy\nCy,ANN\n", "'ANN' occurs once, and may be a slip for 'Ann'"),
        ("from,to\nA B,C\nA B,D\nD,A\xa0B\n", "occurs once, and may be a slip for 'A B'"),
        ("from,to,weight\n,,kg\n0,1,2\n", "line 2"),
        ("# Nodes: 3 Edges: 3\n0 1\n", "declares 3 edges but holds 1"),
        ("% sym unweighted\n% 1 2 2\n1 3\n", "the target is 3, out of range"),
        ("% bip unweighted\n% 1 2 2\n3 1\n", "the source is 3, out of range"),
        ("% asym dynamic\n1 2 +1 5\n", "added and removed"),
        ("from,to\nZo\xeb,a\na,Zoe\u0308\n", "NFC"),
        ("Source,Target,Type\na,b,Directed\nb,c,Both\n", "line 3: the type is 'Both'"),
        ("*Vertices 2\n*Arcs\n1 3\n", "line 3: the vertex is 3, out of range"),
        ("p edge 3 5\ne 1 2\n", "declares 5 edges but holds 1"),
        ("graph [\nnode [ id 1 ]\nedge [ source 1 target 2 ] ]", "line 3: no node has the id '2'"),
        ("graph [ node [ id 1 ]", "cut short"),
        (
            GRAPHML.format('\n<node id="a"/><edge source="a" target="b"/>'),
            "line 3: no node has the id 'b'",
        ),
        (GRAPHML.format("<hyperedge/>"), "hyperedge"),
        ('<?xml version="1.0"?>\n<gexf><graph/></gexf>', "this is GEXF"),
        ("digraph G {\na -> b\n}\n", "this is Graphviz's DOT"),
        ('{"nodes": [], "links": []}', "this is JSON"),
        ("nodedef>name VARCHAR\na\nb\n", "this is GDF"),
        ("DL n=2\nformat = edgelist1\ndata:\n1 2\n", "this is UCINET's DL"),
        ("PAR1\x15\x04", "Arrow cannot read it"),
        ("MATLAB 5.0 MAT-file", "this is MATLAB's format"),
    ],
)
def test_a_doubt_a_fault_or_another_format_is_named(cpu, tmp_path, text, words):
    assert words in cpu.refuses("info", write(tmp_path, edges_txt=text))


def test_formats_that_are_known_by_their_names_or_members(cpu, tmp_path):
    assert "an adjacency list" in cpu.refuses(
        "info", write(tmp_path, g_adjlist="0 1\n1 2\n") / "g.adjlist"
    )
    assert cpu("info", tmp_path / "g.adjlist", "--format", "edges")["edges"] == 2
    for member, words in ("xl/workbook.xml", "Excel"), ("graph/data.pkl", "PyTorch"):
        with zipfile.ZipFile(tmp_path / "edges.zip", "w") as archive:
            archive.writestr(member, "")
        assert words in cpu.refuses("info", tmp_path / "edges.zip")


@pytest.mark.parametrize("third", ["time", "type", "index"])
def test_a_bare_column_that_is_no_weight_spoils_no_model(cpu, tmp_path, third):
    nodes, edges = planted()
    values = np.random.default_rng(0).integers(4 if third == "type" else 10**6, size=len(edges))
    edges = edges.reset_index() if third == "index" else edges.assign(third=values)
    save(tmp_path, nodes, edges=edges.to_csv(index=False, header=False))
    options = [
        "--weight-column",
        "none",
        *["--source-column", 2, "--target-column", 3] * (third == "index"),
    ]
    assert options[-2] in cpu.refuses("train", tmp_path)
    assert accuracy(cpu, tmp_path, *options) > 0.95


ENDS = "src_id,dst_id,label\n0,1,1\n1,2,0\n2,3,1\n"
TABLES = {
    "dgl": {
        "edges_csv": ENDS,
        "nodes_csv": "node_id,label,train_mask,test_mask,feat\n"
        + "".join(f'{i},{i % 2},{i < 2},{i > 1},"{i}, 0.5, 1"\n' for i in (2, 0, 3, 1)),
    },
    "vectors between tabs": {
        "edges_txt": "node_id\tnode_id\n0\t1\n1\t2\n2\t3\n",
        "nodes_txt": "node_id\tfeature\tlabel\n"
        + "".join(f"{i}\t{i},0.5,1\t{i % 2}\n" for i in range(4)),
    },
    "neo4j": {
        "edges_csv": ":START_ID,:END_ID,:TYPE\n0,1,A\n1,2,A\n2,3,B\n",
        "nodes_csv": "key:ID,x:int,y:float[],n:IGNORE,:LABEL\n"
        + "".join(f"{i},{i},0.5;1,7,{i % 2}\n" for i in range(4)),
    },
    "linqs": {
        "t_cites": "1\t0\n2\t1\n3\t2\n",
        "t_content": "".join(f"{i}\t{i}\t0.5\t1\t{i % 2}\n" for i in (2, 0, 3, 1)),
    },
}


@pytest.mark.parametrize("kind", TABLES)
def test_other_tools_tables_of_nodes(cpu, tmp_path, kind):
    found = read(cpu, write(tmp_path, **TABLES[kind]))
    assert found.edges == edges_of([0, 1, 2], [1, 2, 3])
    assert found.features == {str(i): [i, 0.5, 1] for i in range(4)}
    assert found.labels == {str(i): i % 2 for i in range(4)}
    assert list(found.split.values()) == ["train", "train", "test", "test"] * (kind == "dgl")


def test_linqs_names_a_paper_that_is_cited_and_not_there(cpu, tmp_path):
    write(tmp_path, t_cites="p1\t40\n40\t7\n", t_content="p1\t0\tAI\n40\t1\tDB\n7\t1\tAI\n")
    assert read(cpu, tmp_path / "t.cites").labels == {"p1": "AI", "40": "DB", "7": "AI"}
    assert "'gone'" in cpu.refuses("info", write(tmp_path, t_cites="p1\t40\ngone\t7\n"))


def test_gephis_labels_are_names_and_no_classes(cpu, tmp_path):
    nodes = "Id,Label,timeset\n1,Ann,\n2,Bob,\n3,Cy,\n"
    found = read(cpu, write(tmp_path, edges_csv="Source,Target\n1,2\n", nodes_csv=nodes))
    assert (found.nodes, found.features, found.labels) == (["1", "2", "3"], {}, {})


@pytest.mark.parametrize(
    ("name", "scheme", "edges"),
    [
        ("ogbn_products", "time", 4),
        ("mine", "species", 4),
        ("ogbn_arxiv", "x", 2),
        ("mine", "time", 2),
    ],
)
def test_ogbs_folder_has_the_direction_that_its_loader_gives(cpu, tmp_path, name, scheme, edges):
    for folder in "raw", f"split/{scheme}":
        (tmp_path / name / folder).mkdir(parents=True)
    write(tmp_path / name / "raw", **{"edge_csv": "0,1\n1,2\n", "num-node-list_csv": "3\n"})
    assert cpu("info", tmp_path / name)["edges"] == edges
    assert cpu("info", tmp_path / name, "--directed")["edges"] == 2


def test_train_states_the_direction(cpu, dataset):
    assert "directed, as listed; --undirected" in cpu.run("train", dataset, "--epochs", 1).stdout
    assert cpu("train", dataset, "--epochs", 1)["direction"] == "directed"
    assert cpu("train", dataset, "--epochs", 1, "--undirected")["direction"] == "undirected"


@pytest.mark.parametrize("line", [b"\n", b"0,1\n"])
def test_a_gzip_that_unpacks_too_far_is_refused_before_memory_runs_out(cpu, tmp_path, line):
    write(tmp_path, edges_gz=gzip.compress(line * (2**24 // len(line))) * 256)
    limited = cpu.under("prlimit", f"--rss={10**8}", f"--as={2**31}")
    assert "the limit is 500 times their size" in limited.refuses("info", tmp_path)
