import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import torch

import vicinal
from vicinal.fdtd import fdtdz, replace_fdtdz, residual

STATIC = ("dt", "source_position", "pml_widths", "output_steps", "use_reduced_precision", "offset")


def arguments(axis=1, size=(13, 11, 21), position=4, **changes):
    """In fdtdz's order. Nothing is even, so that no mistake can hide in a symmetry."""
    random = np.random.default_rng(axis)

    def draw(low, high, *shape):
        return random.uniform(low, high, shape).astype(np.float32)

    xx, yy, zz = size
    in_pml = ((np.arange(zz) < 3) | (np.arange(zz) >= zz - 5))[:, None]
    return {
        "epsilon": draw(1, 6, 3, xx - 3, yy - 4, zz - 5),
        "dt": 0.45,
        "source_field": draw(-1, 1, *[(2, 1, yy, zz), (2, xx, 1, zz), (2, 2, xx, yy, 1)][axis]),
        "source_waveform": draw(-1, 1, 38, 2),
        "source_position": position,
        "absorption_mask": draw(0, 0.2, 3, xx, yy),
        "pml_kappa": draw(0.9, 1.5, zz, 2),
        "pml_sigma": draw(0, 1, zz, 2) * in_pml,
        "pml_alpha": draw(0, 0.1, zz, 2) * in_pml,
        "pml_widths": (3, 5),
        "output_steps": (9, 40, 7),
        "use_reduced_precision": False,
        "launch_params": None,
        "offset": (1, 3, 2),
    } | changes


def by_the_equations(given):
    """In float64, with nothing of the engine. A frame of cells in x and y keeps E at 0."""
    dt, steps = given["dt"], range(*given["output_steps"])
    kappa, sigma, alpha = (np.float64(given[f"pml_{name}"]) for name in ("kappa", "sigma", "alpha"))
    mask = np.float64(given["absorption_mask"])[..., None]
    size, inner = (*mask.shape[1:3], len(kappa)), given["epsilon"].shape[1:]
    margins = [(at, n - at - m) for at, n, m in zip(given["offset"], size, inner, strict=True)]
    epsilon = np.pad(given["epsilon"], [(0, 0), *margins], mode="edge")
    b = np.exp(-(sigma / kappa + alpha) * dt)
    with np.errstate(invalid="ignore"):
        a = np.nan_to_num((b - 1) * sigma / (sigma * kappa + alpha * kappa**2))

    e, h = np.zeros((2, 3, size[0] + 2, size[1] + 2, size[2]))
    inside = e[:, 1:-1, 1:-1]
    psi = np.zeros((2, 2, *e.shape[1:]))

    def curl(field, column):
        def along(axis, c):
            if column == 0:
                return field[c] - np.roll(field[c], 1, axis)
            return np.roll(field[c], -1, axis) - field[c]

        dz = np.array([along(2, 0), along(2, 1)])
        psi[column] = b[:, column] * psi[column] + a[:, column] * dz
        dz = dz / kappa[:, column] + psi[column]
        return np.array([along(1, 2) - dz[1], dz[0] - along(0, 2), along(0, 1) - along(1, 0)])

    source, at, frames = given["source_field"], given["source_position"], []
    for step in range(steps[-1] + 1):
        inside *= (1 / dt - mask / 2) / (1 / dt + mask / 2)
        inside += curl(h, 0)[:, 1:-1, 1:-1] / (epsilon * (1 / dt + mask / 2))
        for i, value in enumerate(given["source_waveform"][step]):
            if source.ndim == 5:
                inside[:2, :, :, at] += value * source[i, ..., 0]
            elif at >= i and source.shape[1] == 1:
                inside[1:, at - i] += value * source[:, 0]
            elif at >= i:
                inside[::2, :, at - i] += value * source[:, :, 0]
        h -= dt * curl(e, 1)
        if step in steps:
            box = (slice(at, at + n) for at, n in zip(given["offset"], inner, strict=True))
            frames.append(inside[(slice(None), *box)].copy())
    return np.array(frames)


