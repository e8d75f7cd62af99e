"""Dispersive media, Bloch boundaries and mirrors, against analytic answers and each other."""

import numpy as np
import pytest
from support.photonics import box, decibels, flat_guide, port, strip_guide

import vicinal
from vicinal.fdtd import simulate


def gold(wavelength):
    """Rakić et al. (1998), in electronvolts."""
    energy = 1.23984198 / wavelength
    fractions = 0.760, 0.024, 0.010, 0.071, 0.601, 4.384
    dampings = 0.053, 0.241, 0.345, 0.870, 2.494, 2.214
    resonances = 0, 0.415, 0.830, 2.969, 4.304, 13.32
    terms = zip(fractions, dampings, resonances, strict=True)
    return 1 + sum(f * 9.03**2 / (at**2 - energy**2 - 1j * g * energy) for f, g, at in terms)


def film_powers(epsilon, thickness, wavelength, k=0, is_p=False):
    """Transmitted and reflected in vacuum, by the transfer matrix."""
    outside, inside = (np.sqrt(e * (2 * np.pi / wavelength) ** 2 - k**2 + 0j) for e in (1, epsilon))
    ratio = inside / outside / (epsilon if is_p else 1)
    cosine, sine = np.cos(inside * thickness), np.sin(inside * thickness)
    t = 1 / (cosine - 0.5j * (ratio + 1 / ratio) * sine)
    return abs(t) ** 2, abs(0.5 * (ratio - 1 / ratio) * sine * t) ** 2


def film(thickness, wavelengths, component="ez", **material):
    pulse = {"kind": "pulse", "wavelengths": wavelengths}
    flux = {"kind": "flux", "normal": "x", "wavelengths": wavelengths}
    plane = {"kind": "plane", "normal": "x", "center": [-0.3, 0], "component": component}
    return {
        "size": [1, 0, 0],
        "resolution": 400,
        "shapes": [box([0.0007, 0], [thickness, np.inf], **material)],
        "reference": [],
        "sources": [plane | {"waveform": pulse}],
        "monitors": [
            flux | {"name": "through", "center": [0.3, 0]},
            flux | {"name": "back", "center": [-0.45, 0]},
            flux | {"name": "in", "center": [-0.2, 0]},
        ],
    }


def dipole(center, component, wavelengths=(1.4, 1.7), **keys):
    pulse = {"kind": "pulse", "wavelengths": list(wavelengths)}
    return {"kind": "dipole", "center": center, "component": component, "waveform": pulse} | keys


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_gold_film_has_the_transfer_matrixs_spectrum(device, ranks):
    wavelengths = np.linspace(0.45, 1.6, 24)
    result = simulate(film(0.03, wavelengths, material="gold"), device=device.type, ranks=ranks)
    through, back = film_powers(gold(wavelengths), 0.03, wavelengths)
    np.testing.assert_allclose(result["through"].ratio, through, rtol=0.015)
    np.testing.assert_allclose(1 - result["in"].ratio, back, rtol=0.015)


def test_poles_of_ones_own_mean_what_the_manual_says(device):
    wavelengths = np.linspace(0.8, 1.6, 17)
    f = 1 / wavelengths
    epsilon = 2 + 0.5 * 0.9**2 / (0.9**2 - f**2 - 0.1j * f) - 0.6**2 / (f**2 + 0.2j * f)
    lorentz = [{"strength": 0.5, "frequency": 0.9, "damping": 0.1}]
    drude = [{"frequency": 0.6, "damping": 0.2}]
    scene = film(0.2, wavelengths, "ey", epsilon=2, lorentz=lorentz, drude=drude)
    found = simulate(scene, device=device.type)["through"].ratio
    np.testing.assert_allclose(found, film_powers(epsilon, 0.2, wavelengths)[0], rtol=0.005)


def test_golds_formula_gives_the_published_table():
    """As the refractiveindex.info database lists that paper's fit."""
    table = {0.25201: 1.1321 + 1.5836j, 0.40285: 1.4112 + 1.749j, 0.60362: 0.3553 + 2.8828j}
    table |= {1.5424: 0.57185 + 9.6168j, 2.9938: 1.7542 + 18.725j, 6.0997: 4.9477 + 37.527j}
    np.testing.assert_allclose(np.sqrt(gold(np.array(list(table)))), list(table.values()), 2e-4)


