"""A list of edges, sorted and scheduled on a device."""

import torch
from torch import Tensor

from vicinal import _native
from vicinal.errors import VicinalError
from vicinal.torch._runtime import is_capturing, lent, lent_rows, runtime_of, stream_of
from vicinal.torch._stamp import whole

# Smaller graphs lie in the cache whatever the order.
LEAST_TUNED_EDGES = 1 << 18
# No network has so many layers, so these are repeated passes over one graph.
MOST_QUICK_USES = 64


def refuse_in_capture(device: torch.device) -> None:
    if is_capturing(device):
        raise VicinalError(
            "a graph cannot be planned while a CUDA graph is captured; first run the same step, "
            "backward pass included, on the same edge_index tensor or Graph"
        )


class Structure:
    """It starts with a quick plan, which is all that a mini-batch can earn back. A graph that comes
    again is tuned, which changes no result."""

    def __init__(self, ends: Tensor, sources: int, targets: int, renews_loops: bool) -> None:
        self.device = device = ends.device
        self.sources, self.targets = sources, targets
        self._outgoing: _native.Side | None = None
        self._uses = 0
        self._is_tuned = self._is_pinned = False
        self._stream = stream_of(device)
        self._streams = [torch.cuda.current_stream(device)] if ends.is_cuda else []
        refuse_in_capture(device)
        first, second = map(lent, whole(ends))
        self._incoming = _native.Side.of(
            runtime_of(device), self._stream, first, second, sources, targets, renews_loops
        )
        self.edges = self._incoming.edges

    def note_use(self, lasting: bool) -> None:
        """Of a forward pass. One that follows a backward pass belongs to another step."""
        self._uses += 1
        self._is_pinned |= is_capturing(self.device)
        comes_again = lasting or self._outgoing is not None or self._uses > MOST_QUICK_USES
        if self._is_tuned or self._is_pinned or not comes_again or self.edges < LEAST_TUNED_EDGES:
            return
        stream = self.stream()
        self._incoming = self._incoming.tuned(stream)
        self._is_tuned = True
        if self._outgoing is not None:
            self._outgoing = self._incoming.transposed(stream).tuned(stream)
        self.settle()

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
            current = torch.cuda.current_stream(self.device)
            current.wait_stream(self._streams[-1])
            self._streams = [*(other for other in self._streams if other != current), current]
            self._stream = stream
        return stream

    def settle(self) -> None:
        """Keeps memory that is being freed from reuse while another stream still reads it."""
        if len(self._streams) > 1 and not is_capturing(self.device):
            for other in self._streams[:-1]:
                other.wait_stream(self._streams[-1])

    def to_entries(self, values: Tensor, transposed: bool = False) -> Tensor:
        """A float32 for each edge, in the order in which the kernels read them."""
        side = self.side(transposed)
        ordered = torch.empty(side.entries, dtype=torch.float32, device=self.device)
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
        scale: Tensor | None = None,
        onto: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """onto + scale * (the sum, or by `sign` an extreme, of weights * x) + bias."""
        side = self.side(transposed)
        out = x.new_empty(side.rows, x.size(1))
        ones = None if onto is None else x.new_ones(side.rows, dtype=torch.float32)
        side.gather(
            self.stream(),
            lent_rows(x),
            lent(out),
            sign,
            lent(weights),
            lent(scale),
            lent_rows(onto),
            lent(ones),
            None if bias is None else lent(bias.float()),
        )
        return out

    def degrees(self, weights: Tensor | None) -> Tensor:
        ones = torch.ones(self.sources, 1, dtype=torch.float32, device=self.device)
        ordered = None if weights is None else self.to_entries(weights)
        return self.gather(ones, weights=ordered).view(-1)
