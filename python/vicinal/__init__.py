"""Graph neural networks on the whole graph, exactly, on one GPU or many.

`Graph`, `aggregate`, `train` and `predict` take NumPy, PyTorch, CuPy and JAX arrays. The layers
for PyTorch are in `vicinal.torch`, and the solver for light on a grid in `vicinal.fdtd`.
"""

from vicinal import _native, fdtd, onnxruntime, openvino
from vicinal.aggregation import aggregate
from vicinal.errors import InputError, NodeIdError, VicinalError
from vicinal.exported import CompiledModel, compile_model
from vicinal.files import Files
from vicinal.graph import Graph
from vicinal.learning import predict, train
from vicinal.model import Epoch, Model
from vicinal.profiling import Profile, profile, region

__version__: str = _native.version

__all__ = [
    "CompiledModel",
    "Epoch",
    "Files",
    "Graph",
    "InputError",
    "Model",
    "NodeIdError",
    "Profile",
    "VicinalError",
    "aggregate",
    "compile_model",
    "fdtd",
    "gpu_available",
    "onnxruntime",
    "openvino",
    "predict",
    "profile",
    "region",
    "train",
]


def gpu_available() -> bool:
    """Whether this build has CUDA, and this machine a GPU that it can use."""
    return not _native.why_no_gpu()
