import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from support.command import Command, skip_unless_built

# Under `pytest -n`, the workers' threads would spin on each other's cores.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=12)
settings.load_profile("seeded")


def with_skip_judged(report):
    """Under VICINAL_REQUIRE_ALL, only what cannot be installed may be missing."""
    if not report.skipped or "VICINAL_REQUIRE_ALL" not in os.environ or hasattr(report, "wasxfail"):
        return report
    reason = report.longrepr[-1]
    # PyPI has torch_sparse only as source, which would take much of CI's time to build.
    excuses = "GPU|cuda|VICINAL_TEST_DATA|torch_sparse" + ("|root" if os.geteuid() != 0 else "")
    if not re.search(excuses, reason):
        report.outcome, report.longrepr = "failed", f"VICINAL_REQUIRE_ALL forbids this. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return with_skip_judged((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return with_skip_judged((yield))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Ceilings that were measured beside other tests must not reach the user's cache."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def ctrl_c():
    """A shell's background job ignores SIGINT, so the runs that tests interrupt would go on."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def cpu():
    return Command("cpu")


@pytest.fixture(scope="session")
def gpu():
    command = Command("cuda")
    trial = command.run("bench", "epoch", "arxiv", "--scale", 1e-4, "--models", "1x1")
    if "cuda was asked for" in trial.stderr and "VICINAL_REQUIRE_GPU" not in os.environ:
        pytest.skip(trial.stderr.strip())
    assert trial.returncode == 0, trial.stderr
    return command


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def vicinal(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def mpi():
    skip_unless_built("mpi")


@pytest.fixture
def dataset(tmp_path):
    """Two rings of ten nodes, a class to each, as text files and dense features."""
    folder = tmp_path / "rings"
    folder.mkdir()
    nodes = range(20)
    tables = {
        "edges": ["source,target", *(f"{i},{i // 10 * 10 + (i + 1) % 10}" for i in nodes)],
        "labels": ["node,label", *(f"{i},{i // 10}" for i in nodes)],
        "split": ["node,split", *(f"{i},{['train', 'valid', 'test'][i % 3]}" for i in nodes)],
    }
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")
    features = np.random.default_rng(0).random((20, 4), dtype=np.float32)
    features[:10, 0] += 3
    features[10:, 1] += 3
    np.save(folder / "features.npy", features)
    return folder


@pytest.fixture(scope="session")
def public_data():
    if "VICINAL_TEST_DATA" not in os.environ:
        pytest.skip("set VICINAL_TEST_DATA to a folder that holds the public data sets")
    return Path(os.environ["VICINAL_TEST_DATA"])
