"""Light on a grid: scenes, their modes, S-parameters and gradients, and fdtdz's functions."""

from vicinal.fdtd._design import Design
from vicinal.fdtd._fdtdz import fdtdz, replace_fdtdz
from vicinal.fdtd._layout import write_gds
from vicinal.fdtd._modes import Mode, modes
from vicinal.fdtd._residual import residual
from vicinal.fdtd._results import Reading, Result
from vicinal.fdtd._scattering import Scattering
from vicinal.fdtd._scene import Progress, simulate

__all__ = [
    "Design",
    "Mode",
    "Progress",
    "Reading",
    "Result",
    "Scattering",
    "fdtdz",
    "modes",
    "replace_fdtdz",
    "residual",
    "simulate",
    "write_gds",
]
