"""Graphs, from whatever holds them."""

import itertools
import operator
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from vicinal import _native
from vicinal._arrays import entries_of, is_of, is_sparse, packed, to_numpy
from vicinal.errors import InputError, NodeIdError
from vicinal.files import is_files, native_files, scratch

MOST_NODES = 2**31 - 1

# A compiled function can hand an op a number, but no object.
by_key: WeakValueDictionary[int, "Graph"] = WeakValueDictionary()
keys = itertools.count()


class Graph:
    """A directed graph that never changes, and keeps the plans that are made for it.

    Args:
        edges: One of these.

            - An `edge_index`: integers of shape [2, edges], sources above targets.
            - A SciPy or torch sparse matrix. Entry (i, j) is the edge from i to j, and its value is
              the weight.
            - A NetworkX graph, with its `weight`s. An undirected one has each edge both ways.
            - A PyG `Data`, with its `edge_weight`; or with its `adj_t`, whose rows are targets.
            - The path of a graph's file or of a data set, `Files`, or a data frame of edges.
        num_nodes: By default what `edges` says; or else in a file the ids that occur, and in an
            `edge_index` the highest id plus one.
        edge_weight: A weight for each edge of an `edge_index`.
        undirected: Add each edge's reverse, and merge repeats.

    Raises:
        TypeError: The ids are not integers.
        NodeIdError: An id is negative, or not under `num_nodes`.
        InputError: A shape, a weight or a file is at fault.
    """

    def __init__(
        self,
        edges: Any,
        num_nodes: int | None = None,
        edge_weight: Any = None,
        *,
        undirected: bool = False,
    ) -> None:
        self._names: Sequence[Hashable] | None = None
        self._key = next(keys)
        self._plans: dict[Hashable, Any] = {}
        by_key[self._key] = self
        if is_files(edges):
            with scratch() as folder:
                rows, names, first = _native.Graph.read(
                    native_files(edges, folder),
                    undirected and edge_weight is None,
                    checked_count(num_nodes),
                )
            self._names = names or (range(first, first + rows.nodes) if first else None)
            self._adopt(rows)
            if edge_weight is None and num_nodes in (None, rows.nodes):
                return
            edges = self

        index, known_nodes, known_weights = self._unpack(edges)
        vars(self).pop("_rows", None)
        if edge_weight is not None and known_weights is not None:
            raise InputError("these edges have weights of their own; leave out edge_weight")
        index, self._nodes = checked_index(index, known_nodes if num_nodes is None else num_nodes)
        weights = known_weights if edge_weight is None else edge_weight
        if any(getattr(given, "requires_grad", False) for given in (edges, weights)):
            raise InputError(
                "a Graph's weights are constants, but these take a gradient; detach them, or give "
                "them to a layer or to vicinal.torch.aggregate"
            )
        self._edges: int = index.shape[1]
        self._weighted = weights is not None
        self._list = index, checked_weights(weights, self._edges)
        if undirected:
            merged = _native.Graph.of(self._nodes, index[0], index[1], self._list[1], True)
            del self._list
            self._adopt(merged)

    @property
    def num_nodes(self) -> int:
        return self._nodes

    @property
    def num_edges(self) -> int:
        """Directed edges, repeats and self loops included."""
        return self._edges

    @property
    def edge_index(self) -> NDArray[np.int32]:
        """Sources above targets. Values for each edge go in and out in this order, which is the
        one given if that was an `edge_index`."""
        return read_only(self._list[0])

    @property
    def edge_weight(self) -> NDArray[np.float32] | None:
        return None if self._list[1] is None else read_only(self._list[1])

    @property
    def node_names(self) -> Sequence[Hashable]:
        """What each row's node is called: its id in a file, or its key in NetworkX."""
        return range(self._nodes) if self._names is None else tuple(self._names)

    def __repr__(self) -> str:
        kind = "weighted edges" if self._weighted else "edges"
        return f"Graph({self._nodes:,} nodes, {self._edges:,} {kind})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self._list[0], self._nodes, self._list[1]), {"_names": self._names}

    # A graph starts as one of these two, and makes the other when it is needed.

    @cached_property
    def _list(self) -> tuple[NDArray[np.int32], NDArray[np.float32] | None]:
        sources, targets, weights = self._rows.edge_list()
        return np.stack([sources, targets]), None if weights is None else weights.copy()

    @cached_property
    def _rows(self) -> _native.Graph:
        index, weights = self._list
        return _native.Graph.of(self._nodes, index[0], index[1], weights, False)

    def _adopt(self, rows: _native.Graph) -> None:
        self._rows = rows
        self._nodes, self._edges, self._weighted = rows.nodes, rows.edges, rows.weighted

    def _unpack(self, edges: Any) -> tuple[Any, int | None, Any]:
        """An edge_index, and the number of nodes and the weights where `edges` has them."""
        if is_of(edges, "networkx", "Graph"):
            self._names, index, weights = networkx_edges(edges)
            return index, len(edges), weights
        if is_sparse(edges):
            rows, columns, values = entries_of(edges, "a sparse graph")
            if edges.shape[0] != edges.shape[1]:
                raise InputError(f"a graph's matrix must be square, not {list(edges.shape)}")
            return np.stack([rows, columns]), edges.shape[0], None if all_ones(values) else values
        if isinstance(edges, Graph):
            self._names = edges._names
        if getattr(edges, "edge_index", None) is not None:
            return edges.edge_index, edges.num_nodes, getattr(edges, "edge_weight", None)
        if is_sparse(getattr(edges, "adj_t", None)):
            index, nodes, weights = self._unpack(edges.adj_t)
            return index[::-1], nodes, weights
        return edges, None, None


