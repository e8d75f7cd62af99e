"""Vicinal as an execution provider of ONNX Runtime."""

from pathlib import Path

from vicinal import _native
from vicinal.errors import VicinalError

NAME = "VicinalExecutionProvider"
CPU_NAME = "VicinalCpuExecutionProvider"
LIBRARY = Path(__file__).parent / "lib" / "vicinal" / "onnxruntime.so"


def register(device: str = "auto") -> str:
    """Make the provider known to ONNX Runtime, and give its name.

        session = onnxruntime.InferenceSession(path, providers=[vicinal.onnxruntime.register()])

    Args:
        device: "cpu", "cuda", or "auto" for a GPU if there is one.

    Raises:
        VicinalError: The package was built without it, the runtime is too old for plugins, or
            there is no such device.
    """
    import onnxruntime

    if not LIBRARY.exists():
        raise VicinalError(
            "this Vicinal was built without ONNX Runtime's headers; install conda-forge's "
            "onnxruntime-cpp, name its prefix in ONNXRUNTIME_HOME, and build again"
        )
    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise VicinalError(
            f"this is ONNX Runtime {onnxruntime.__version__}, and Vicinal's provider needs 1.24 or "
            "later; upgrade it"
        )
    _native.require_device(device)
    if all(known.ep_name != NAME for known in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(NAME, str(LIBRARY))
    return CPU_NAME if device == "cpu" else NAME
