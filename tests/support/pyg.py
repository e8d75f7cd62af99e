"""Graphs that both PyG and Vicinal read, and what PyG makes of them."""

import copy

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.nn import SimpleConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm


def random_data(seed, nodes, edges, width, weighted=False, density=1.0):
    """Directed, with a hub, repeated edges, self loops and nodes that no edge reaches."""
    torch.manual_seed(seed)
    targets = (torch.rand(edges) ** 3 * nodes).long()
    return Data(
        x=torch.randn(nodes, width) * (torch.rand(nodes, width) < density),
        edge_index=torch.stack([torch.randint(nodes, (edges,)), targets]),
        edge_weight=torch.rand(edges) + 0.25 if weighted else None,
        y=torch.arange(nodes) % 5,
        train_mask=torch.arange(nodes) % 3 != 1,
    )


def with_edge_features(data, width=3):
    data.edge_attr = torch.randn(data.num_edges, width)
    return data


def save(data, folder):
    columns = data.edge_index.tolist()
    header = "source,target"
    if data.edge_weight is not None:
        columns.append(data.edge_weight.tolist())
        header += ",weight"
    lines = [",".join(map(repr, edge)) for edge in zip(*columns, strict=True)]
    (folder / "edges.csv").write_text("\n".join([header, *lines]))
    if data.edge_attr is not None:
        np.save(folder / "edge_features.npy", data.edge_attr.numpy())
    np.save(folder / "features.npy", data.x.numpy())
    np.save(folder / "labels.npy", data.y.numpy())
    np.save(folder / "split.npy", np.where(data.train_mask, 0, 2))
    return folder


def assert_close(ours, theirs, tolerance=1e-5, name="", least_scale=0.0):
    scale = max(float(theirs.detach().abs().max()), least_scale)
    torch.testing.assert_close(
        ours.double(),
        theirs.double(),
        rtol=0,
        atol=tolerance * scale + 1e-9,
        msg=lambda text: f"{name}: {text}",
    )


def training_loss(model, data):
    scores = model(data.x, data.edge_index, data.edge_weight, data.edge_attr)
    return scores, torch.nn.functional.cross_entropy(
        scores[data.train_mask], data.y[data.train_mask]
    )


def assert_aggregation(ours, data, reduce, gradient):
    x = data.x.clone().requires_grad_()
    graph = data.edge_index, data.edge_weight
    if reduce == "gcn":
        graph = gcn_norm(*graph, num_nodes=len(x))
    output = SimpleConv("sum" if reduce == "gcn" else reduce)(x, *graph)
    output.backward(gradient)
    assert_close(ours["output"], output)
    assert_close(ours["gradient"], x.grad)


def assert_model(ours, data, model, name="", tolerance=1e-5):
    """PyG runs in float64, so that all the error is ours."""
    model, data = copy.deepcopy(model).double(), copy.copy(data)
    data.apply(torch.Tensor.double, "x", "edge_weight", "edge_attr")
    scores, loss = training_loss(model, data)
    loss.backward()
    assert_close(ours["scores"], scores, tolerance, name)
    assert_close(ours["loss"].squeeze(), loss, name=name, least_scale=0.1)
    # Some gradients, such as that of a bias before a batch norm, are sums that cancel.
    largest = max(float(parameter.grad.abs().max()) for parameter in model.parameters())
    for key, parameter in model.named_parameters():
        assert_close(ours[key], parameter.grad, tolerance, f"{name} {key}", largest / 5)


def on_host(array):
    return torch.from_dlpack(array).cpu()
