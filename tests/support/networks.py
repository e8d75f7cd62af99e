"""PyG's layers with random weights, saved as checkpoints."""

import torch
from pyg_network import Network
from safetensors.torch import save_file

USUAL = {
    "vicinal_format": 1,
    "heads": 1,
    "hops": 2,
    "epsilon": 0,
    "alpha": 0.1,
    "aggregator": "mean",
    "residual": "false",
    "norm": "none",
    "task": "class",
    "normalize_features": "false",
    "undirected": "false",
}
KINDS = ["gcn", "sage", "gin", "sgc", "tag", "gat", "gatv2", "agnn", "appnp"]
KINDS += ["gine", "transformer", "gatedgcn", "pna", "gcn2"]


def random_network(path, model, widths, mean_log_degree=1.0, **settings):
    settings = {**USUAL, **settings, "model": model, "widths": ",".join(map(str, widths))}
    settings = {key: str(value) for key, value in settings.items()}
    network = Network(settings)
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.dim() == 1:  # biases, betas and norms start too plain to tell faults
                parameter += 0.2 * torch.randn_like(parameter)
    if model == "pna":
        for conv in network.convs:
            conv.aggr_module.avg_deg_log.fill_(mean_log_degree)
    save_file(network.state_dict(), path, settings)
    return network
