"""Which nodes each rank owns, and the edges that end at this rank's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

from vicinal import _native
from vicinal._arrays import to_numpy
from vicinal.errors import InputError
from vicinal.files import native_files, scratch
from vicinal.graph import Graph
from vicinal.torch._halo import Halo
from vicinal.torch._runtime import runtime_of


class OwnEdges(NamedTuple):
    owners: NDArray[Any]  # each node's rank
    counts: NDArray[Any]  # of each rank's edges
    places: NDArray[Any]  # in the whole graph's list
    sources: NDArray[Any]
    targets: NDArray[Any]
    weights: NDArray[Any] | None


class Ranks(NamedTuple):
    group: dist.ProcessGroup | None
    home: torch.device  # that the group can send from

    @property
    def rank(self) -> int:
        return dist.get_rank(self.group)

    @property
    def size(self) -> int:
        return dist.get_world_size(self.group)

    def edges_in_graph(self, graph: Graph, partition: Any) -> OwnEdges:
        def cut(by_community: bool) -> NDArray[Any]:
            if self.rank > 0:
                return np.zeros(graph.num_nodes, np.int32)
            return _native.owners(graph._rows, self.size, by_community)

        self._require_same(graph)
        owners = self._owners(graph.num_nodes, partition, cut)
        (sources, targets), weights = graph._list
        own = np.flatnonzero(owners[targets] == self.rank)
        counts = np.bincount(owners[targets], minlength=self.size)
        weights = None if weights is None else weights[own]
        return OwnEdges(owners, counts, own, sources[own], targets[own], weights)

    def read(self, files: Any, undirected: bool) -> _native.PartedDataset:
        post = Halo(np.empty((0, 2), np.int32), self.group, self.home).post
        with scratch() as folder:
            found = native_files(files, folder)
            return _native.PartedDataset(found, undirected, self.rank, self.size, post)

    def edges_in_parts(self, data: _native.PartedDataset, partition: Any) -> OwnEdges:
        offsets = data.offsets()
        degrees = np.diff(offsets)
        owners = self._owners(len(degrees), partition, data.owners)
        nodes = np.flatnonzero(owners == self.rank).astype(np.int32)
        sources, weights = data.edges_into(nodes)
        lengths = degrees[nodes]
        places = np.repeat(offsets[nodes + 1] - np.cumsum(lengths), lengths)
        places += np.arange(len(places))
        counts = np.bincount(owners, degrees, self.size).astype(np.int64)
        return OwnEdges(owners, counts, places, sources, np.repeat(nodes, lengths), weights)

    def _require_same(self, graph: Graph) -> None:
        """A rank with another graph would give wrong sums without a sign."""
        cpu = runtime_of(torch.device("cpu"))
        prints = [cpu.start_fingerprint(0, part).wait() for part in graph._list if part is not None]
        mine = torch.tensor([graph.num_nodes, sum(prints) % 2**63], device=self.home)
        theirs = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(theirs, mine, self.group)
        for rank, other in enumerate(theirs):
            if not torch.equal(other, theirs[0]):
                raise InputError(
                    f"rank {rank} has another graph than rank 0; give every rank the same"
                )

    def _owners(
        self, nodes: int, partition: Any, cut: Callable[[bool], NDArray[Any]]
    ) -> NDArray[Any]:
        """As rank 0 decides."""
        if not isinstance(partition, str):
            owners = to_numpy(partition, "partition", "iu")
            if owners.shape != (nodes,) or ((owners < 0) | (owners >= self.size)).any():
                raise InputError(
                    f"a partition gives each of {nodes} nodes a rank under {self.size}"
                )
        elif partition in ("communities", "ranges"):
            owners = cut(partition == "communities")
        else:
            raise InputError(f"there is no partition {partition!r}; choose communities or ranges")
        decided = torch.from_numpy(owners.astype(np.int32)).to(self.home)
        dist.broadcast(decided, group=self.group, group_src=0)
        return decided.cpu().numpy()
