"""Vicinal as an execution provider of ONNX Runtime."""

from pathlib import Path

from vicinal.errors import VicinalError

NAME = "VicinalExecutionProvider"
LIBRARY = Path(__file__).parent / "lib" / "vicinal" / "onnxruntime.so"


def register() -> str:
    """Make the provider known to ONNX Runtime, and give its name.

        session = onnxruntime.InferenceSession(path, providers=[vicinal.onnxruntime.register()])

    Raises:
        VicinalError: The package was built without it, or the runtime is too old for plugins.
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
    if all(device.ep_name != NAME for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(NAME, str(LIBRARY))
    return NAME
