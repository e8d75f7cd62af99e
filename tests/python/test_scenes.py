import _thread
import json
import runpy

import numpy as np
import pytest
from support.scenes import DIPOLE, EXAMPLES, PULSE, example, slab_transmission, speck

import vicinal
from vicinal import fdtd


@pytest.fixture
def simulate(device):
    return lambda scene, **options: fdtd.simulate(scene, device=device.type, **options)


def slab_error(simulate, expected=slab_transmission, **changes):
    flux = simulate(example("slab", **changes))["transmission"]
    return np.abs(flux.ratio / expected(flux.wavelengths) - 1).max()


def test_the_slabs_spectrum_converges_to_second_order(simulate):
    coarse, fine = (slab_error(simulate, resolution=cells) for cells in (100, 200))
    assert coarse / fine == pytest.approx(4, rel=0.1)
    # At these resolutions the slab's faces cut through cells.
    assert max(slab_error(simulate, resolution=cells) for cells in (130, 140)) < 0.005


def test_fine_cells_in_the_slab_alone_do_as_well_as_fine_cells_everywhere(simulate):
    side = [0.02] * 41 + [0.016, 0.013, 0.011, 0.009, 0.008, 0.007, 0.006]
    uneven = slab_error(simulate, resolution=50, z_spacing=[*side, *[0.005] * 44, *side[::-1]])
    assert uneven < 0.01 < slab_error(simulate, resolution=50)


def test_conductivity_is_in_siemens_per_metre(simulate):
    def expected(wavelengths):
        omega = 2 * np.pi * 299_792_458e6 / wavelengths
        return slab_transmission(wavelengths, np.sqrt(4 + 3e4j / (8.8541878e-12 * omega)), 0.5)

    lossy = {"kind": "box", "size": [0, 0, 0.5], "index": 2, "conductivity": 3e4}
    assert slab_error(simulate, expected, shapes=[lossy]) < 0.01


def ring_frequencies(simulate, resolution):
    probe = example("ring")["monitors"][:1]
    reading = simulate(example("ring", resolution=resolution, monitors=probe, size=[6, 6]))[
        "ringing"
    ]
    samples = reading.values.ravel()[reading.times > 100]
    height = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 1 << 20))
    frequencies = np.fft.rfftfreq(1 << 20, reading.times[1] - reading.times[0])
    near = (abs(frequencies - guess) < 0.01 for guess in (0.118, 0.147, 0.176))
    return np.array([frequencies[np.argmax(height * window)] for window in near])


def test_the_rings_frequencies_converge(simulate):
    exact = np.array([0.118192, 0.147431, 0.175779])
    coarse, fine = (abs(ring_frequencies(simulate, cells) / exact - 1) for cells in (6, 12))
    assert fine.max() < 0.005
    assert (fine < coarse / 3).all()


def test_a_dipole_radiates_the_power_of_theory(simulate):
    faces = [
        {
            "kind": "flux",
            "name": f"{normal}{side}",
            "normal": normal,
            "center": 0.3 * side * np.eye(3)[axis],
            "size": [0.6] * 3,
            "wavelengths": [1.2, 1.6],
        }
        for axis, normal in enumerate("xyz")
        for side in (-1, 1)
    ]
    result = simulate({"size": [0.8] * 3, "resolution": 20, "sources": [DIPOLE], "monitors": faces})
    power = sum(side * result[f"{normal}{side}"].values for normal in "xyz" for side in (-1, 1))
    np.testing.assert_allclose(power, np.pi / 3 / np.array([1.2, 1.6]) ** 2, rtol=0.02)


