"""GDSII layouts, through gdstk."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vicinal._arrays import existing_path, to_numpy
from vicinal.errors import InputError
from vicinal.fdtd._needs import needed

PRECISION = 1e-4  # micrometres


def read_layer(path: Path, cell: str, layer: Sequence[int]) -> list[Any]:
    """The vertices of its polygons in micrometres, with references and paths flattened."""
    gdstk = needed("gdstk", "layouts")
    try:
        library = gdstk.read_gds(existing_path(path), unit=1e-6)
    except FileNotFoundError:
        raise InputError(f"there is no layout {path}") from None
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole GDSII file: {error}") from None
    # KLayout keeps its own notes in a top cell of this name.
    tops = [each for each in library.top_level() if each.name != "$$$CONTEXT_INFO$$$"]
    chosen = [each for each in library.cells if each.name == cell] if cell else tops
    if len(chosen) != 1:
        names = ", ".join(sorted(repr(each.name) for each in tops)) or "none"
        lack = f"no cell {cell!r}" if cell else "not just one top cell"
        raise InputError(f'{path} has {lack}; give one as "cell". Its top cells are {names}')
    for holder in [chosen[0], *chosen[0].dependencies(True)]:
        for name in (each.cell for each in holder.references if isinstance(each.cell, str)):
            raise InputError(f"{path} lacks the cell {name!r}, which {holder.name!r} refers to")
    polygons = chosen[0].get_polygons(layer=layer[0], datatype=layer[1])
    if not polygons:
        layers = sorted({(each.layer, each.datatype) for each in chosen[0].get_polygons()})
        raise InputError(
            f"the cell {chosen[0].name!r} of {path} has no layer {list(layer)}; its layers are "
            + (", ".join(str(list(each)) for each in layers) or "none")
        )
    return [each.points.tolist() for each in gdstk.boolean(polygons, [], "or", PRECISION)]


def write_gds(
    path: str | os.PathLike[str],
    density: Any,
    size: Sequence[float],
    center: Sequence[float] = (0, 0),
    *,
    level: float = 0.5,
    layer: Sequence[int] = (1, 0),
    cell: str = "design",
) -> None:
    """Write the outline of where an [x, y] array is above the level. Its pixels fill the box."""
    gdstk = needed("gdstk", "layouts")
    values = to_numpy(density, "density").astype(float)
    if values.ndim != 2 or values.size == 0 or not np.isfinite(values).all():
        raise InputError("density must be an array of finite numbers, as [x, y]")
    half, middle = np.divide(size[:2], 2), np.asarray(center[:2], float)
    pixel = 2 * half / values.shape
    # The values lie in the pixels' middles, so a frame takes the outline to the box's edges.
    outlines = gdstk.contour(np.pad(values - level, 1, mode="edge").T, 0, precision=0.01)
    shapes = [gdstk.Polygon((each.points - 0.5) * pixel - half + middle) for each in outlines]
    box = gdstk.rectangle(middle - half, middle + half)
    library = gdstk.Library(unit=1e-6, precision=1e-9)
    library.new_cell(cell).add(*gdstk.boolean(shapes, box, "and", PRECISION, *layer))
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        library.write_gds(whole := Path(folder) / "layout.gds")
        whole.replace(path)
