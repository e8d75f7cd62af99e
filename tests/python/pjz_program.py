"""Runs pjz on Vicinal, and prints what it found as JSON. It needs the JAX that is beside pjz."""

import json

import jax
import jax.numpy as jnp
import numpy as np

import vicinal

vicinal.fdtd.replace_fdtdz()
import pjz  # noqa: E402

OMEGA = jnp.array([2 * np.pi / 37])
guide = np.full((3, 40, 30, 20), 2.0, np.float32)
guide[:, :, 9:21, 7:13] = 12
settings = pjz.SimParams(
    (float(OMEGA[0]),) * 2,
    tt=2500,
    absorption_padding=30,
    absorption_coeff=4e-4,
    pml_widths=(12, 12),
    use_reduced_precision=False,
)
beta, mode, *_ = pjz.mode(jnp.asarray(guide[:, :1]), OMEGA, 1)
beta, mode = beta[..., 0], mode[..., 0]


def passed(epsilon):
    s = pjz.scatter(epsilon, OMEGA, (mode, mode), (beta, beta), (4, 35), (True, False), settings)
    return s[0][1][0]


field = np.array(pjz.field(guide, mode[0], OMEGA, 4, settings))[0, 1, 15:30, 15, 10]
bumps = np.zeros((2, *guide.shape), np.float32)
bumps[0, :, 16:24, 10:20, 8:12] = bumps[1, :, 14:26, 6:9, 7:13] = 1
s, pull_back = jax.vjp(passed, guide)
gradient = sum(pull_back(jnp.complex64(g))[0] * g.conjugate() for g in (1 + 0j, 1j))
slopes = [(passed(guide + 0.1 * bump) - s) / 0.1 for bump in bumps]
ratios = [np.sum(gradient * bump) / slope for bump, slope in zip(bumps, slopes, strict=True)]
found = {
    "beta": beta[0],
    "phase a cell": abs(np.angle(field[1:] / field[:-1]).mean()),
    "passed": abs(s),
    "gradient over slope": abs(ratios[0] / ratios[1]),
    "angle between them": np.angle(ratios[0] / ratios[1]),
}
print(json.dumps({key: float(value) for key, value in found.items()}))
