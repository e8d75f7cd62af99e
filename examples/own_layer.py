"""A layer of one's own: a transformer's attention along the edges, from three ops."""

import torch
from planted import planted_graph
from torch import Tensor

from vicinal import Graph
from vicinal.torch import aggregate, edge_dot, edge_softmax


class DotAttention(torch.nn.Module):
    def __init__(self, inputs: int, heads: int, width: int) -> None:
        super().__init__()
        self.shape = 3, heads, width
        self.lin = torch.nn.Linear(inputs, 3 * heads * width)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        keys, queries, values = self.lin(x).unflatten(1, self.shape).unbind(1)
        scores = edge_dot(graph, keys, queries) / keys.size(-1) ** 0.5
        return aggregate(graph, values, edge_weight=edge_softmax(graph, scores)).flatten(1)


device = "cuda" if torch.cuda.is_available() else "cpu"
edges, x, labels = (part.to(device) for part in planted_graph())
graph = Graph(edges, len(x))
layer, head = DotAttention(32, heads=2, width=8).to(device), torch.nn.Linear(16, 8).to(device)
optimizer = torch.optim.Adam([*layer.parameters(), *head.parameters()], lr=0.01)
for _ in range(40):
    optimizer.zero_grad()
    scores = head(layer(x, graph))
    torch.autograd.backward(torch.nn.functional.cross_entropy(scores[:1000], labels[:1000]))
    optimizer.step()
print(f"accuracy {(scores.argmax(1) == labels)[1000:].float().mean():.3f}")
