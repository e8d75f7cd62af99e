import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import skrf
from support.photonics import BAND, CLADDING, CORE, box, decibels, flat_guide, port, strip_guide
from support.scripts import ROOT

import vicinal
from vicinal.fdtd import modes, simulate
from vicinal.fdtd._modes import Section


def splitter(**keys):
    """A lopsided Y, whose arms leave at different widths."""
    fork = [[-1, -0.25], [1, -1.1], [1, -0.7], [-0.2, 0], [1, 0.6], [1, 1.1], [-1, 0.25]]
    return {
        "size": [3.6, 4],
        "shapes": [
            box([-2, 0], [2, 0.5]),
            {"kind": "polygon", "vertices": fork, "index": CORE},
            box([2, 0.85], [2, 0.5]),
            box([2, -0.9], [2, 0.4]),
        ],
        "ports": [
            port("in", -1.5),
            port("up", 1.5, 0.85, size=[0, 1.6]),
            port("down", 1.5, -0.9, size=[0, 1.6]),
        ],
    } | keys


@pytest.mark.parametrize("keys", [{}, {"component": "ey"}, {"component": "ez", "mode": 1}])
def test_a_straight_guide_passes_all_with_its_modes_phase(device, keys):
    ports = [port("west", -1.21, **keys), port("east", 1.2, **keys)]
    s = simulate(flat_guide(ports=ports, resolution=40), device=device.type).s
    np.testing.assert_allclose(abs(s["east", "west"]), 1, atol=0.01)
    np.testing.assert_allclose(s["west", "east"], s["east", "west"], atol=0.01)
    assert max(decibels(s["west", "west"]), decibels(s["east", "east"])) < -40

    inside = np.abs(np.arange(-1, 1, 0.005) + 0.0025) < 0.25
    found = modes(np.where(inside, CORE, CLADDING)[None] ** 2, 0.005, 1.55, 3)
    phase = 2 * np.pi / 1.55 * 2.41 * found[len(keys)].n_eff
    assert abs(np.angle(s["east", "west"][2] * np.exp(-1j * phase))) < 0.1


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_strip_passes_all_on_any_ranks(device, precision):
    if precision == "fp16" and device.type == "cpu":
        pytest.skip("only a GPU computes in fp16")
    scene = strip_guide(wavelengths={"from": 1.5, "to": 1.6, "count": 20})
    s = simulate(scene, device=device.type, precision=precision, ranks=2).s
    np.testing.assert_allclose(abs(s["east", "west"]), 1, atol=0.01)
    assert decibels(s["west", "west"]) < -40


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("sign", "+-")
def test_a_mode_source_sends_its_power_one_way(device, axis, sign):
    def turned(*values):
        return np.roll(values, axis).tolist()

    way = 1 if sign == "+" else -1
    cut = {"size": turned(0, 2.4, 0), "direction": sign + "xyz"[axis]}
    seen = {"wavelengths": [1.41, 1.5, 1.63, 1.7]}
    flux = {"kind": "flux", "normal": "xyz"[axis], **seen}
    pulse = {"kind": "pulse", "wavelengths": [1.4, 1.7]}
    scene = {
        "size": turned(3, 2.4, 0),
        "resolution": 20,
        "background": {"index": CLADDING},
        "shapes": [box([0, 0, 0], turned(9, 0.5, 9))],
        "sources": [{"kind": "mode", "amplitude": 2, "waveform": pulse, **cut}],
        "monitors": [
            {"name": "ahead", "center": turned(way, 0, 0), **flux},
            {"kind": "mode", "name": "behind", "center": turned(-way, 0, 0), **cut, **seen},
            {"kind": "mode", "name": "mode", "center": turned(way, 0, 0), **cut, **seen},
            {"name": "back", "center": turned(-way, 0, 0), **flux},
        ],
    }
    result = simulate(scene, device=device.type)
    np.testing.assert_allclose(way * result["ahead"].values, 4, rtol=0.01)
    np.testing.assert_allclose(abs(result["mode"].values), [[2, 0]] * 4, atol=0.01)
    assert decibels(result["behind"].values / 2) < -40
    assert np.abs(result["back"].values / 4).max() < 1e-4


@pytest.fixture(scope="module")
def split(device):
    return simulate(flat_guide(**splitter()), device=device.type)


