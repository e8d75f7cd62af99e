"""Other libraries' arrays. None of those libraries is imported unless the caller has done so."""

import errno
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

DLPACK_CUDA = 2


def is_of(value: object, module: str, kind: str) -> bool:
    found = getattr(sys.modules.get(module), kind, None)
    return found is not None and isinstance(value, found)


def is_torch(value: object) -> bool:
    return is_of(value, "torch", "Tensor")


def is_cupy(value: object) -> bool:
    return is_of(value, "cupy", "ndarray")


def is_jax(value: object) -> bool:
    return is_of(value, "jax", "Array")


def is_sparse(value: Any) -> bool:
    if is_torch(value):
        return bool(value.layout != sys.modules["torch"].strided)
    return hasattr(value, "tocoo")


def gpu_of(array: Any) -> int | None:
    """The GPU that a dense array lies on."""
    if is_sparse(array) or not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return int(index) if kind == DLPACK_CUDA else None


def on_its_device(array: Any) -> AbstractContextManager[Any]:
    """CuPy works on the current GPU, wherever its operands lie."""
    return array.device if is_cupy(array) else nullcontext()


def capsule_of(array: Any) -> Any:
    """DLPack's, on any thread and whichever GPU is current. Nothing waits for queued work."""
    if is_torch(array):  # whose __dlpack__ refuses a GPU that is not the current one
        return sys.modules["torch"].utils.dlpack.to_dlpack(array.detach())
    if is_cupy(array):
        with array.device:
            return array.__dlpack__(stream=-1)
    return array.__dlpack__()


def finished_capsule(array: Any) -> Any:
    """Contiguous, with nothing still queued that writes it, for a reader on other streams."""
    if is_torch(array):
        array = array.detach().contiguous()
        sys.modules["torch"].cuda.current_stream(array.device).synchronize()
    elif is_cupy(array):
        with array.device:
            array = array if array.flags.c_contiguous else array.copy()
            sys.modules["cupy"].cuda.get_current_stream().synchronize()
    elif is_jax(array):
        array.block_until_ready()
    return capsule_of(array)


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def to_numpy(value: Any, name: str, kinds: str = "biuf") -> NDArray[Any]:
    """In host memory, shared where it already is. `kinds` are NumPy's letters for the types."""
    if is_torch(value):
        value = value.detach().cpu()
        value = (value.float() if dtype_name(value) == "bfloat16" else value).numpy()
    elif is_cupy(value):
        value = value.get()
    elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = (
            np.from_dlpack(value) if gpu_of(value) is None else np.from_dlpack(value, device="cpu")
        )
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if array.dtype.kind not in kinds and array.size > 0:
        wanted = "numbers" if "f" in kinds else "booleans" if kinds == "b" else "integers"
        found = array.dtype if array.ndim > 0 else type(value).__name__
        raise TypeError(f"{name} must be an array of {wanted}, not of {found}")
    return array


def packed(array: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
    """As the engine reads host arrays; itself if it is so."""
    with np.errstate(over="ignore"):  # what turns infinite is refused by name later
        return np.require(array, dtype, ["C", "A", "E"])


def entries_of(matrix: Any, name: str) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The rows, columns and values of a SciPy, CuPy or torch sparse matrix."""
    if len(matrix.shape) != 2:
        raise TypeError(f"{name} must be a matrix, but has the shape {list(matrix.shape)}")
    if is_torch(matrix):
        listed = matrix.detach().to_sparse_coo().coalesce()
        parts = (*listed.indices(), listed.values())
    else:
        listed = matrix.tocoo()
        parts = listed.row, listed.col, listed.data
    rows, columns, values = (to_numpy(part, name) for part in parts)
    return rows, columns, values


def like(model: Any, array: Any) -> Any:
    """NumPy's array, or the engine's on a GPU, in the model's library and on its device."""
    is_on_host = isinstance(array, np.ndarray)
    if is_torch(model):
        torch = sys.modules["torch"]
        return (torch.from_numpy(array) if is_on_host else torch.from_dlpack(array)).to(
            model.device
        )
    if is_cupy(model):
        cupy = sys.modules["cupy"]
        with model.device:
            return cupy.asarray(array) if is_on_host else cupy.from_dlpack(array)
    if is_jax(model):
        jax = sys.modules["jax"]
        array = array if is_on_host else jax.numpy.from_dlpack(array)
        return jax.device_put(array, next(iter(model.devices())))
    return array


def existing_path(path: str | os.PathLike[str]) -> Path:
    if not Path(path).exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    return Path(path)
