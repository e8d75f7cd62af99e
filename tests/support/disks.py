import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def small_disk(folder, size):
    """Mounts one on a new folder. Tests fill it, and never the disk that the others write to."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "none", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted without root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)
