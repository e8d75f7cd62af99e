"""One graph across ranks: torchrun --standalone --nproc-per-node 2 examples/torchrun_gcn.py"""

import gc
import os

import torch
from planted import planted_graph
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from vicinal.torch import GCNConv, Share, distribute


class GCN(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = GCNConv(32, 16), GCNConv(16, 8)

    def forward(self, x: Tensor, share: Share) -> Tensor:
        scores: Tensor = self.second(self.first(x, share).relu(), share)
        return scores


def train(device: str) -> None:
    edges, x, labels = planted_graph()
    trains = torch.arange(len(x)) < 500
    share, x, labels, trains = distribute(edges, x, labels, trains, device=device)

    model = DistributedDataParallel(GCN().to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(30):
        optimizer.zero_grad()
        scores = model(x, share)
        losses = torch.nn.functional.cross_entropy(scores[trains], labels[trains], reduction="none")
        loss = share.mean(losses)
        torch.autograd.backward(loss)
        optimizer.step()

    accuracy = share.mean((scores.argmax(1) == labels)[~trains])
    if torch.distributed.get_rank() == 0:
        print(f"loss {loss:.4f}, accuracy {accuracy:.3f}")


gpus = torch.cuda.device_count()
train(f"cuda:{int(os.environ['LOCAL_RANK']) % gpus}" if gpus > 0 else "cpu")
# The model holds the group. If gloo's threads outlive Python, they may abort the process.
gc.collect()
torch.distributed.destroy_process_group()
