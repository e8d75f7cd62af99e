"""PyG's layers on Vicinal's kernels, and the ops to write more.

    model = vicinal.torch.fuse(model)  # any model of PyG's layers, or of your own
    from vicinal.torch import GCNConv  # was: from torch_geometric.nn import GCNConv

Wherever a graph is expected it may be an `edge_index`, a sparse `adj_t`, a `vicinal.Graph`, or a
rank's `Share` of one.
"""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "vicinal.torch needs PyTorch: pip install torch", name="torch"
    ) from error

from vicinal.graph import Graph
from vicinal.torch import _finished_ops  # noqa: F401  cached compiled code calls them
from vicinal.torch._lazy.node import NotFusedError
from vicinal.torch.attention import AGNNConv, GATConv, GATv2Conv
from vicinal.torch.distributed import Shard, Share, distribute, read_shard
from vicinal.torch.functional import aggregate, edge_dot, edge_softmax
from vicinal.torch.fusion import explain, fuse
from vicinal.torch.spatial import GINConv, SAGEConv
from vicinal.torch.spectral import APPNP, GCNConv, SGConv, TAGConv

__all__ = [
    "APPNP",
    "AGNNConv",
    "GATConv",
    "GATv2Conv",
    "GCNConv",
    "GINConv",
    "Graph",
    "NotFusedError",
    "SAGEConv",
    "SGConv",
    "Shard",
    "Share",
    "TAGConv",
    "aggregate",
    "distribute",
    "edge_dot",
    "edge_softmax",
    "explain",
    "fuse",
    "read_shard",
]


def __getattr__(name: str) -> type:
    """The loaders need PyG, unlike the rest."""
    if name not in ("NeighborLoader", "LinkNeighborLoader"):
        raise AttributeError(f"module 'vicinal.torch' has no attribute '{name}'")
    from vicinal.torch import loaders

    return loaders.NeighborLoader if name == "NeighborLoader" else loaders.LinkNeighborLoader
