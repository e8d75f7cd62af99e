import json
import os
import pty
import re
import struct
import subprocess
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.reports import report_of, rows_named
from support.scenes import DIPOLE, EXAMPLES, PULSE, example, slab_transmission, speck


@pytest.fixture
def write(tmp_path):
    def write_scene(scene):
        path = tmp_path / "scene.json"
        path.write_text(scene if isinstance(scene, str) else json.dumps(scene))
        return path

    return write_scene


def pixels_of(path):
    data = path.read_bytes()
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    chunks, place = {}, 8
    while place < len(data):
        (length,) = struct.unpack_from(">I", data, place)
        chunk = data[place + 4 : place + 8 + length]
        assert struct.unpack_from(">I", data, place + 8 + length) == (zlib.crc32(chunk),)
        chunks[chunk[:4]] = chunks.get(chunk[:4], b"") + chunk[4:]
        place += length + 12
    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, -1)
    assert not rows[:, 0].any()
    return rows[:, 1:].reshape(height, width, 3).astype(int)


def test_the_slab_example_transmits_as_theory_says(vicinal, tmp_path):
    report = vicinal("fdtd", EXAMPLES / "slab.json", "--out", tmp_path / "out")
    assert report["decayed"]
    assert report["warnings"] == []
    table = pd.read_csv(tmp_path / "out" / "transmission.csv")
    assert len(table) == 101
    np.testing.assert_allclose(table.ratio, slab_transmission(table.wavelength), rtol=0.01)
    assert table.ratio[table.wavelength == 1.55].item() == pytest.approx(0.995609, abs=1e-3)
    # A plane source of amplitude 1 sends E = 1 each way.
    np.testing.assert_allclose(table.reference, 0.5, rtol=2e-3)


def test_the_ring_example_shows_its_resonances_and_its_mode(vicinal, tmp_path):
    vicinal("fdtd", EXAMPLES / "ring.json", "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "spectrum.csv")
    height = np.hypot(table.ez_real, table.ez_imag)
    for expected in (0.118192, 0.147431, 0.175779):
        peak = height[abs(table.frequency - expected) < 0.01].idxmax()
        assert table.frequency[peak] == pytest.approx(expected, rel=0.005)

    structure = pixels_of(tmp_path / "out" / "structure-xy.png")
    assert (structure[..., 0] < 150).mean() == pytest.approx(3 * np.pi / 64, rel=0.05)
    mode = pixels_of(tmp_path / "out" / "mode.png")
    angles = np.linspace(0.01, 2 * np.pi + 0.01, 100)
    round_the_ring = mode[tuple((400 + 150 * f(angles)).astype(int) for f in (np.sin, np.cos))]
    is_red = round_the_ring[:, 0] > round_the_ring[:, 2]
    assert np.count_nonzero(np.diff(is_red)) == 8


def test_a_picture_has_x_to_the_right_and_y_upwards(cpu, write, tmp_path):
    corner = {"kind": "box", "center": [0.5, 0.25], "size": [1, 0.5], "index": 2}
    scene = {"size": [2, 1], "resolution": 20, "shapes": [corner], "sources": [DIPOLE], "time": 1}
    cpu("fdtd", write(scene), "--out", tmp_path / "out")
    is_dark = pixels_of(tmp_path / "out" / "structure-xy.png")[..., 0] < 100
    assert is_dark.shape == (400, 800)
    assert is_dark[:170, 430:].all()
    assert is_dark.mean() == pytest.approx(0.25, abs=0.04)


def test_the_summary_describes_the_files(vicinal, write, tmp_path):
    out = tmp_path / "out"
    report = vicinal("fdtd", write(speck()), "--out", out)
    summary = json.loads((out / "summary.json").read_text())
    assert summary.items() <= report.items()
    assert sorted(summary["files"]) == sorted(path.name for path in out.iterdir())
    assert summary["cells"] == [23, 19, 17]
    assert summary["time"] == pytest.approx(12, abs=summary["time_step"])
    rate = 23 * 19 * 17 * summary["steps"] / summary["seconds"] / 1e9
    assert summary["gcells_per_second"] == pytest.approx(rate)
    shapes = {"frames": (3, 3, 13, 9, 7), "wave": (2, 3, 13, 9, 1, 2), "medium": (3, 13, 9, 7)}
    for name, shape in shapes.items():
        assert np.load(out / f"{name}.npy").shape == shape
        assert summary["monitors"][name]["shape"] == list(shape)
    point = pd.read_csv(out / "point.csv", dtype=np.float32)
    assert list(point) == ["time", "ez", "hy"]
    np.testing.assert_allclose(point[["ez", "hy"]], np.load(out / "point.npy").squeeze(), rtol=1e-6)
    assert {"structure-xy.png", "structure-xz.png", "frames.png"} < set(summary["files"])


@pytest.mark.parametrize("transport", ["threads", "mpi", "nccl", "nvshmem"])
def test_three_ranks_give_the_files_of_one(vicinal, transport, write, tmp_path):
    if transport in ("nccl", "nvshmem") and vicinal.device == "cpu":
        pytest.skip(f"{transport} is for GPUs")
    scene = write(speck(size=[4.1, 0.9, 0.7], boundaries={"x": "periodic"}))
    files = vicinal("fdtd", scene, "--out", tmp_path / "one")["files"]
    assert vicinal.on(3, transport)("fdtd", scene, "--out", tmp_path / "three")["ranks"] == 3
    assert np.load(tmp_path / "one" / "frames.npy").any()
    for name in set(files) - {"summary.json"}:
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "three" / name).read_bytes()