def test_a_sphere_scatters_as_mie_found(simulate):
    plane = {"kind": "plane", "normal": "z", "center": [0, 0, -0.7], "component": "ex"}
    components = ["ex", "ey", "ez", "hx", "hy", "hz"]
    scene = {
        "size": [1.4] * 3,
        "resolution": 30,
        "boundaries": {"kind": "pml", "thickness": 0.25},
        "sources": [plane | {"waveform": PULSE | {"wavelengths": [0.45, 1]}}],
        "monitors": [
            {
                "kind": "dft",
                "name": "all",
                "components": components,
                "wavelengths": 0.6328,
                "every": 12,
            }
        ],
        "decay": 0.003,
    }
    whole = simulate(scene | {"shapes": [{"kind": "sphere", "radius": 0.525, "index": 1.55}]})[
        "all"
    ]
    scattered = (whole.values - simulate(scene)["all"].values)[0]
    # Through the faces of the cube from cell 3 to cell 39, whose edges count by half.
    middles, corners = np.pad(np.ones(36), 3), np.pad([0.5, *[1] * 35, 0.5], (3, 2))
    power = 0
    for normal, u, v in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        turned = np.moveaxis(scattered, (1 + normal, 1 + u, 1 + v), (0, 2, 3))
        for face, outwards in ((3, -1), (39, 1)):
            e, h = turned[face, :3], (turned[face, 3:] + turned[face - 1, 3:]).conj() / 2
            flow = middles @ (e[u] * h[v]) @ corners - corners @ (e[v] * h[u]) @ middles
            power += outwards * flow.real / 30**2
    assert power / (np.pi * 0.525**2) == pytest.approx(3.10543, rel=0.03)


def test_a_wider_bend_lets_more_light_round(device, capsys, monkeypatch, tmp_path):
    original = fdtd.simulate

    def coarsely(scene):
        return original(scene | {"resolution": 14}, device=device.type)

    monkeypatch.setattr(fdtd, "simulate", coarsely)
    monkeypatch.setattr("sys.argv", ["bend.py", str(tmp_path / "out")])
    runpy.run_path(EXAMPLES / "bend.py")
    tight, wide = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert tight < 0.7 < 0.9 < wide < 1
    assert (tmp_path / "out" / "field.png").exists()


def medium_of(*shapes, size=(2, 2, 2), **changes):
    scene = speck(size=size, shapes=shapes, monitors=[{"kind": "epsilon", "name": "medium"}])
    return fdtd.simulate(scene | {"time": 0.01} | changes, device="cpu")["medium"]


