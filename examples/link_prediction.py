"""Link prediction: two layers embed the nodes, and edge_dot scores pairs of them."""

import torch
from planted import planted_graph

from vicinal.torch import SAGEConv, edge_dot

device = "cuda" if torch.cuda.is_available() else "cpu"
edges, x = (part.to(device) for part in planted_graph()[:2])
# The list holds each edge one way, and then the other. A held-out edge goes both ways.
held_out, known = edges[:, : edges.size(1) // 2].tensor_split([1000], dim=1)
known = torch.cat([known, known.flip(0)], 1)

first, second = SAGEConv(32, 64).to(device), SAGEConv(64, 16).to(device)
optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()], lr=0.01)
for _ in range(30):
    optimizer.zero_grad()
    z = second(first(x, known).relu(), known)
    invented = torch.randint_like(known, len(x))
    loss = -torch.nn.functional.logsigmoid(edge_dot(known, z) - edge_dot(invented, z)).mean()
    torch.autograd.backward(loss)
    optimizer.step()

true, false = edge_dot(held_out, z), edge_dot(torch.randint_like(held_out, len(x)), z)
print(f"ROC AUC {(true.unsqueeze(1) > false).float().mean():.3f}")
