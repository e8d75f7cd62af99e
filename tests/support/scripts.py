"""Runs Python programs as a user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*words, **options):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, **{"timeout": 300, **options}
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout


def python(*arguments, ranks=None, device="cpu"):
    paths = os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.getenv("PYTHONPATH")])])
    settings = {"PYTHONPATH": paths, "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    settings |= {"CUDA_VISIBLE_DEVICES": ""} if str(device) == "cpu" else {}
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    launcher = [*torchrun, "--nproc-per-node", ranks] if ranks else []
    return run(sys.executable, *launcher, *arguments, env=os.environ | settings)


def figures(output):
    """The numbers in an example's last line."""
    return [float(number) for number in re.findall(r"\d+\.?\d*", output.splitlines()[-1])]
