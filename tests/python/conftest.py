import os

import pytest
import torch

import vicinal

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(scope="session")
def cuda():
    if not (vicinal.gpu_available() and torch.cuda.is_available()):
        if "VICINAL_REQUIRE_GPU" in os.environ:
            pytest.fail("there is no GPU")
        pytest.skip("there is no GPU")
    torch.backends.cudnn.allow_tf32 = False  # or an LSTM aggregation would differ from the CPU's
    return torch.device("cuda", 0)


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def device(request):
    return torch.device("cpu") if request.param == "cpu" else request.getfixturevalue("cuda")


@pytest.fixture(params=["numpy", "torch", "jax", "torch-gpu", "jax-gpu", "cupy-gpu"])
def convert(request):
    """From NumPy into a library."""
    name, _, gpu = request.param.partition("-")
    if gpu:
        request.getfixturevalue("cuda")
    library = pytest.importorskip(name)
    if name == "torch":
        return lambda array: torch.tensor(array, device="cuda" if gpu else "cpu")
    if name == "jax":
        return lambda array: library.device_put(array, library.devices("gpu" if gpu else "cpu")[0])
    return library.asarray