def assert_follows_the_equations(actual, given, share=3e-6):
    expected = by_the_equations(given)
    assert actual.dtype == np.float32
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    ("size", "position"), [((13, 11, 21), 4), ((9, 30, 56), 0), ((7, 7, 132), 6)]
)
def test_it_follows_fdtdzs_equations_at_any_height(device, axis, size, position):
    given = arguments(axis, size, position)
    assert_follows_the_equations(fdtdz(*given.values(), device=device.type), given)


def test_reduced_precision_stays_within_fp16s_rounding(cuda):
    given = arguments(size=(30, 41, 112), use_reduced_precision=True)
    actual = fdtdz(**given, device="cuda")
    assert_follows_the_equations(actual, given, 1e-2)
    assert not np.array_equal(actual, fdtdz(**given | {"use_reduced_precision": False}))


def test_an_endless_kappa_cuts_the_domain_along_z(device):
    given = arguments()
    given["pml_kappa"][-1] = np.inf
    assert_follows_the_equations(fdtdz(**given, device=device.type), given)


def test_three_ranks_give_the_bits_of_one(device):
    given = arguments(size=(40, 9, 12), device=device.type)
    np.testing.assert_array_equal(fdtdz(**given, ranks=3), fdtdz(**given))


def test_the_result_is_of_the_arguments_library(convert):
    given = arguments(launch_params=((2, 4), (8, 5), 2, (7, 5)))
    theirs = {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in given.items()}
    result = fdtdz(**theirs)
    assert type(result) is type(theirs["epsilon"])
    assert result.device == theirs["epsilon"].device
    assert_follows_the_equations(np.float32(result.tolist()), given)


@pytest.mark.parametrize("odd", [np.nan, -2])
def test_the_cell_of_a_faulty_epsilon_is_named_on_any_device(convert, odd):
    given = arguments()
    given["epsilon"][2, 6, 1, 9] = odd
    with pytest.raises(vicinal.InputError, match=rf"ez of the cell \(7, 4, 11\) has epsilon {odd}"):
        fdtdz(**given | {"epsilon": convert(given["epsilon"])})


@pytest.mark.parametrize("size", [(40, 60, 7), (5, 70, 60), (70, 5, 60), (60, 50, 40)])
@pytest.mark.parametrize("ranks", [1, 3])
def test_epsilon_reaches_its_cells_however_the_domain_is_cut(device, size, ranks):
    given = arguments(size=size, position=2, pml_widths=(0, 0), offset=(2, 3, 1))
    placed = given | {"epsilon": torch.from_numpy(given["epsilon"]).to(device)}
    result = fdtdz(**placed, device=device.type, ranks=ranks)
    assert_follows_the_equations(result.cpu().numpy(), given)


def test_any_array_of_dlpack_will_do():
    class Bare:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    given = arguments()
    assert_follows_the_equations(fdtdz(**given | {"epsilon": Bare(given["epsilon"])}), given)


@pytest.mark.parametrize("keys", [{}, {"ranks": 2}, {"device": "cpu"}])
def test_inside_jit_it_is_a_call_of_xlas_own(device, keys):
    given, platform = arguments(), jax.devices(device.type)[0]
    placed = given | {"epsilon": jax.device_put(given["epsilon"], platform)} | keys
    compiled = jax.jit(fdtdz, static_argnames=(*STATIC, *keys))
    assert "custom_call @vicinal_fdtdz" in compiled.lower(**placed).as_text()
    assert compiled(**placed).device == platform
    assert_follows_the_equations(compiled(**placed), given)
    with pytest.raises(Exception, match="times the Courant limit"):
        compiled(**placed | {"dt": 0.9}).block_until_ready()


