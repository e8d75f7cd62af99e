"""A rank's halo, and the process group as the transport of the engine's exchange."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch.utils.dlpack import from_dlpack

from vicinal import _native


class Halo(NamedTuple):
    # Each row's owner, and its row there. The owners go round, starting after this rank.
    needed: NDArray[np.int32]
    group: dist.ProcessGroup | None
    home: torch.device  # that the group can send the host's messages from

    def for_engine(self) -> tuple[int, int, "_native.Post", bool, NDArray[np.int8]]:
        rank, ranks = dist.get_rank(self.group), dist.get_world_size(self.group)
        sends_from_gpus = "nccl" in dist.get_backend_config(self.group)
        return rank, ranks, self.post, sends_from_gpus, self.needed.ravel().view(np.int8)

    def post(
        self, sends: "_native.Parts", receives: "_native.Parts", stream: int
    ) -> Callable[[], None]:
        outgoing, incoming = (
            [(peer, from_dlpack(part)) for peer, part in parts] for parts in (sends, receives)
        )
        gpu = next((part.device for _, part in outgoing + incoming if part.is_cuda), None)

        def on_stream() -> AbstractContextManager[Any]:
            if gpu is None:
                return nullcontext()
            return torch.cuda.stream(torch.cuda.get_stream_from_external(stream, gpu))

        rank = dist.get_rank(self.group)
        own = (part for peer, part in outgoing if peer == rank)
        staged = [
            next(own) if peer == rank else part.to(gpu or self.home) for peer, part in incoming
        ]
        ops = [
            self._op(dist.isend, peer, part.to(gpu or self.home))
            for peer, part in outgoing
            if peer != rank
        ]
        ops += [
            self._op(dist.irecv, peer, part)
            for (peer, _), part in zip(incoming, staged, strict=True)
            if peer != rank
        ]
        with on_stream():
            works = dist.batch_isend_irecv(ops) if ops else []

        def wait() -> None:
            with on_stream():
                for work in works:
                    work.wait()
                for (_, part), arrived in zip(incoming, staged, strict=True):
                    if arrived is not part:
                        part.copy_(arrived)

        return wait

    def _op(self, move: Callable[..., Any], peer: int, part: torch.Tensor) -> dist.P2POp:
        return dist.P2POp(move, part, group=self.group, group_peer=peer)

    def first_ranks(self, seed: torch.Tensor) -> torch.Tensor:
        """An edge's dropout is drawn again at its source's rank, so all need one seed."""
        shared = seed.to(self.home, copy=True)
        dist.broadcast(shared, group=self.group, group_src=0)
        return shared.to(seed.device)
