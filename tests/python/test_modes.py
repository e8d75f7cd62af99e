import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy.optimize import brentq

import vicinal
from vicinal.fdtd import modes

SILICON, SILICA = 3.476, 1.444


def slab(step=0.002, core=SILICON**2):
    inside = np.abs(np.arange(-1.6, 1.6, step) + step / 2) < 0.11
    return np.where(inside, core, SILICA**2)[None]


def strip(width, height, step):
    x, y = (np.abs(np.arange(-half, half - 1e-9, step) + step / 2) for half in (1.25, 1.01))
    return np.where(np.outer(x < width / 2, y < height / 2), SILICON**2, SILICA**2)


def slab_index(wavelength, is_tm):
    def mismatch(n):
        inside, outside = np.sqrt(SILICON**2 - n**2), np.sqrt(n**2 - SILICA**2)
        ratio = (SILICON / SILICA) ** 2 if is_tm else 1
        return 2 * np.pi / wavelength * 0.11 * inside - np.arctan(ratio * outside / inside)

    return brentq(mismatch, SILICA, SILICON - 1e-9)


@pytest.mark.parametrize("arrange", [np.asarray, np.transpose, lambda row: row.repeat(7, 0)])
def test_a_slab_has_its_analytic_indices(arrange):
    for is_tm, mode in enumerate(modes(arrange(slab()), 0.002, 1.55, 2)):
        assert mode.n_eff == pytest.approx(slab_index(1.55, is_tm), abs=1e-3)
        slope = (slab_index(1.5501, is_tm) - slab_index(1.5499, is_tm)) / 2e-4
        assert mode.group_index == pytest.approx(slab_index(1.55, is_tm) - 1.55 * slope, abs=2e-3)
        assert mode.e.shape == mode.h.shape == (3, *arrange(slab()).shape)


def test_a_silicon_strip_has_mpbs_indices(tmp_path):
    if not shutil.which("mpb"):
        pytest.skip("this needs mpb; run `scripts/setup.sh photonics`")
    (tmp_path / "strip.ctl").write_text(f"""
        (set! geometry-lattice (make lattice (size no-size 2.5 2)))
        (set! default-material (make dielectric (index {SILICA})))
        (set! geometry (list (make block (center 0) (size infinity 0.5 0.22)
                                   (material (make dielectric (index {SILICON}))))))
        (set! resolution 64)
        (find-k NO-PARITY (/ 1.55) 1 2 (vector3 1) 1e-4 1.4 1.0 2.0)
    """)
    run = subprocess.run(["mpb", "strip.ctl"], cwd=tmp_path, capture_output=True, text=True)
    line = re.search(r"^kvals:(.*)", run.stdout, re.MULTILINE)[1]
    theirs = 1.55 * np.float64(line.split(",")[-2:])
    te, tm = modes(strip(0.5, 0.22, 0.01), 0.01, 1.55, 2)
    np.testing.assert_allclose([te.n_eff, tm.n_eff], theirs, rtol=0.005)
    assert np.linalg.norm(te.e[0]) > 3 * np.linalg.norm(te.e[1])
    assert np.linalg.norm(tm.e[1]) > 3 * np.linalg.norm(tm.e[0])


def test_a_square_guides_twins_are_apart_and_each_carries_a_power_of_one():
    found = modes(strip(0.38, 0.38, 0.02)[12:-12], 0.02, 1.55, 2)
    powers = [
        [np.sum(a.e[0] * b.h[1].conj() - a.e[1] * b.h[0].conj()) * 0.02**2 / 2 for a in found]
        for b in found
    ]
    np.testing.assert_allclose(powers, np.eye(2), atol=1e-6)
    assert found[0].n_eff == pytest.approx(found[1].n_eff, abs=1e-7)
    assert np.linalg.norm(found[0].e[0]) > 3 * np.linalg.norm(found[0].e[1])


def test_a_lossy_core_gives_the_loss_that_its_slope_predicts():
    (lossy,) = modes(slab(core=12 + 0.01j), 0.002, 1.55)
    low, high = (modes(slab(core=12 + change), 0.002, 1.55)[0].n_eff for change in (-0.01, 0.01))
    assert lossy.n_eff.imag == pytest.approx((high - low) / 2, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((slab(), 0.002, 1.55, 3), "mode 2 is not guided"),
        ((np.full((20, 30), 2.0), 0.05, 1.55, 1), "mode 0 is not guided"),
        ((np.ones(5), 0.05, 1.55, 1), r"shape \[5\]"),
        ((slab() * np.nan, 0.05, 1.55, 1), "finite"),
        ((slab(), -1, 1.55, 1), "spacing"),
        ((slab(), 0.002, 1.55, 0), "count 0"),
    ],
)
def test_a_fault_is_named(arguments, cause):
    with pytest.raises(vicinal.InputError, match=cause):
        modes(*arguments)
