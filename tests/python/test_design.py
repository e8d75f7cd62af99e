"""Adjoint gradients against finite differences."""

import jax
import numpy as np
import pytest
import torch
from support.photonics import CORE, box, flat_guide, port, strip_guide

import vicinal
from vicinal.fdtd import Design, simulate

SIX = ["ex", "ey", "ez", "hx", "hy", "hz"]
PULSE = {"kind": "pulse", "wavelengths": [1.4, 1.7]}


def pixels(*shape):
    return np.random.default_rng(0).uniform(3, 8, shape)


def dft(name, center, size, wavelengths, components=SIX):
    place = {"center": center, "size": size}
    return {
        "kind": "dft",
        "name": name,
        "components": components,
        "wavelengths": wavelengths,
    } | place


def assert_as_differences(design, epsilon, symmetrize=np.asarray):
    """For a loss that weighs each output at random, along the gradient and along a random way."""
    random = np.random.default_rng(1)
    outputs, pull_back = design.vjp(epsilon)
    weights = {
        name: random.normal(size=(*x.shape, 2)) @ [1, 1j] / np.linalg.norm(x)
        for name, x in outputs.items()
    }
    gradient = pull_back(weights)
    assert gradient.shape == epsilon.shape

    def loss(values):
        return sum(np.sum(weights[name] * x).real for name, x in design(values).items())

    along = gradient / np.abs(gradient).max()
    for way in along, along + symmetrize(random.uniform(-1, 1, epsilon.shape)):
        slope = (loss(epsilon + 0.01 * way) - loss(epsilon - 0.01 * way)) / 0.02
        assert np.sum(gradient * way) == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize("component", ["ez", "ey"])
def test_the_gradient_of_s_parameters(device, component):
    ports = [port("a", -1.2, component=component), port("b", 1.2, component=component)]
    design = Design(flat_guide(ports=ports), (1.23, 1), (0.03, 0.11), device=device.type)
    assert_as_differences(design, pixels(9, 7))


def test_the_gradient_of_fields_and_modes_at_several_bands_on_ranks(device):
    cut = {"size": [0, 2], "direction": "+x"}
    scene = flat_guide(
        ports=None,
        wavelengths=None,
        background={"material": "silica"},
        sources=[
            {"kind": "mode", "center": [-1.2, 0], "waveform": PULSE, **cut},
            {"kind": "dipole", "center": [-1, 0.4], "component": "ex", "waveform": PULSE},
        ],
        monitors=[
            dft("spot", [0.9, 0.6], [0.2, 0.3], [1.45, 1.6]),
            dft("inside", [0, 0], [0, 0], 1.6, ["hz", "ez"]),
            {"kind": "mode", "name": "out", "center": [1.2, 0], "wavelengths": [1.5, 1.6], **cut},
        ],
    )
    assert_as_differences(Design(scene, (1, 1), device=device.type, ranks=2), pixels(5, 6))


def test_the_gradient_in_three_dimensions_under_a_mirror(device):
    scene = strip_guide(size=[1.4, 1.6, 1.2], resolution=20, mirrors={"z": "pmc"}, wavelengths=1.55)
    scene["ports"] = [port("a", -0.55), port("b", 0.55, excite=False)]
    assert_as_differences(Design(scene, (0.5, 0.7, 0.22), device=device.type), pixels(4, 5))


def test_the_gradient_across_a_bloch_boundary(device):
    plane = {"kind": "plane", "normal": "x", "center": [-0.6, 0], "waveform": PULSE}
    scene = {
        "size": [1.6, 0.4],
        "resolution": 25,
        "boundaries": {"y": {"kind": "bloch", "k": 0.8}},
        "background": {"epsilon": 1, "conductivity": 300},
        "sources": [plane | {"component": component} for component in ("ey", "ez")],
        "monitors": [dft("beyond", [0.3, 0], [0, 0.4], [1.5, 1.6])],
    }
    assert_as_differences(Design(scene, (0.2, 0.4), device=device.type), pixels(2, 4) / 3 + 1)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_design_keeps_nothing_of_its_last_epsilon(device, ranks):
    scene = flat_guide(mirrors={"y": "pmc"}, background={"epsilon": 2, "conductivity": 300})
    scene |= {"ports": None, "wavelengths": None, "shapes": [box([0, 0], [3, 0.5])]}
    scene["sources"] = [{"kind": "dipole", "component": "ez", "center": [-1, 0], "waveform": PULSE}]
    scene["monitors"] = [dft("spot", [1, 0.3], [0.2, 0.2], 1.55)]
    used, new = (Design(scene, (1.03, 0.71), device=device.type, ranks=ranks) for _ in range(2))
    before = used(pixels(6, 1))["spot"]
    after = used(epsilon := pixels(7, 1) + 2)["spot"]
    assert not np.allclose(before, after, rtol=0.1)
    np.testing.assert_array_equal(after, new(epsilon)["spot"])


def test_a_design_that_is_the_guide_changes_nothing():
    scene = flat_guide(shapes=[box([x, 0], [2, 0.5]) for x in (-1.51, 1.51)])
    design = Design(scene, (1.02, 0.5))
    epsilon = np.full((3, 2), CORE**2)
    expected = simulate(flat_guide()).s.matrix
    np.testing.assert_allclose(design(epsilon)["s"], expected, atol=2e-3)
    np.testing.assert_array_equal(design.simulate(epsilon).s.matrix, design(epsilon)["s"])


def test_jax_and_torch_take_it_in_two_runs(device):
    steps = []
    scene = flat_guide(ports=[port("a", -1.2), port("b", 1.2, excite=False)])
    design = Design(scene, (1, 1), device=device.type, progress=lambda now: steps.append(now.steps))
    epsilon = np.float32(pixels(4, 4))

    def loss(values):
        s = design(values)["s"]
        return (abs(s[:, 1, 0]) ** 2).sum() + s[2, 0, 0].imag

    by_jax = jax.grad(loss)(jax.numpy.asarray(epsilon))
    assert 1 + np.count_nonzero(np.diff(steps) <= 0) <= 2
    way = by_jax / np.abs(by_jax).max()
    slope = (loss(np.asarray(epsilon + 0.01 * way)) - loss(np.asarray(epsilon - 0.01 * way))) / 0.02
    assert float(np.sum(by_jax * way)) == pytest.approx(slope, rel=0.01)

    np.testing.assert_allclose(jax.jit(jax.grad(loss))(epsilon), by_jax, atol=1e-6)
    learned = torch.tensor(epsilon, dtype=torch.float64, device=device, requires_grad=True)
    loss(learned).backward()
    np.testing.assert_allclose(learned.grad.cpu(), by_jax, atol=1e-6)


@pytest.mark.parametrize(
    ("size", "epsilon", "cause"),
    [
        ((2.4, 1), pixels(2, 2), "the port 'west' lies in the design region"),
        ((1, 2.4), pixels(2, 2), "design region must have a size along y, and lie within 1.15"),
        ((1, 1), pixels(4), r"shape \[4\]"),
        ((1, 1), pixels(2, 2, 2), "varies along z"),
        ((1, 1), -pixels(2, 2), "positive"),
    ],
)
def test_a_fault_is_named(size, epsilon, cause):
    with pytest.raises(vicinal.InputError, match=cause):
        Design(flat_guide(), size)(epsilon)