# The cited papers' terms B λ² / (λ² - C²), from the same database.
SELLMEIER = {
    "silicon": [(10.6684293, 0.301516485), (0.0030434748, 1.13475115), (1.54133408, 1104)],
    "silica": [(0.6961663, 0.0684043), (0.4079426, 0.1162414), (0.8974794, 9.896161)],
    "nitride": [(3.0249, 0.1353406), (40314, 1239.842)],
}


@pytest.mark.parametrize(
    ("name", "wavelength"),
    [(name, each) for name in SELLMEIER for each in (1.36, 1.55, 2.5)]
    + [("silica", 0.4), ("nitride", 0.31), ("nitride", 5.5)],
)
@pytest.mark.parametrize("is_fixed", [False, True])
def test_named_materials_have_their_published_index(name, wavelength, is_fixed):
    index = np.sqrt(1 + sum(b / (1 - (c / wavelength) ** 2) for b, c in SELLMEIER[name]))
    scene = {
        "size": [0.2, 0, 0],
        "resolution": 50,
        "time": 0.1,
        "background": {"material": name} | ({"wavelength": wavelength} if is_fixed else {}),
        "sources": [dipole([0, 0], "ez", [wavelength])],
        "monitors": [{"kind": "epsilon", "name": "epsilon"}],
    }
    np.testing.assert_allclose(np.sqrt(simulate(scene)["epsilon"].values), index, atol=1e-4)


def test_a_dispersive_guide_has_its_fixed_twins_phase_and_a_longer_delay(device):
    def passed(**fixed):
        scene = flat_guide(
            background={"material": "silica", **fixed},
            shapes=[box([0, 0.01], [np.inf, 0.32], material="silicon", **fixed)],
            ports=[port("a", -1, component="ey"), port("b", 1, component="ey", excite=False)],
            wavelengths=[1.5, 1.55, 1 / (2 / 1.55 - 1 / 1.5)],
            resolution=30,
        )
        s = simulate(scene, device=device.type).s
        assert decibels(s["a", "a"]) < -40
        return s["b", "a"]

    ratio = passed() / passed(wavelength=1.55)
    np.testing.assert_allclose(abs(ratio), 1, atol=0.01)
    assert abs(np.angle(ratio[1])) < 0.01
    assert np.angle(ratio[0]) > 0.02


def test_a_plasmon_between_gold_walls_leaves_through_a_thick_pml(device):
    walls = [box([0, y], [np.inf, 0.24], material="gold") for y in (-0.18, 0.18)]
    scene = flat_guide(size=[1, 0.6], resolution=50, shapes=walls, ports=[port("a", -0.3)])
    scene["boundaries"] = {"x": {"kind": "pml", "thickness": 2}}
    assert decibels(simulate(scene, device=device.type).s["a", "a"]) < -40


METALS = {
    "gold": {"material": "gold"},
    "lossless drude": {"epsilon": 1, "drude": [{"frequency": 0.89}]},
    "denser drude": {"epsilon": 1, "drude": [{"frequency": 2.85}]},
    "lossless lorentz": {"epsilon": 1, "lorentz": [{"strength": 3, "frequency": 0.5}]},
    "far past the grid": {"epsilon": 1, "drude": [{"frequency": 500, "damping": 0.01}]},
}


# Between conductors, gold's plasmon is the manual's case of a mode whose tail passes the PML.
@pytest.mark.parametrize(
    ("name", "ends"),
    [(name, "pml") for name in METALS] + [(name, "conductor") for name in METALS if name != "gold"],
)
def test_poles_that_run_into_the_pml_are_stable_at_the_courant_limit(device, name, ends):
    material = METALS[name]
    scene = {
        "size": [0.8, 0.8],
        "resolution": 25,
        "boundaries": {"x": ends},
        "time_step": 0.99999 / 25 / np.sqrt(2),
        "time": 1000,
        "decay": 0,
        "shapes": [box([0, y], [np.inf, h], **material) for y, h in ((-0.3, 0.4), (0.1, 0.12))],
        "sources": [dipole([0.1, 0], "ey", (0.6, 3))],
        "monitors": [{"kind": "probe", "name": "probe", "center": [0.35, 0]}],
    }
    trace = np.abs(simulate(scene, device=device.type)["probe"].values).reshape(-1, 3).max(axis=1)
    first, *later = (part.max() for part in np.array_split(trace, 4))
    assert later[-1] <= max(1.1 * later[0], 1e-4 * first)