@pytest.mark.parametrize(
    ("shape", "volume"),
    [
        ({"kind": "box", "size": [0.93, 0.41, 1.17]}, 0.93 * 0.41 * 1.17),
        ({"kind": "sphere", "radius": 0.63}, 4 / 3 * np.pi * 0.63**3),
        ({"kind": "cylinder", "radius": 0.42, "height": 1.13, "axis": "y"}, np.pi * 0.42**2 * 1.13),
        (
            {
                "kind": "polygon",
                "vertices": [[-0.7, 0], [0.8, -0.5], [0, 0], [0.8, 0.5]],
                "height": 1,
            },
            0.35,
        ),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_averaging_keeps_a_shapes_volume(shape, volume):
    # With so little contrast, the two kinds of mean agree.
    excess = medium_of(shape | {"epsilon": 1.01}).values.astype(np.float64) - 1
    np.testing.assert_allclose(excess.sum(axis=(1, 2, 3)) / 10, volume, rtol=0.01)


def test_a_face_takes_the_harmonic_mean_across_it_and_the_plain_mean_along_it():
    medium = medium_of({"kind": "box", "center": [1.03, 0, 0], "size": [2, 9, 9], "epsilon": 9})
    assert medium.x[10] == pytest.approx(0)
    ex, ey, ez = medium.values[:, 10, 5, 5]
    assert ex == pytest.approx(1 / (0.7 / 9 + 0.3), rel=1e-3)
    assert ey == ez == pytest.approx(0.2 * 9 + 0.8, rel=1e-3)


def test_each_of_many_shapes_is_seen_and_the_later_covers_the_earlier():
    centers = np.stack(np.meshgrid(*[np.arange(-4.5, 5)] * 2), axis=-1).reshape(-1, 2)
    holes = [{"kind": "cylinder", "center": at, "radius": 0.37, "index": 1} for at in centers]
    medium = medium_of({"kind": "box", "epsilon": 2}, *holes, size=[10, 10], boundaries="periodic")
    ez = medium.values[2].reshape(10, 10, 10, 10)
    np.testing.assert_allclose(ez.mean(axis=(1, 3)), 2 - np.pi * 0.37**2, rtol=2e-3)


def test_a_periodic_domains_first_cell_sees_both_its_ends():
    end = {"kind": "box", "center": [4.5, 0], "size": [1, 9], "epsilon": 3}
    medium = medium_of(end, size=[10, 1], boundaries="periodic")
    np.testing.assert_allclose(medium.values[2, [-1, 0, 1], 3, 0], [3, 2, 1], rtol=1e-3)


def placed(kind, x, y):
    if kind == "polygon":
        return {"vertices": np.add([[-0.4, -0.3], [0.5, -0.1], [0, 0.4]], [x, y])}
    sizes = {"array": {"size": [0.8, 0.6], "epsilon": [[2.0, 3.0], [4.0, 5.0]]}}
    return {"center": [x, y]} | sizes.get(kind, {"radius": 0.43})


@pytest.mark.parametrize("kind", ["cylinder", "sphere", "polygon", "array"])
def test_a_shape_that_crosses_a_periodic_end_comes_in_at_the_other(kind):
    def epsilon(*centers):
        shapes = [{"kind": kind, "epsilon": 3} | placed(kind, *center) for center in centers]
        return medium_of(*shapes, size=[2, 2], boundaries="periodic").values

    expected = np.roll(epsilon((0, 0)), (9, -8), axis=(1, 2))
    np.testing.assert_allclose(epsilon((0.9, -0.8)), expected, rtol=1e-3)
    np.testing.assert_allclose(epsilon((0.9, -0.8), (-1.1, -0.8)), expected, rtol=1e-3)


def test_any_librarys_array_may_give_epsilon(convert):
    values = np.random.default_rng(0).uniform(1, 9, (4, 2, 5)).astype(np.float32)
    medium = medium_of({"kind": "array", "epsilon": convert(values)})
    np.testing.assert_allclose(medium.values[0, 2::5, 5::10, 2::4], values, rtol=1e-6)


def test_waveforms_reach_a_probe_as_they_were_given(simulate):
    def seen(waveform):
        source = {"kind": "plane", "normal": "z", "component": "ex", "waveform": waveform}
        probe = {"kind": "probe", "name": "far", "center": [0, 0, 0.5], "components": ["ex"]}
        scene = {"size": [0, 0, 2], "resolution": 100, "time": 12, "decay": 0, "monitors": [probe]}
        reading = simulate(scene | {"sources": [source | {"amplitude": 3}]})["far"]
        return np.maximum(reading.times - 0.5, 0), reading.values.ravel() / 3

    times, values = seen({"kind": "ramp", "wavelength": 1.5, "periods": 4})
    risen = np.sin(np.pi / 2 * np.minimum(times / 6, 1)) ** 2
    np.testing.assert_allclose(values, risen * np.sin(2 * np.pi * times / 1.5), atol=0.03)
    times, values = seen({"kind": "samples", "values": np.array([0, 1, -2, 0]), "interval": 2})
    np.testing.assert_allclose(values, np.interp(times, [0, 2, 4, 6], [0, 1, -2, 0]), atol=0.03)


def test_a_run_ends_when_the_fields_have_decayed(simulate):
    reports = []
    summary = simulate(example("slab", reference=None), progress=reports.append).summary
    assert summary["decayed"]
    assert summary["time"] < 30
    assert reports[-1] == (summary["steps"], summary["gcells_per_second"], summary["level"])


def test_spectra_that_the_time_cuts_short_are_an_error_unless_they_are_asked_for(simulate):
    with pytest.raises(vicinal.VicinalError, match=r'time ran out.*"decay" to 0'):
        simulate(example("slab", time=8))
    assert not simulate(example("slab", time=8, decay=0)).summary["decayed"]
    assert simulate(example("slab", time=8, monitors=[])).summary["warnings"] == []
    with pytest.warns(UserWarning, match="spectra may ripple"):
        assert slab_error(simulate, time=16) < 0.01


def test_a_cavity_that_never_decays_has_no_spectrum_by_default(simulate):
    with pytest.raises(vicinal.VicinalError, match="time ran out"):
        simulate(example("slab", resolution=10, boundaries="conductor"))


def steady_slab(watched=1.3, **changes):
    scene = example("slab", **changes)
    scene["sources"][0]["waveform"] = {"kind": "ramp", "wavelength": 1.3}
    scene["monitors"][0]["wavelengths"] = watched
    return scene


@pytest.mark.parametrize("time", [25, 31.7])
def test_a_steady_sources_spectrum_leaves_out_the_wait_for_its_light(simulate, time):
    flux = simulate(steady_slab(time=time))["transmission"]
    np.testing.assert_allclose(flux.reference, 0.5, rtol=5e-3)
    np.testing.assert_allclose(flux.ratio, slab_transmission(1.3), rtol=5e-3)


def test_a_steady_source_has_a_spectrum_only_at_its_wavelength_and_once_it_has_risen():
    with pytest.raises(vicinal.InputError, match=r"almost no light at the wavelength 1\.35,"):
        fdtd.simulate(steady_slab(1.35, time=25))
    with pytest.raises(vicinal.InputError, match="steady for two periods"):
        fdtd.simulate(steady_slab(time=8))


def test_a_wavelength_that_the_source_lacks_is_refused():
    source = example("slab")["sources"][0] | {"waveform": PULSE | {"wavelengths": [1.5, 1.6]}}
    with pytest.raises(vicinal.InputError, match="almost no light at the wavelength 1,"):
        fdtd.simulate(example("slab", sources=[source]))


def test_a_dict_a_file_and_three_ranks_give_the_same(simulate, tmp_path):
    (tmp_path / "scene.json").write_text(json.dumps(speck()))
    result = simulate(speck())
    assert list(result) == ["point", "frames", "wave", "power", "medium"]
    assert result["wave"].values.shape == (2, 3, 13, 9, 1)
    assert result["wave"].values.dtype == np.complex64
    np.testing.assert_allclose(result["frames"].times, [4, 5, 6], atol=0.1)
    for other in (simulate(tmp_path / "scene.json"), simulate(speck(), ranks=3)):
        for name, reading in result.items():
            assert reading.values.any()
            np.testing.assert_array_equal(other[name].values, reading.values)
    result.save(tmp_path / "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/frames.npy"), result["frames"].values)
    with pytest.raises(vicinal.InputError, match="overwrite"):
        result.save(tmp_path / "out")


def test_ctrl_c_ends_a_long_run(simulate):
    with pytest.raises(KeyboardInterrupt):
        simulate(speck(time=1e6, monitors=[]), progress=lambda _: _thread.interrupt_main())


@pytest.mark.parametrize(
    ("changes", "options", "error", "cause"),
    [
        ({"shape": []}, {}, vicinal.InputError, "did you mean 'shapes'"),
        ({"resolution": np.nan}, {}, vicinal.InputError, "resolution is not a number"),
        ({"decay": np.True_}, {}, vicinal.InputError, "decay is true, but must be a number"),
        ({"size": {1, 2}}, {}, TypeError, "size must be an array of numbers"),
        (
            {"shapes": [{"kind": "array", "epsilon": [[1, 0]]}]},
            {},
            vicinal.InputError,
            r"shapes\[0\].epsilon holds 0",
        ),
        ({"size": [2000] * 3}, {}, MemoryError, "lower the resolution"),
        ({}, {"precision": "bf16"}, vicinal.InputError, "choose fp32 or fp16"),
        ({}, {"ranks": 0}, vicinal.InputError, "ranks is 0"),
    ],
)
def test_a_fault_is_raised_with_its_cause(changes, options, error, cause):
    with pytest.raises(error, match=cause):
        fdtd.simulate(speck(**changes), **options)


@pytest.mark.skipif(vicinal.gpu_available(), reason="there is a GPU")
def test_a_missing_gpu_is_not_replaced_by_the_cpu():
    with pytest.raises(vicinal.VicinalError, match="cuda was asked for"):
        fdtd.simulate(speck(), device="cuda")
