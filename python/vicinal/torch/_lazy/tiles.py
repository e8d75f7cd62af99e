"""A network on each edge stores its rows. On a large graph it runs on some edges at a time, and
again in the backward pass. A tile has all the in-edges of its targets."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from vicinal.torch import _message_ops
from vicinal.torch._function import ROWS
from vicinal.torch._lazy.schedule import Schedule
from vicinal.torch._norm import Weighing
from vicinal.torch._plan import Plan, Request, oriented
from vicinal.torch._tape import taping
from vicinal.torch._topology import Topology


@cache
def tile_bytes(device: torch.device) -> int:
    """That a tile's forward pass may store."""
    if device.type == "cpu":
        return 2**30
    return int(torch.cuda.get_device_properties(device).total_memory) // 32


def tile_edges(schedule: Schedule, edges: int, device: torch.device) -> int | None:
    """None where two tiles would do: to compute twice would then cost more than it saves."""
    if edges <= 2 * tile_bytes(device) // schedule.edge_bytes:
        return None
    # A power of two, so that layers of other widths share the tiles.
    return 1 << (max(tile_bytes(device) // schedule.edge_bytes, 1).bit_length() - 1)


class Tile(NamedTuple):
    """Its nodes are the whole graph's, so dropout draws as it does there."""

    edges: Tensor  # their places in the whole list
    plan: Plan
    seed: Tensor | None = None

    @property
    def device(self) -> torch.device:
        return self.edges.device

    def count_of(self, rows: str | int) -> int:
        count: int = getattr(self.plan.topology, str(rows))
        return count

    def run(self, text: str, inputs: list[Tensor]) -> list[Tensor]:
        return _message_ops.run(self.plan, text, [*map(self.count_of, ROWS)], inputs, self.seed)


def tiles_of(ends: Tensor, sources: int, targets: int, most_edges: int) -> list[Tile]:
    order = torch.argsort(ends[1], stable=True)
    ordered = ends[1][order]
    firsts = torch.searchsorted(ordered, ordered[::most_edges].contiguous()).unique()
    request, tiles = Request(sources, targets, False, Weighing()), []
    for edges in order.tensor_split(firsts[1:].tolist()):
        own = oriented(ends[:, edges], request.flipped)
        tiles.append(
            Tile(edges, Plan(request, Topology(own, sources, targets, False, None), own, None))
        )
    return tiles


def run_in_tiles(
    schedule: Schedule, tiles: list[Tile], seed: Tensor | None, values: dict[int, Tensor]
) -> None:
    """The roots are reductions, each of which is 0 at the other tiles' targets."""
    given = [values[place] for place in schedule.given]
    if taping.tape is not None:  # which knows nothing of checkpoints
        taping.tape.is_spoilt = True

    def run_tile(tile: Tile, *tensors: Tensor) -> list[Tensor]:
        own = {
            place: it[tile.edges] if schedule.ops[place].form.rows == "edges" else it
            for place, it in zip(schedule.given, tensors, strict=True)
        }
        schedule.run(tile._replace(seed=seed), own)
        return [own[root] for root in schedule.roots]

    totals: list[Tensor] = []
    for tile in tiles:
        parts = checkpoint(run_tile, tile, *given, use_reentrant=False, preserve_rng_state=False)
        totals = [a + b for a, b in zip(totals, parts, strict=True)] if totals else parts
    values.update(zip(schedule.roots, totals, strict=True))
