import copy
import pickle

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from torch_geometric.data import Data

from vicinal import Files, Graph, InputError, NodeIdError

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

EDGES = np.array([[0, 0, 2, 3], [1, 2, 2, 0]])
WEIGHTS = np.array([0.5, 2, 3, 4], np.float32)


def triples(graph):
    weights = np.ones(graph.num_edges) if graph.edge_weight is None else graph.edge_weight
    return sorted(zip(*graph.edge_index.tolist(), weights.tolist(), strict=True))


def test_one_directed_graph_in_every_form(tmp_path):
    matrix = scipy.sparse.coo_array((WEIGHTS, tuple(EDGES)), (5, 5))
    sparse = torch.sparse_coo_tensor(EDGES, WEIGHTS, (5, 5))
    drawn = nx.DiGraph()
    drawn.add_nodes_from([4, 3, 2, 1, 0])
    drawn.add_weighted_edges_from(zip(*EDGES.tolist(), WEIGHTS, strict=True))
    scipy.io.mmwrite(tmp_path / "graph.mtx", matrix)
    data = Data(edge_index=torch.tensor(EDGES), edge_weight=torch.tensor(WEIGHTS), num_nodes=5)
    plain = Graph(EDGES, 5, WEIGHTS)
    forms = matrix, matrix.tocsr(), matrix.tocsc(), sparse, sparse.to_sparse_csr(), drawn, data
    for graph in (
        *map(Graph, (*forms, plain, tmp_path / "graph.mtx", str(tmp_path / "graph.mtx"))),
        Graph(EDGES.tolist(), 5, WEIGHTS.tolist()),
        Graph(torch.tensor(EDGES).short(), 5, torch.tensor(WEIGHTS).bfloat16()),
        pickle.loads(pickle.dumps(plain)),
        copy.deepcopy(plain),
    ):
        assert repr(graph) == "Graph(5 nodes, 4 weighted edges)"
        assert triples(graph) == [(0, 1, 0.5), (0, 2, 2), (2, 2, 3), (3, 0, 4)]


def test_an_edge_index_keeps_its_order_and_is_copied():
    given = EDGES.astype(np.int32)
    graph = Graph(given)
    given[:] = 0
    assert graph.num_nodes == 4
    assert np.array_equal(graph.edge_index, EDGES)
    with pytest.raises(ValueError, match="read-only"):
        graph.edge_index[0, 0] = 1


def test_undirected_adds_reverses_and_merges_repeats():
    graph = Graph([[0, 1, 1, 2], [1, 0, 1, 0]], undirected=True)
    assert [edge[:2] for edge in triples(graph)] == [(0, 1), (0, 2), (1, 0), (1, 1), (2, 0)]


def test_networkx_names_are_kept_and_undirected_edges_go_both_ways():
    graph = Graph(nx.MultiGraph([("b", "a"), ("b", "a"), ("c", "c")]))
    assert graph.node_names == pickle.loads(pickle.dumps(graph)).node_names == ("b", "a", "c")
    assert graph.edge_weight is None
    assert [edge[:2] for edge in triples(graph)] == [(0, 1), (0, 1), (1, 0), (1, 0), (2, 2)]


def test_graphs_without_edges():
    assert [Graph(form).num_nodes for form in ([[], []], nx.empty_graph(3))] == [0, 3]


@pytest.mark.parametrize(
    ("kind", "message", "arguments"),
    [
        (TypeError, "integers, not of float64", [EDGES * 1.0]),
        (TypeError, "not of NoneType", [None]),
        (InputError, "transpose it", [EDGES.T]),
        (NodeIdError, "edge 3 names node 3, but there are 3", [EDGES, 3]),
        (NodeIdError, "node -1", [EDGES - 1]),
        (NodeIdError, "node 4294967299", [EDGES + 2**32]),
        (InputError, "num_nodes is -2", [EDGES, -2]),
        (TypeError, "integer", [EDGES, 4.5]),
        (InputError, r"must be \[4\]", [EDGES, 4, WEIGHTS[:3]]),
        (InputError, "edge 1 is not finite", [EDGES, 4, [1, 1e99, 1, 1]]),
        (InputError, "square", [scipy.sparse.eye(2, 3)]),
        (FileNotFoundError, "nowhere.csv", ["nowhere.csv"]),
    ],
)
def test_bad_graphs_are_refused(kind, message, arguments):
    with pytest.raises(kind, match=message):
        Graph(*arguments)


def test_a_bad_file_is_named_with_its_line_whatever_it_is_called(tmp_path):
    path = tmp_path / "a--b\udcff.csv"
    path.write_text("0,1\n1,x\n")
    with pytest.raises(InputError, match="2") as raised:
        Graph(path)
    assert str(path) in str(raised.value)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_the_rows_of_a_datas_adj_t_are_targets():
    adj_t = torch.tensor([[0.0, 0], [3, 0]]).to_sparse_csr()
    graph = Graph(Data(adj_t=adj_t, num_nodes=2))
    assert (graph.edge_index.tolist(), graph.edge_weight.tolist()) == ([[0], [1]], [3])


def test_weights_that_take_a_gradient_are_not_frozen_silently():
    with pytest.raises(InputError, match="take a gradient"):
        Graph([[0], [1]], edge_weight=torch.ones(1, requires_grad=True))


def test_a_files_nodes_are_the_ids_that_occur_unless_they_are_counted(tmp_path):
    (path := tmp_path / "edges.csv").write_text("source,target\n0,5\n5,2\n")
    assert Graph(path).node_names == ("0", "2", "5")
    for graph in Graph(path, 7), Graph(path, 7, [1, 2]):
        assert (graph.num_nodes, sorted(graph.edge_index.T.tolist())) == (7, [[0, 5], [5, 2]])
    assert Graph(Files(path, ids="rows")).num_nodes == 6
    with pytest.raises(NodeIdError):
        Graph(path, 5)
    path.write_text("source,target\n1,2\n")
    with pytest.raises(InputError, match="from-1"):
        Graph(path, 3)
