"""A PyG script. pyg_before.py and pyg_after.py differ in one import."""

import torch
from torch_geometric.datasets import KarateClub

from vicinal.torch import GCNConv


class GCN(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = GCNConv(features, 16), GCNConv(16, classes)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.second(self.first(x, edge_index).relu(), edge_index)
        return scores


torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
data = KarateClub()[0].to(device)
model = GCN(data.num_features, classes=4).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(50):
    optimizer.zero_grad()
    scores = model(data.x, data.edge_index)
    loss = torch.nn.functional.cross_entropy(scores[data.train_mask], data.y[data.train_mask])
    torch.autograd.backward(loss)
    optimizer.step()
print(f"loss {loss:.4f}, accuracy {(scores.argmax(1) == data.y).float().mean():.3f}")
