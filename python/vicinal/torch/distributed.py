"""One graph across the ranks of torch.distributed."""

import copy
import math
import os
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from vicinal._arrays import is_of
from vicinal.errors import InputError, VicinalError
from vicinal.graph import Graph, graph_for
from vicinal.torch._contents import Reading
from vicinal.torch._halo import Halo
from vicinal.torch._library import never_compiled
from vicinal.torch._local_edges import LocalEdges
from vicinal.torch._norm import Weighing
from vicinal.torch._own_edges import OwnEdges, Ranks
from vicinal.torch._plan import Plan, Request
from vicinal.torch._planner import NO_WEIGHTS, Keeper, Lookup, Planner, graph_on, halos
from vicinal.torch._shared_data import shared_attribute, taken
from vicinal.torch._sum_ops import edge_sum


class Share:
    """A rank's nodes, and the edges that end at them. It takes the place of `edge_index` in any
    layer or op, which then fetches its neighbours' rows from their owners. All ranks must make the
    same calls, forward and backward.

    Attributes:
        nodes: Each row's id in the whole graph, ascending.
        edges: Each edge's place in the whole graph's list.
        halo_rows: How many rows come from other ranks in each layer.
    """

    def __init__(self, edges: OwnEdges, among: Ranks) -> None:
        owners, rank, ranks = edges.owners, among.rank, among.size
        self._group, self._device, self._all_nodes = among.group, among.home, len(owners)
        is_own = owners == rank
        nodes = np.flatnonzero(is_own)
        is_needed = np.zeros_like(is_own)
        is_needed[edges.sources] = True
        halo = np.flatnonzero(is_needed & ~is_own)
        halo = halo[np.argsort((owners[halo] - rank) % ranks, kind="stable")]
        rows = np.empty(len(owners), np.int32)
        for owner in range(ranks):
            rows[owners == owner] = np.arange(np.count_nonzero(owners == owner))
        needed = np.stack([owners[halo], rows[halo]], 1).astype(np.int32)
        rows[halo] = len(nodes) + np.arange(len(halo))
        self._local = Graph(
            np.stack([rows[edges.sources], rows[edges.targets]]),
            len(nodes) + len(halo),
            edges.weights,
        )
        # An edge from each of those rows to its place in one matrix.
        self._copies = Graph(
            np.tile(np.arange(len(nodes) + len(halo)), (2, 1)), len(nodes) + len(halo)
        )
        self._most_edges, self._fewest_edges = int(edges.counts.max()), int(edges.counts.min())
        self._edge_lists: dict[torch.device, LocalEdges] = {}
        self._keeper = Keeper()
        halos[self._local] = halos[self._copies] = Halo(needed, among.group, among.home)
        self.nodes, self.edges = torch.from_numpy(nodes), torch.from_numpy(edges.places)
        self.num_nodes, self.num_edges, self.halo_rows = len(nodes), len(self.edges), len(halo)

    def mean(self, values: Tensor) -> Tensor:
        """The mean of all ranks' values, such as each training node's loss.

        Its gradient is scaled so that the average which DistributedDataParallel takes over the
        ranks is the gradient of that mean, however unevenly the values are spread.
        """
        total = values.sum(dtype=torch.float32)
        sums = torch.stack([total.detach().double(), total.new_tensor(values.numel()).double()])
        sums = sums.to(self._device)
        dist.all_reduce(sums, group=self._group)
        whole, count = sums.to(total.device)
        ranks = dist.get_world_size(self._group)
        mean: Tensor = (whole + ranks * (total - total.detach())) / count
        return mean.float()

    def gather(self, rows: Tensor) -> Tensor:
        """Every rank's rows, on all ranks, in the order of the whole graph. It has no gradient."""
        if rows.dim() == 0 or len(rows) != self.num_nodes:
            raise InputError(f"{list(rows.shape)} lacks a row for each of {self.num_nodes} nodes")
        whole = rows.new_zeros(self._all_nodes, *rows.shape[1:], device=self._device)
        whole[self.nodes] = rows.detach().to(self._device)
        # One rank writes each byte, so adding bytes moves any type exactly.
        dist.all_reduce(whole.view(-1).view(torch.uint8), group=self._group)
        return whole.to(rows.device)

    def _with_halo(self, rows: Tensor) -> Tensor:
        """This rank's rows, and then those of its halo."""
        return self._copied(rows, self.num_nodes + self.halo_rows, False)

    def _to_owners(self, rows: Tensor) -> Tensor:
        """The reverse: each row of the halo is added to that of its owner."""
        return self._copied(rows, self.num_nodes, True)

    def _copied(self, rows: Tensor, count: int, back: bool) -> Tensor:
        if rows.dtype not in (torch.float32, torch.bfloat16, torch.float16):
            raise TypeError(f"rows of {rows.dtype} cannot travel between ranks; make them float32")
        request = Request(self.num_nodes, self.num_nodes + self.halo_rows, False, Weighing())
        plan: Any = Lookup(rows, self._copies._key).plan(request, None, False, False)
        matrix = rows.reshape(rows.size(0), math.prod(rows.shape[1:]))
        return edge_sum(matrix, plan, None, None, None, count, back).view(count, *rows.shape[1:])

    @never_compiled
    def _edge_list(self, device: torch.device) -> LocalEdges:
        if device not in self._edge_lists:
            ends = graph_on(self._local._key, device).ends.long()
            self._edge_lists[device] = LocalEdges.of(ends, self)
        return self._edge_lists[device]

    def _plan_for(self, ends: Tensor) -> tuple[Plan, int]:
        """And the most edges that any rank has. Ranks plan together, so a list that a layer made
        has its plan only if no rank's has changed."""
        request = Request(self.num_nodes, self.num_nodes, False, Weighing())
        if ends is self._edge_list(ends.device).plain():
            lookup = Lookup(ends, self._local._key)
            return lookup.plan(request, None, False, False), self._most_edges
        [mark] = Reading(ends, [ends.contiguous()]).fingerprints()
        mine = torch.tensor([mark % 2**63, ends.size(1)], device=self._device)
        theirs = [torch.empty_like(mine) for _ in range(dist.get_world_size(self._group))]
        dist.all_gather(theirs, mine, self._group)
        marks, counts = torch.stack(theirs).t().tolist()
        key = ends.device, *marks, *counts
        planner = self._keeper.get(key) or Planner(False, halos[self._local])
        self._keeper.keep(key, planner, max(counts), self._most_edges)
        return planner.plan(ends.int(), NO_WEIGHTS, request, False), max(counts)

    def to(self, *_: object, **__: object) -> "Share":
        """Itself, since it serves any device."""
        return self

    def __repr__(self) -> str:
        return f"Share({self.num_nodes:,} nodes, {self.num_edges:,} edges, halo {self.halo_rows:,})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Share belongs to its process group; keep the graph and distribute again")

    def __deepcopy__(self, _: object) -> "Share":
        return self