def test_a_lossless_splitter_is_reciprocal_and_makes_no_power(split):
    matrix = split.s.matrix
    assert matrix.shape == (5, 3, 3)
    for arm in "up", "down":
        assert abs(split.s[arm, "in"]).min() > 0.3
        np.testing.assert_allclose(split.s[arm, "in"], split.s["in", arm], rtol=0.01)
    np.testing.assert_allclose(matrix, matrix.transpose(0, 2, 1), atol=0.005)
    assert np.linalg.svd(matrix, compute_uv=False).max() < 1.005


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_scikit_rf_reads_our_touchstone(tmp_path, count):
    matrix = np.random.default_rng(0).normal(size=(3, count, count, 2)) @ [1, 1j]
    names = tuple("abcde"[:count])
    s = vicinal.fdtd.Scattering(names, names, np.array([1.5, 1.6, 1.55]), matrix)
    (path := tmp_path / f"device.s{count}p").write_text(s.touchstone())
    network = skrf.Network(path)
    np.testing.assert_allclose(network.f, 299_792_458e6 / np.array([1.6, 1.55, 1.5]))
    np.testing.assert_allclose(network.s, matrix[[1, 2, 0]].conj(), atol=1e-6)
    assert network.port_names == list(names)


def test_the_folder_has_the_table_the_plot_and_touchstone(split, tmp_path):
    split.save(tmp_path / "out")
    table = np.genfromtxt(tmp_path / "out" / "s.csv", delimiter=",", names=True, deletechars="")
    up = table["up.in_real"] + 1j * table["up.in_imag"]
    np.testing.assert_allclose(up, split.s["up", "in"], atol=1e-6)
    assert skrf.Network(tmp_path / "out" / "s.s3p").nports == 3
    assert len(ElementTree.parse(tmp_path / "out" / "s.svg").findall(".//{*}polyline")) == 9
    split.save(tmp_path / "out", overwrite=True)


def test_the_module_runs_a_file_as_the_command_does(tmp_path):
    scene = ROOT / "examples" / "fdtd" / "coupler.json"
    command = [sys.executable, "-m", "vicinal.fdtd", scene, "--out", "out", "--json"]
    first, second = (subprocess.run(command, cwd=tmp_path, capture_output=True) for _ in range(2))
    summary = json.loads(first.stdout)
    powers = np.hypot(summary["s"]["real"], summary["s"]["imag"]) ** 2
    # The kinks of the bent guide radiate about 5%.
    assert 0.9 < powers.sum(axis=1).min() <= powers.sum(axis=1).max() < 1
    assert {path.name for path in (tmp_path / "out").iterdir()} == set(summary["files"])
    assert second.returncode == 2


def test_ports_on_equal_guides_solve_their_modes_once(monkeypatch):
    solved = []
    solve = Section.modes
    monkeypatch.setattr(Section, "modes", lambda *given: solved.append(given) or solve(*given))
    simulate(flat_guide(wavelengths=1.55, ports=[port("a", -1), port("b", 1, excite=False)]))
    assert len(solved) == 1


def test_a_port_that_only_listens_has_no_column():
    s = simulate(flat_guide(ports=[port("a", -1, excite=False), port("b", 1)])).s
    assert s.matrix.shape == (5, 2, 1)
    with pytest.raises(KeyError, match="'a' is not an excited port"):
        s["b", "a"]
    with pytest.raises(vicinal.InputError, match="excite every port"):
        s.touchstone()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"ports": [port("a", -1, 0.9, size=[0, 0.5])]}, "the port 'a' is off the guide"),
        ({"ports": [port("a", -1, mode=5)]}, "the port 'a' asks for mode 5 .* not guided"),
        ({"ports": [port("a", -1, size=[0, 0.7])]}, "the port 'a' is too small"),
        ({"shapes": [box([1, 0], [4.4, 0.5])]}, "the port 'west' is where the guide .* change"),
        ({"ports": [port("a", -1), port("A", 1)]}, r"ports\[1\].name is 'A', which is taken"),
        ({"ports": [port("a", -1, direction="x")]}, r"ports\[0\].direction cannot be 'x'"),
        ({"ports": [port("a", -1, excite=False)]}, "none that is excited"),
        ({"resolution": 4, "wavelengths": BAND}, "raise the resolution"),
        ({"sources": []}, "sources cannot go with ports"),
        ({"wavelengths": None}, "lacks the key 'wavelengths'"),
    ],
)
def test_a_fault_is_named(keys, cause):
    with pytest.raises(vicinal.InputError, match=cause):
        simulate(flat_guide(**keys))
