import gdstk
import numpy as np
import pytest

import vicinal
from vicinal.fdtd import simulate, write_gds

STACK = [
    {"layer": [1, 0], "z": 0.1, "height": 0.2, "epsilon": 12},
    {"layer": 2, "z": -0.1, "height": 0.2, "epsilon": 4},
]


def epsilon_of(shapes):
    pulse = {"kind": "pulse", "wavelengths": 1.5}
    scene = {
        "size": [3, 3, 0.6],
        "resolution": 20,
        "time": 0.05,
        "boundaries": "conductor",
        "shapes": shapes,
        "sources": [{"kind": "dipole", "component": "ez", "waveform": pulse}],
        "monitors": [{"kind": "epsilon", "name": "epsilon"}],
    }
    return simulate(scene)["epsilon"].values


def layout(path, **keys):
    return [{"kind": "gds", "file": path, "layers": STACK} | keys]


def ring_file(path, unit=1e-6):
    """About (10, 20): a ring that is drawn as a path, and a slab of two halves by reference."""
    scale = 1e-6 / unit
    library = gdstk.Library(unit=unit, precision=1e-10)
    half = library.new_cell("half").add(gdstk.rectangle((0, -0.52), (1.03, 0.52), 2).scale(scale))
    ring = gdstk.FlexPath((1, 0), 0.3, tolerance=1e-4, layer=1).arc(1, 0, 2.1 * np.pi)
    top = library.new_cell("top")
    top.add(*(each.translate(10, 20).scale(scale) for each in ring.to_polygons()))
    top.add(*(gdstk.Reference(half, (10 * scale, 20 * scale), turn) for turn in (0, np.pi)))
    library.write_gds(path)
    return path


@pytest.mark.parametrize("unit", [1e-6, 1e-9])
def test_a_layout_is_its_shapes_without_seams(tmp_path, unit):
    found = epsilon_of(layout(ring_file(tmp_path / "ring.gds", unit), origin=[10, 20]))
    ring = {"kind": "cylinder", "center": [0, 0, 0.1], "height": 0.2}
    slab = {"kind": "box", "center": [0, 0, -0.1], "size": [2.06, 1.04, 0.2], "epsilon": 4}
    shapes = [ring | {"radius": 1.15, "epsilon": 12}, ring | {"radius": 0.85, "epsilon": 1}, slab]
    expected = epsilon_of(shapes)
    np.testing.assert_allclose(found[..., [4, 8]], expected[..., [4, 8]], rtol=0.05)
    assert np.abs(found - expected).mean() < 0.01


def test_a_written_density_comes_back_in_its_place(tmp_path):
    x, y = np.meshgrid(np.arange(-0.59, 1, 0.02), np.arange(-0.49, 0.5, 0.02), indexing="ij")
    density = 0.5 + np.hypot(x - 0.4, y - 0.1) - 0.3
    write_gds(tmp_path / "design.gds", density, (1.6, 1), (0.2, 0))
    prism = {"center": [0.2, 0, 0.1], "size": [1.6, 1, 0.2], "epsilon": 12}
    hole = {"center": [0.4, 0.1, 0.1], "radius": 0.3, "epsilon": 1}
    expected = epsilon_of([{"kind": "box", **prism}, {"kind": "cylinder", **hole}])
    found = epsilon_of(layout(tmp_path / "design.gds", layers=STACK[:1]))
    np.testing.assert_allclose(found[..., 8], expected[..., 8], atol=0.3)


def test_a_fault_is_named(tmp_path):
    path = ring_file(tmp_path / "ring.gds")
    (tmp_path / "cut.gds").write_bytes(path.read_bytes()[:500])
    (tmp_path / "text.gds").write_text("not a layout")
    for shapes, cause in [
        (layout(path, layers=[STACK[0] | {"layer": [7, 1]}]), r"no layer \[7, 1\].* \[1, 0\], \[2"),
        (layout(path, cell="tip"), "no cell 'tip'.* 'top'"),
        (layout(path, layers=[{"layer": 1.5, "index": 2}]), r"layers\[0\].layer is 1.5"),
        (layout(tmp_path / "none.gds"), "there is no layout"),
        (layout(tmp_path / "cut.gds"), "cut.gds is not a whole GDSII file"),
        (layout(tmp_path / "text.gds"), "text.gds is not a whole GDSII file"),
    ]:
        with pytest.raises(vicinal.InputError, match=cause):
            epsilon_of(shapes)