def distribute(
    graph: Any,
    *node_values: Any,
    partition: Any = "communities",
    device: torch.device | str | None = None,
    group: dist.ProcessGroup | None = None,
) -> Any:
    """Give this rank its shard of a graph, and its rows of each array.

        share, x, y = distribute(edge_index, x, y)    # or: data = distribute(data)

    All ranks call it with the same graph. Under `torchrun` it starts the default process group if
    there is none: NCCL with a GPU for each rank, and otherwise Gloo.

    Args:
        graph: A PyG `Data`, or anything that makes a `Graph`.
        node_values: Tensors or NumPy arrays with a row for each node. Of a memory-mapped array only
            this rank's rows are read.
        partition: "communities", which cuts few edges; "ranges" of ids; or each node's rank.
        device: Where the rows go. By default they stay on theirs.

    Returns:
        The `Share`, followed by the rows if there are any. For a `Data`, a copy that holds this
        rank's nodes and edges, with the `Share` as its `edge_index`.
    """
    device = None if device is None else torch.device(device)
    ranks = join(group, device)
    is_data = is_of(graph, "torch_geometric.data", "Data")
    if is_data:  # whose edge_weight counts only where a layer is given it
        whole = Graph(graph.edge_index, graph.num_nodes)
    else:
        whole = graph_for(graph, len(node_values[0])) if node_values else as_graph(graph)
    share = Share(ranks.edges_in_graph(whole, partition), ranks)
    rows = [taken(values, share.nodes, whole.num_nodes, device) for values in node_values]
    if not is_data:
        return (share, *rows) if rows else share
    data = copy.copy(graph)
    for name, _ in graph:
        if name != "edge_index":
            data[name] = shared_attribute(graph, name, share.nodes, share.edges, device)
    data.edge_index, data.num_nodes, data.num_edges = share, share.num_nodes, share.num_edges
    return (data, *rows) if rows else data


