"""A random graph of communities, for the other examples."""

import torch
from torch import Tensor


def planted_graph(nodes: int = 2000, classes: int = 8) -> tuple[Tensor, Tensor, Tensor]:
    """Edges that mostly stay within a class, features that hint at it, and the classes."""
    torch.manual_seed(0)
    labels = torch.arange(nodes) % classes
    sources = torch.randint(nodes, (8 * nodes,))
    steps = torch.randint(nodes, sources.shape)
    targets = (sources + torch.where(torch.rand(steps.shape) < 0.9, classes * steps, steps)) % nodes
    edges = torch.stack([sources, targets])
    x = torch.randn(nodes, 32) + 0.3 * torch.randn(classes, 32)[labels]
    return torch.cat([edges, edges.flip(0)], 1), x, labels