def test_processes_that_read_different_scenes_are_stopped(cpu, tmp_path):
    for rank in range(2):
        (tmp_path / str(rank)).mkdir()
        (tmp_path / str(rank) / "scene.json").write_text(json.dumps(speck(time=12 + rank)))
    pair = cpu.on(2, "mpi")
    own_folder = ("sh", "-c", f'cd "{tmp_path}/$OMPI_COMM_WORLD_RANK" && exec "$@"', "sh")
    done = replace(pair, launcher=pair.launcher + own_folder).run("fdtd", "scene.json")
    assert done.returncode == 2
    assert "the scene" in done.stderr


def test_arrays_are_found_beside_the_scene(cpu, write, tmp_path):
    np.save(tmp_path / "steps.npy", np.array([[2.0], [5.0]]))
    np.save(tmp_path / "kick.npy", np.array([1, -1]))
    source = DIPOLE | {"waveform": {"kind": "samples", "values": "kick.npy"}}
    scene = speck(shapes=[{"kind": "array", "epsilon": "steps.npy"}], sources=[source])
    cpu("fdtd", write(scene), "--out", tmp_path / "out")
    medium = np.load(tmp_path / "out" / "medium.npy")
    assert (medium[:, :6] == 2).all()
    assert (medium[:, 7:] == 5).all()


LOUD = DIPOLE | {"waveform": {"kind": "samples", "values": [1e30]}, "amplitude": 1e30}
FAULTS = {
    "courant": (speck(time_step=0.06), "1.039 times the Courant limit"),
    "epsilon": (
        speck(background={"epsilon": -1}),
        "background.epsilon is -1, but must be positive",
    ),
    "outside": (
        speck(sources=[DIPOLE | {"center": [0, 0.5, 0]}]),
        "sources[0] is at y = 0.5, outside the domain",
    ),
    "key": (speck(resolutoin=1), "unknown key 'resolutoin'; did you mean 'resolution'?"),
    "inner key": (
        speck(sources=[DIPOLE | {"waveform": PULSE | {"wavelength": 1}}]),
        "sources[0].waveform has the unknown key 'wavelength'",
    ),
    "kind": (speck(shapes=[{"kind": "cilinder"}]), "did you mean 'cylinder'?"),
    "no source": (speck(sources=[]), "sources is empty"),
    "no array": (speck(shapes=[{"kind": "array", "epsilon": "lost.npy"}]), "lost.npy"),
    "name": (speck(monitors=[{"kind": "probe", "name": "../up"}]), "cannot name a file"),
    "late": (speck(time=5), "'frames' is due at 6, after the run's end"),
    "twice": ('{"time": 1, "time": 2}', "'time' is given twice"),
    "syntax": ('{\n"size": [1, 1],\n}', "not valid JSON: parse error at line 3"),
    "deep": ("[" * 200_000, "JSON"),
}