@dataclass(frozen=True)
class Shard:
    """A rank's part of a data set. What the data set lacks is None.

    Attributes:
        share: Stands for `edge_index`, and has the edges' weights.
        x: The features as they are read, without scaling.
        y: Each node's class, or -1; or else its labels or targets, or NaN.
        ids: The nodes' ids in the files, unless those are `share.nodes`.
        class_names: Unless the classes are numbers.
    """

    share: Share
    x: Tensor | None
    y: Tensor | None
    train_mask: Tensor | None
    val_mask: Tensor | None
    test_mask: Tensor | None
    ids: list[str] | None
    class_names: list[str] | None


def read_shard(
    files: Any,
    *,
    undirected: bool = False,
    partition: Any = "communities",
    device: torch.device | str | None = None,
    group: dist.ProcessGroup | None = None,
) -> Shard:
    """Read a data set with all ranks together, so that none holds the whole of it.

    Args:
        files: Its path, or `Files`. The other arguments are as for `distribute` and `Graph`.
    """
    device = None if device is None else torch.device(device)
    ranks = join(group, device)
    data = ranks.read(files, undirected)
    share = Share(ranks.edges_in_parts(data, partition), ranks)
    nodes = share.nodes.int().numpy()
    x, y, split = (
        None if rows is None else torch.from_numpy(rows).to(device)
        for rows in data.values_of(nodes)
    )
    y = y if y is None or y.is_floating_point() else y.long()
    train, valid, test = (None if split is None else split == part for part in range(3))
    return Shard(
        share, x, y, train, valid, test, data.ids_of(nodes) or None, data.class_names() or None
    )


def join(group: dist.ProcessGroup | None, device: torch.device | None) -> Ranks:
    if not dist.is_initialized():
        start_group(device)
    return Ranks(group, group_device(group, device))


def as_graph(graph: Any) -> Graph:
    return graph if isinstance(graph, Graph) else Graph(graph)


def start_group(device: torch.device | None) -> None:
    if "RANK" not in os.environ:
        raise VicinalError("there is no process group; start with torchrun, or init_process_group")
    here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    if device is not None and device.type == "cuda" and torch.cuda.device_count() >= here:
        gpu = int(os.environ.get("LOCAL_RANK", "0")) if device.index is None else device.index
        torch.cuda.set_device(gpu)
        dist.init_process_group("nccl", device_id=torch.device("cuda", gpu))
    else:
        dist.init_process_group("gloo")


def group_device(group: dist.ProcessGroup | None, wanted: torch.device | None) -> torch.device:
    """One that the group can send from."""
    if dist.get_backend(group) != "nccl":
        return torch.device("cpu")
    is_named = wanted is not None and wanted.type == "cuda" and wanted.index is not None
    return wanted if wanted and is_named else torch.device("cuda", torch.cuda.current_device())