def graph_for(edges: Any, nodes: int) -> Graph:
    """The graph of `edges`, for features of this many rows."""
    if not isinstance(edges, Graph):
        is_sized = is_sparse(edges) or is_of(edges, "networkx", "Graph")
        is_read = is_files(edges)
        edges = Graph(edges, None if is_sized else nodes)
        if is_read and isinstance(edges._names, list):
            raise InputError(
                "the file's ids are names, and these features have none; make a Graph of it first, "
                "and give the rows in the order of its node_names"
            )
    if edges.num_nodes != nodes:
        raise InputError(
            f"the features have {nodes} rows for {edges.num_nodes} nodes; give each node one, or "
            "make the Graph with num_nodes"
        )
    graph: Graph = edges
    return graph


def checked_count(nodes: int | None) -> int | None:
    if nodes is not None and not 0 <= operator.index(nodes) <= MOST_NODES:
        raise InputError(f"num_nodes is {nodes}, but must be from 0 to {MOST_NODES}")
    return None if nodes is None else operator.index(nodes)


def checked_index(edges: Any, nodes: int | None) -> tuple[NDArray[np.int32], int]:
    """A copy, so that the graph cannot change."""
    index = to_numpy(edges, "edge_index", "iu")
    if index.ndim != 2 or len(index) != 2:
        advice = "; transpose it" if index.shape[1:] == (2,) else ""
        raise InputError(f"edge_index must be [2, edges], not {list(index.shape)}{advice}")
    least, most = (int(index.min()), int(index.max())) if index.size > 0 else (0, -1)
    given = checked_count(nodes)
    count = min(max(most + 1, 0), MOST_NODES) if given is None else given
    if least < 0 or most >= count:
        stray = least if least < 0 else most
        edge = np.flatnonzero((index == stray).any(axis=0))[0]
        raise NodeIdError(f"edge {edge} names node {stray}, but there are {count} nodes, from 0")
    return np.array(index, np.int32, order="C"), count


def checked_weights(weights: Any, edges: int) -> NDArray[np.float32] | None:
    if weights is None:
        return None
    values = packed(to_numpy(weights, "edge_weight"), np.float32).copy()
    if values.shape not in ((edges,), (edges, 1)):
        raise InputError(f"edge_weight must be [{edges}], one to an edge, not {list(values.shape)}")
    if not np.isfinite(values).all():
        raise InputError(f"the weight of edge {np.argmin(np.isfinite(values))} is not finite")
    return values.reshape(edges)


def networkx_edges(graph: Any) -> tuple[list[Hashable] | None, NDArray[Any], NDArray[Any] | None]:
    """Nodes that are the numbers from 0 up are row numbers. Others take rows in their order."""
    is_numbered = set(graph) == set(range(len(graph)))
    rows = {name: row for row, name in enumerate(range(len(graph)) if is_numbered else graph)}
    listed = [(rows[u], rows[v], weight) for u, v, weight in graph.edges(data="weight", default=1)]
    if not graph.is_directed():
        listed += [(v, u, weight) for u, v, weight in listed if u != v]
    index = np.array([edge[:2] for edge in listed], np.int64).reshape(-1, 2).T
    weights = to_numpy([edge[2] for edge in listed], "the edges' weight")
    return None if is_numbered else list(rows), index, None if all_ones(weights) else weights


def all_ones(values: NDArray[Any]) -> bool:
    return bool((values == 1).all())


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view