def test_it_works_inside_vmap():
    given = arguments()

    def doubled(scale):
        return 2 * fdtdz(**given | {"source_field": scale * given["source_field"]})

    halved, negated = jax.jit(jax.vmap(doubled))(np.float32([0.5, -0.5]))
    assert_follows_the_equations(halved, given)
    assert_follows_the_equations(-negated, given)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dt": 0.9}, "times the Courant limit"),
        ({"epsilon": np.zeros((3, 1, 1, 1))}, r"of the cell \(1, 3, 2\) has epsilon 0"),
        ({"absorption_mask": np.full((3, 13, 11), -1)}, "has absorption -1"),
        ({"epsilon": np.ones((13, 11, 21))}, r"epsilon has the shape \[13, 11, 21\]"),
        ({"offset": (4, 0, 0)}, "does not fit in the domain of 13 x 11 x 21"),
        ({"source_position": 11}, "source_position 11 is outside the domain"),
        ({"source_field": np.ones((2, 13, 1, 20))}, r"must have .* \[2, 13, 1, 21\]"),
        ({"source_waveform": np.ones((37, 2))}, r"must have \[38, 2\]"),
        ({"source_waveform": np.full((38, 2), np.nan)}, "a waveform is nan at step 0"),
        ({"pml_sigma": np.ones((20, 2))}, "that of pml_kappa"),
        ({"pml_kappa": np.zeros((21, 2))}, "spacing"),
        ({"pml_widths": (20, 4)}, "do not fit in 21 cells"),
        ({"output_steps": (9, 9, 1)}, "name no steps"),
        ({"output_steps": (9, 40)}, "output_steps must be 3 integers"),
    ],
)
def test_a_faulty_argument_is_named(changes, cause):
    with pytest.raises(vicinal.InputError, match=cause):
        fdtdz(**arguments(**changes))


def test_fields_that_overflow_stop_the_run(device):
    given = arguments(source_waveform=np.full((38, 2), 3e38))
    with pytest.raises(vicinal.VicinalError, match="overflowed float32"):
        fdtdz(**given, device=device.type)


def test_a_gradient_is_refused_and_not_taken_for_zero():
    epsilon = torch.tensor(arguments()["epsilon"], requires_grad=True)
    fields = fdtdz(**arguments(epsilon=epsilon))
    np.testing.assert_array_equal(fields.detach(), fdtdz(**arguments()))
    with pytest.raises(vicinal.InputError, match="no gradient"):
        (fields.sum() + epsilon.sum()).backward()


@pytest.mark.parametrize("axis", range(3))
def test_the_residual_of_a_steady_field_is_small_and_that_of_another_medium_is_not(axis):
    omega, steps = 0.3, 6283
    given = arguments(axis, dt=0.2, offset=(0, 0, 0), output_steps=(steps - 60, steps, 13))
    epsilon = np.ones((3, 13, 11, 21), np.float32)
    epsilon[:, 6:, 6:, 6:] = 4
    phases = omega * 0.2 * np.arange(steps)
    given |= {"epsilon": epsilon, "source_waveform": np.stack([np.sin(phases), np.cos(phases)], 1)}
    given |= {
        "absorption_mask": given["absorption_mask"] + 0.05,
        "pml_alpha": given["pml_alpha"] + 0.1,
    }
    given["pml_sigma"] /= 20
    fields = fdtdz(**given)

    def size_of(epsilon):
        rest = list(given.values())[1:11]
        return np.linalg.norm(residual(omega, fields, epsilon, *rest)[:, 1:-1, 1:-1])

    assert size_of(epsilon) < 0.05 * size_of(2 * epsilon)


def test_replacing_fdtdz_after_it_was_imported_is_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "fdtdz_jax", np)
    with pytest.raises(vicinal.VicinalError, match="before importing pjz"):
        replace_fdtdz()


def test_pjz_finds_a_guides_field_its_transmission_and_their_gradient():
    folder = Path(__file__).parents[2] / ".venv" / "pjz"
    if not folder.exists():
        pytest.skip("this needs pjz; run `scripts/setup.sh photonics`")
    paths = os.pathsep.join([str(folder), os.getenv("PYTHONPATH", "")])
    settings = os.environ | {"PYTHONPATH": paths, "JAX_PLATFORMS": "cpu"}
    program = [sys.executable, Path(__file__).with_name("pjz_program.py")]
    found = json.loads(subprocess.check_output(program, env=settings))
    assert found["phase a cell"] == pytest.approx(found["beta"], rel=0.01)
    assert found["passed"] == pytest.approx(1, abs=0.02)
    # pjz's own gradient lacks a constant factor, so two changes of ε are held against each other.
    assert found["gradient over slope"] == pytest.approx(1, abs=0.05)
    assert abs(found["angle between them"]) < 0.05