@pytest.mark.parametrize(("scene", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_scene_is_refused_with_its_cause(cpu, write, tmp_path, scene, cause):
    sentence = cpu.refuses("fdtd", write(scene), "--out", tmp_path / "out")
    assert "scene.json" in sentence
    assert cause in sentence
    assert [path.name for path in tmp_path.iterdir()] == ["scene.json"]


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        (speck(size=[2000, 2000, 2000]), r"20010 x 20010 x 20010 cells.* need .* is free"),
        (speck(size=[1e9, 1, 1]), "give lengths in micrometres"),
        (speck(sources=[LOUD]), "the fields overflowed float32"),
    ],
    ids=["memory", "nanometres", "overflow"],
)
def test_a_run_that_cannot_end_well_stops_with_its_cause(vicinal, write, tmp_path, scene, cause):
    sentence = vicinal.refuses("fdtd", write(scene), "--out", tmp_path / "out", status=1)
    assert re.search(cause, sentence)
    assert [path.name for path in tmp_path.iterdir()] == ["scene.json"]


def test_only_earlier_results_are_overwritten_and_only_when_asked(cpu, write, tmp_path):
    out = tmp_path / "out"
    cpu("fdtd", write(speck()), "--out", out)
    scene = write(speck(monitors=[]))
    assert "--overwrite" in cpu.refuses("fdtd", scene, "--out", out)
    cpu("fdtd", scene, "--out", out, "--overwrite")
    assert not (out / "frames.npy").exists()
    (out / "notes.txt").write_text("mine")
    assert "notes.txt" in cpu.refuses("fdtd", scene, "--out", out, "--overwrite")
    assert (out / "summary.json").exists()


def test_a_cpu_says_that_it_keeps_fp32(cpu, write):
    done = cpu.run("fdtd", write(speck()), "--precision", "fp16", "--json")
    assert "keeps the fields in fp32" in done.stderr
    assert json.loads(done.stdout)["precision"] == "fp32"
    assert "choose fp32 or fp16" in cpu.refuses("fdtd", write(speck()), "--precision", "bf16")


def test_fp16_gives_the_slabs_spectrum(gpu):
    report = gpu("fdtd", EXAMPLES / "slab.json", "--precision", "fp16")
    assert report["precision"] == "fp16"
    flux = report["monitors"]["transmission"]
    ratio = np.divide(flux["flux"], flux["reference"])
    np.testing.assert_allclose(ratio, slab_transmission(flux["wavelengths"]), atol=0.05)


def test_a_terminal_shows_the_rate_and_an_interrupted_run_leaves_nothing(cpu, write, tmp_path):
    ours, theirs = pty.openpty()
    words = cpu.words("fdtd", write(example("ring", time=1e5)), "--out", tmp_path / "out")
    with subprocess.Popen(words, stderr=theirs) as process:
        os.close(theirs)
        shown = os.read(ours, 1 << 16).decode()
        process.terminate()
    os.close(ours)
    assert re.search(r"step [\d,]+ +[\d.e-]+ Gcell/s", shown)
    assert [path.name for path in tmp_path.iterdir()] == ["scene.json"]


def test_the_profile_counts_every_step(vicinal, write, tmp_path):
    page = tmp_path / "page.html"
    steps = vicinal("fdtd", write(speck()), "--profile", page)["steps"]
    rows = rows_named(report_of(page), "fdtd steps")
    assert sum(row["flops"] for row in rows) == 42 * 23 * 19 * 17 * steps


def test_the_bench_counts_only_the_domains_cells(vicinal):
    works = ("fdtdz", "fdtdz-z", "cube")
    words = ("bench", "fdtd", *works, "--scale", 0.03, "--steps", "6,9", "--precision", "fp32")
    results = vicinal(*words)["results"]
    sizes = [[30, 30, 56], [30, 30, 56], [15, 15, 15]]
    assert [(row["work"], row["cells"], row["steps"]) for row in results] == [
        (work, size, steps) for work, size in zip(works, sizes, strict=True) for steps in (6, 9)
    ]
    for row in results:
        work = np.prod(row["cells"]) * row["steps"]
        assert row["gcells_per_second"] == pytest.approx(work / row["seconds"] / 1e9)


def test_the_bench_refuses_on_a_cpu_what_only_a_gpu_has(cpu):
    for word in ("rounding", "--sweep"):
        assert f"{word} needs a GPU" in cpu.refuses("bench", "fdtd", word)


def test_the_bench_sweeps_tiles_and_measures_rounding(gpu):
    results = gpu("bench", "fdtd", "fdtdz", "--sweep", "--scale", 0.1, "--steps", 8)["results"]
    assert {row["precision"] for row in results} == {"fp16", "fp32"}
    assert len({json.dumps(row["tiles"]) for row in results}) > 2
    [row] = gpu("bench", "fdtd", "rounding", "--scale", 0.5, "--steps", 400)["results"]
    assert 0 < row["fp16_error"] < 0.1