@pytest.mark.parametrize("component", ["ez", "ey"])
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_bloch_phase_tilts_a_plane_wave(device, component, ranks):
    wavelengths = np.linspace(0.9, 1.1, 5)
    scene = film(0.2, wavelengths, component, epsilon=6) | {
        "size": [1, 0.05],
        "resolution": 160,
        "boundaries": {"y": {"kind": "bloch", "k": 3.5}},
    }
    found = simulate(scene, device=device.type, ranks=ranks)["through"].ratio
    expected = film_powers(6, 0.2, wavelengths, 3.5, component == "ey")[0]
    np.testing.assert_allclose(found, expected, rtol=0.01)


@pytest.mark.parametrize("boundary", ["pml", "periodic", "conductor"])
@pytest.mark.parametrize(
    "mirrors", [{"x": "pmc"}, {"y": "pec"}, {"z": "pmc"}, {"x": "pmc", "y": "pec", "z": "pmc"}]
)
def test_mirrors_give_the_whole_scenes_fields(device, boundary, mirrors):
    six = ["ex", "ey", "ez", "hx", "hy", "hz"]
    scene = {
        "size": [1.2, 1, 0.8],
        "resolution": 10,
        "boundaries": boundary,
        "time": 25,
        "decay": 0,
        "shapes": [box([0, 0, 0], [0.51, 0.34, 0.226], index=2, conductivity=1e3)],
        "sources": [dipole([x, 0, 0], "ey") for x in (-0.13, 0.13)],
        "monitors": [
            {"kind": "snapshot", "name": "all", "components": six, "times": [9, 14]},
            {"kind": "dft", "name": "corner", "center": [-0.4, -0.3, 0.2], "size": [0.3, 0.2, 0.2]}
            | {"components": six, "wavelengths": 1.5},
            {"kind": "probe", "name": "probe", "center": [-0.1, 0.2, -0.3]},
        ],
    }
    whole = simulate(scene, device=device.type)
    half = simulate(scene | {"mirrors": mirrors}, device=device.type, ranks=2)
    for name, reading in whole.items():
        scale = np.abs(reading.values).max()
        np.testing.assert_allclose(half[name].values, reading.values, atol=1e-4 * scale)


def test_mirrors_keep_a_strips_s_parameters(device):
    scene = strip_guide(size=[1, 1.84, 1.44], mirrors={"y": "pec", "z": "pmc"})
    s = simulate(scene, device=device.type).s
    np.testing.assert_allclose(abs(s["east", "west"]), 1, atol=0.01)
    assert decibels(s["west", "west"]) < -40


def metal(**pole):
    return {"shapes": [box([0, 1], [1, 0.1], epsilon=1, **pole)]}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (metal(drude=[{"frequency": 7, "damping": -0.1}]), r"drude\[0\].damping .* unstable"),
        (metal(lorentz=[{"frequency": 7, "strength": -2}]), r"lorentz\[0\].strength .* unstable"),
        (metal(drude=[{"frequency": 7, "damping": n} for n in range(17)]), "16 distinct poles"),
        ({"background": {"material": "silicon"}, "wavelengths": 0.8}, "silicon, whose fit holds"),
        ({"background": {"material": "silikon"}}, "did you mean 'silicon'"),
        ({"background": {"material": "silica", "index": 2}}, "keep one"),
        ({"background": {"material": "gold", "wavelength": 1}}, "a metal's index"),
        ({"mirrors": {"y": "pec"}}, "the sources lack the symmetry of the pec mirror at y = 0"),
        ({"mirrors": {"x": "pmc"}}, "the sources lack the symmetry"),
        ({"mirrors": {"z": "pmc"}}, "mirrors.z is on an axis that is flat"),
        (
            {"mirrors": {"y": "pmc"}, "shapes": [box([0, 0], [9, 0.5]), box([0, 1], [0.3, 0.3])]},
            "the shapes lack the symmetry",
        ),
        ({"boundaries": {"y": "bloch"}}, "needs its wavevector"),
        ({"boundaries": {"y": {"kind": "bloch", "k": 1}}}, "across a Bloch boundary"),
    ],
)
def test_a_fault_is_named(keys, cause):
    with pytest.raises(vicinal.InputError, match=cause):
        simulate(flat_guide(**keys))


def test_static_fields_do_not_grow_in_the_pml_in_fp16(cuda):
    scene = {"size": [2, 2, 2], "resolution": 50, "time": 300, "decay": 0}
    scene |= {"background": {"index": 1.44}, "sources": [dipole([0, 0], "ey")]}
    assert simulate(scene, device="cuda", precision="fp16").summary["level"] < 0.01


def test_poles_are_refused_in_fp16(cuda):
    with pytest.raises(vicinal.InputError, match="use fp32"):
        simulate(film(0.03, [1], material="gold"), device="cuda", precision="fp16")
