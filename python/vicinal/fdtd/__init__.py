"""Light on a grid: `simulate` runs a scene, and `fdtdz` is that package's function."""

from vicinal.fdtd._fdtdz import fdtdz
from vicinal.fdtd._scene import Progress, Reading, Result, simulate

__all__ = ["Progress", "Reading", "Result", "fdtdz", "simulate"]
