"""Moves the rows that a rank's edges name and other ranks own."""

import torch
import torch.distributed as dist
from torch import Tensor

from vicinal.torch._structure import Structure


class Transfer:
    """Rows on their way."""

    def __init__(
        self, rows: Tensor, sent: list[int], received: list[int], group: dist.ProcessGroup | None
    ) -> None:
        self._rows = rows.new_empty(sum(received), rows.size(1))
        # As bytes, which every back end can move.
        to, source = (part.contiguous().view(torch.uint8) for part in (self._rows, rows))
        self._work = dist.all_to_all_single(to, source, received, sent, group, async_op=True)

    def wait(self) -> Tensor:
        self._work.wait()
        return self._rows


class Halo:
    """Its rows lie owner by owner, after the rank's own.

    Args:
        wanted: For each rank, the rows of this one that it needs, in its halo's order.
        received: For each rank, how many of its rows this one needs.
        remote_edges: How many edges start in the halo. They come first in the share's list.
    """

    def __init__(
        self,
        own_rows: int,
        wanted: list[Tensor],
        received: list[int],
        remote_edges: int,
        group: dist.ProcessGroup | None,
    ) -> None:
        self.own_rows, self.rows, self.remote_edges = own_rows, sum(received), remote_edges
        self._wanted = torch.cat(wanted)
        self._sent, self._received = [len(rows) for rows in wanted], received
        self._group = group
        self._packers: dict[torch.device, Structure] = {}

    def fetch(self, x: Tensor) -> Transfer:
        return Transfer(self._packer(x.device).gather(x), self._sent, self._received, self._group)

    def send_back(self, rows: Tensor) -> Transfer:
        return Transfer(rows, self._received, self._sent, self._group)

    def add_returned(self, transfer: Transfer, onto: Tensor) -> Tensor:
        """Each own row's terms, added in a fixed order."""
        return self._packer(onto.device).gather(transfer.wait(), True, own=onto)

    def extend(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.fetch(x).wait()])

    def _packer(self, device: torch.device) -> Structure:
        """An edge from each row that is wanted to its place among those that are sent."""
        if device not in self._packers:
            places = torch.arange(len(self._wanted), device=device)
            ends = torch.stack([self._wanted.to(device), places])
            self._packers[device] = Structure(ends, self.own_rows, len(self._wanted), False)
        return self._packers[device]
