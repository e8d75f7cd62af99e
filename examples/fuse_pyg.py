"""A PyG model with a layer of one's own, on generated kernels after one more line."""

import torch
from planted import planted_graph
from torch import Tensor
from torch_geometric.nn import MessagePassing, Sequential, TransformerConv

import vicinal.torch


class GatedDifference(MessagePassing):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(aggr=["mean", "max"], aggr_kwargs={"mode": "sum"})
        self.gate = torch.nn.Linear(2 * width, width)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        out: Tensor = x + self.propagate(edge_index, x=x)
        return out

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return torch.sigmoid(self.gate(torch.cat([x_i, x_j], dim=-1))) * (x_j - x_i)


device = "cuda" if torch.cuda.is_available() else "cpu"
edges, x, labels = (part.to(device) for part in planted_graph())
layers = [TransformerConv(32, 8, heads=2), GatedDifference(16)]
model = Sequential("x, edges", [*[(it, "x, edges -> x") for it in layers], torch.nn.Linear(16, 8)])
model = vicinal.torch.fuse(model.to(device))

optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(40):
    optimizer.zero_grad()
    logits = model(x, edges)
    torch.autograd.backward(torch.nn.functional.cross_entropy(logits[:1000], labels[:1000]))
    optimizer.step()
print(vicinal.torch.explain(model))
print(f"accuracy {(logits.argmax(1) == labels)[1000:].float().mean():.3f}")
