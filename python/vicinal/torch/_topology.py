"""A list of edges, sorted and scheduled on a device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vicinal import _native
from vicinal.torch._function import Function, dot_text, function_of
from vicinal.torch._halo import Halo
from vicinal.torch._runtime import (
    Finish,
    is_capturing,
    lent,
    lent_finish,
    lent_rows,
    refuse_in_capture,
    runtime_of,
    stream_of,
)

# No network has so many layers, so these are repeated passes over one graph.
MOST_QUICK_USES = 64


class Topology:
    """It starts with a quick plan, which is all that a mini-batch can earn back. A graph that comes
    again is tuned, which changes no result."""

    def __init__(
        self, ends: Tensor, sources: int, targets: int, renews_loops: bool, halo: Halo | None
    ) -> None:
        self.device = device = ends.device
        self.sources, self.targets, self.halo = sources, targets, halo
        self.has_blocks = False
        self._uses = 0
        self._stream = stream_of(device)
        self._earlier: set[int] = set()
        refuse_in_capture(device)
        self._native = _native.Topology.of(
            runtime_of(device),
            self._stream,
            lent(ends),
            sources,
            targets,
            renews_loops,
            halo and halo.for_engine(),
        )
        self.edges = self._native.edges
        self._has_transpose = self._native.has_transpose
        self._sides_dropped: set[bool] = set()
        self.tiles: dict[int, list[Any]] = {}  # by their most edges
        # A small graph is planned both ways at once, and has nothing to gain. A shard starts tuned.
        self.is_final = self._has_transpose or halo is not None

    def note_use(self, lasting: bool, is_of_graph: bool) -> None:
        """Of a forward pass. One that follows a backward pass belongs to another step. Dense blocks
        round in their own way, so only a Graph gets them: it is tuned before its first use."""
        self._uses += 1
        if is_capturing(self.device):
            self.is_final = True
        elif lasting or is_of_graph or self._has_transpose or self._uses > MOST_QUICK_USES:
            self._native = self._native.tuned(self.stream(), is_of_graph)
            self.has_blocks = self._native.has_blocks(self.stream())
            self.is_final = True
            self._sides_dropped.clear()
            if self._has_transpose:
                self._native.plan_transpose(self.stream())
            self.settle()

    def _note_dropout(self, transposed: bool) -> None:
        """A side looks for repeated edges at its first dropout, and waits for the answer."""
        if transposed not in self._sides_dropped:
            refuse_in_capture(self.device)
            self._sides_dropped.add(transposed)

    def _planned(self, transposed: bool) -> _native.Topology:
        if transposed and not self._has_transpose:
            refuse_in_capture(self.device)
            self._native.plan_transpose(self.stream())
            self._has_transpose = True
        return self._native

    def stream(self) -> int:
        """The current one, which from now on sees what was prepared on the one before."""
        stream = stream_of(self.device)
        if stream != self._stream and not is_capturing(self.device):
            self._named(stream).wait_stream(self._named(self._stream))
            self._earlier.add(self._stream)
            self._stream = stream
        return stream

    def settle(self) -> None:
        """Keeps memory that is being freed from reuse while another stream still reads it."""
        if self._earlier and not is_capturing(self.device):
            for other in self._earlier:
                self._named(other).wait_stream(self._named(self._stream))

    def _named(self, stream: int) -> torch.cuda.Stream:
        return torch.cuda.get_stream_from_external(stream, self.device)

    def ends(self) -> Tensor:
        """Sources above targets, in the order of the entries."""
        ends = torch.empty(2, self._native.entries(False), dtype=torch.int32, device=self.device)
        self._native.write_ends(self.stream(), lent(ends))
        return ends

    def to_entries(self, values: Tensor | str, transposed: bool = False) -> Tensor:
        """A float32 for each edge, or the factors of "mean" or "gcn", as the kernels read them."""
        native = self._planned(transposed)
        ordered = torch.empty(native.entries(transposed), dtype=torch.float32, device=self.device)
        if isinstance(values, str):
            native.write_factors(self.stream(), transposed, values == "gcn", lent(ordered))
        else:
            native.to_entries(self.stream(), transposed, lent(values.float()), lent(ordered))
        return ordered

    def edge_ids(self) -> Tensor:
        """Of the entries."""
        least = 1 << 23  # the bits of the least normal float, which no arithmetic flushes to 0
        ids = torch.arange(least, least + self.edges, dtype=torch.int32, device=self.device)
        return self.to_entries(ids.view(torch.float32)).view(torch.int32) - least

    def spmm(
        self,
        x: Tensor,
        transposed: bool = False,
        *,
        weights: Tensor | None = None,
        scales: tuple[Tensor | None, Tensor | None] = (None, None),
        extra: Tensor | None = None,
        bias: Tensor | None = None,
        finish: Finish | None = None,
    ) -> Tensor:
        """The sum of weights * x; plus (1 + extra) * x, plus bias.
        Without weights, `scales` may give a factor for each source and each target."""
        of_x, of_out = scales[::-1] if transposed else scales
        out = x.new_empty(self.sources if transposed else self.targets, x.size(1))
        self._planned(transposed).spmm(
            self.stream(),
            transposed,
            lent_rows(x),
            lent(out),
            None if weights is None else lent(weights),
            lent(of_x),
            lent(of_out),
            None if extra is None else lent(extra.float()),
            None if bias is None else lent(bias.float()),
            lent_finish(finish),
        )
        return out

    def apply(
        self,
        function: Function,
        is_backward: bool,
        read: Sequence[Tensor],
        written: Sequence[Tensor],
        seed: Tensor | None = None,
    ) -> None:
        """Runs a message function's forward or backward pass."""
        transposed = is_backward or function.reduces_to_sources
        if function.drops:
            self._note_dropout(transposed)
            seed = seed if seed is None or self.halo is None else self.halo.first_ranks(seed)
        self._planned(transposed).apply(
            self.stream(),
            function.native,
            is_backward,
            [*map(lent_rows, read)],
            [*map(lent, written)],
            lent(seed),
        )

    def dots(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Of the rows at each edge's ends, as float32."""
        text = dot_text(sources.size(1), (sources.dtype, targets.dtype), self.halo is not None)
        out = torch.empty(self.edges, 1, dtype=torch.float32, device=self.device)
        self.apply(function_of(text, self.device), False, [sources, targets], [out])
        return out.squeeze_(1)

    def degrees(self, weights: Tensor | None) -> Tensor:
        ones = torch.ones(self.sources, 1, dtype=torch.float32, device=self.device)
        ordered = None if weights is None else self.to_entries(weights)
        return self.spmm(ones, weights=ordered).view(-1)
