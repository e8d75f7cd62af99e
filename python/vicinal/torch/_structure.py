"""A list of edges, sorted and scheduled on a device."""

import torch
from torch import Tensor

from vicinal import _native
from vicinal.torch._runtime import (
    is_capturing,
    lent,
    lent_rows,
    refuse_in_capture,
    runtime_of,
    stream_of,
)

# No network has so many layers, so these are repeated passes over one graph.
MOST_QUICK_USES = 64


class Structure:
    """It starts with a quick plan, which is all that a mini-batch can earn back. A graph that comes
    again is tuned, which changes no result."""

    def __init__(self, ends: Tensor, sources: int, targets: int, renews_loops: bool) -> None:
        self.device = device = ends.device
        self.sources, self.targets = sources, targets
        self._uses = 0
        self._stream = stream_of(device)
        self._earlier: set[int] = set()
        refuse_in_capture(device)
        self._incoming, *others = _native.Side.of(
            runtime_of(device), self._stream, lent(ends), sources, targets, renews_loops
        )
        self._outgoing = others[0] if others else None
        self.edges = self._incoming.edges
        self._is_tuned = False
        self._sides_dropped: set[bool] = set()
        # A small graph is planned both ways at once, and has nothing to gain.
        self.is_final = bool(others)

    def note_use(self, lasting: bool) -> None:
        """Of a forward pass. One that follows a backward pass belongs to another step."""
        self._uses += 1
        if is_capturing(self.device):
            self.is_final = True
        elif lasting or self._outgoing is not None or self._uses > MOST_QUICK_USES:
            stream = self.stream()
            self._incoming = self._incoming.tuned(stream)
            self._is_tuned = self.is_final = True
            if self._outgoing is not None:
                self._outgoing = self._incoming.transposed(stream).tuned(stream)
                self._sides_dropped.discard(True)
            self.settle()

    def note_dropout(self, transposed: bool = False) -> None:
        """A side looks for repeated edges at its first dropout, and waits for the answer."""
        if transposed not in self._sides_dropped:
            refuse_in_capture(self.device)
            self._sides_dropped.add(transposed)

    def side(self, transposed: bool = False) -> _native.Side:
        if not transposed:
            return self._incoming
        if self._outgoing is None:
            refuse_in_capture(self.device)
            stream = self.stream()
            side = self._incoming.transposed(stream)
            self._outgoing = side.tuned(stream) if self._is_tuned else side
        return self._outgoing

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
        ends = torch.empty(2, self._incoming.entries, dtype=torch.int32, device=self.device)
        self._incoming.write_ends(self.stream(), lent(ends))
        return ends

    def to_entries(self, values: Tensor | str, transposed: bool = False) -> Tensor:
        """A float32 for each edge, or the factors of "mean" or "gcn", as the kernels read them."""
        side = self.side(transposed)
        ordered = torch.empty(side.entries, dtype=torch.float32, device=self.device)
        if isinstance(values, str):
            self._incoming.write_factors(self.stream(), side, values == "gcn", lent(ordered))
        else:
            side.to_entries(self.stream(), lent(values.float()), lent(ordered))
        return ordered

    def to_edges(self, ordered: Tensor) -> Tensor:
        values = ordered.new_empty(self.edges)
        self._incoming.to_edges(self.stream(), lent(ordered), lent(values))
        return values

    def gather(
        self,
        x: Tensor,
        transposed: bool = False,
        *,
        sign: int = 0,
        weights: Tensor | None = None,
        own: Tensor | None = None,
        extra: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """The sum, or by `sign` an extreme, of weights * x; plus (1 + extra) * own, plus bias."""
        out = x.new_empty(self.sources if transposed else self.targets, x.size(1))
        self.side(transposed).gather(
            self.stream(),
            lent_rows(x),
            lent(out),
            sign,
            None if weights is None else lent(weights),
            None if own is None else lent_rows(own),
            None if extra is None else lent(extra.float()),
            None if bias is None else lent(bias.float()),
        )
        return out

    def degrees(self, weights: Tensor | None) -> Tensor:
        ones = torch.ones(self.sources, 1, dtype=torch.float32, device=self.device)
        ordered = None if weights is None else self.to_entries(weights)
        return self.gather(ones, weights=ordered).view(-1)
