"""Each function that the kernels know against torch's, over all magnitudes and at its kinks."""

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import MessagePassing

import vicinal.torch as ours

FUNCTIONS = {
    **{name: getattr(torch, name) for name in ("exp", "log", "log1p", "sqrt", "rsqrt", "erf")},
    **{name: getattr(torch, name) for name in ("tanh", "sigmoid", "abs", "sin", "cos", "relu")},
    **{
        name: getattr(F, name) for name in ("elu", "gelu", "silu", "softplus", "mish", "logsigmoid")
    },
    "leaky_relu": F.leaky_relu,
    "clamp": lambda x: x.clamp(-1, 0.5),
    "maximum": lambda x: torch.maximum(x, 1 - x),
    "pow": lambda x: x.pow(1.3),
    "norm": lambda x: x.view(-1, 4, 2).norm(dim=2),
}


class Applying(MessagePassing):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x, zero=torch.zeros_like(x))

    def message(self, x_j, zero_i):
        return self.function(x_j + zero_i)  # of both ends, or torch would do it on the nodes


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients(device, name):
    sizes = torch.cat([torch.logspace(-12, 1.9, 1990), torch.tensor([0, 0, 0.25, 0.5, 1] * 2)])
    x = torch.cat([sizes, -sizes]).view(-1, 8).requires_grad_()
    loops = torch.arange(len(x), device=device).expand(2, -1)
    found = ours.fuse(Applying(FUNCTIONS[name]), strict=True)(x.to(device), loops).cpu()
    wanted = FUNCTIONS[name](x.double() + 0)
    # A GPU's exponential loses digits with its argument's size.
    torch.testing.assert_close(found.double(), wanted, rtol=2e-5, atol=3e-7, equal_nan=True)
    [own], [its] = (torch.autograd.grad(out, x, torch.ones_like(out)) for out in (found, wanted))
    torch.testing.assert_close(own, its, rtol=2e-5, atol=2e-6, equal_nan=True)


@pytest.mark.parametrize(
    "name", ["exp", "log", "log1p", "erf", "tanh", "sigmoid", "softplus", "clamp"]
)
def test_infinities_nans_and_the_ends_of_the_range(device, name):
    x = torch.tensor([torch.inf, -torch.inf, torch.nan, 3e38, -3e38, 1e-41, 1e20, -1]).repeat(2, 1)
    loops = torch.arange(2, device=device).expand(2, -1)
    found = ours.fuse(Applying(FUNCTIONS[name]), strict=True)(x.to(device), loops).cpu()
    torch.testing.assert_close(found, FUNCTIONS[name](x), equal_nan=True)
