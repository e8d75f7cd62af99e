"""Runs the programs that were built, as a user would."""

import json
import os
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from safetensors import safe_open

BIN = Path(os.environ.get("VICINAL_BIN", Path(__file__).parents[2] / "build" / "bin")).resolve()

# Ranks of the tests stay on one machine, and may have to share one GPU.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
ONE_MACHINE = {
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "NVSHMEM_REMOTE_TRANSPORT": "none",
    "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
AS_MACHINES_TO_NCCL = ["sh", "-c", 'NCCL_HOSTID=$OMPI_COMM_WORLD_RANK exec "$@"', "sh"]


def skip_unless_built(module):
    if not (BIN.parent / "lib" / "vicinal" / f"{module}.so").exists() or not shutil.which("mpirun"):
        pytest.skip(f"this needs mpirun and a build with {module}; run `make cluster`")


@dataclass(frozen=True)
class Command:
    device: str
    ranks: int = 1
    transport: str = "threads"
    launcher: tuple = ()
    wrapper: tuple = ()

    def under(self, *wrapper):
        return replace(self, wrapper=wrapper)

    def on(self, ranks, transport="threads"):
        if transport == "threads":
            return replace(self, ranks=ranks)
        skip_unless_built("mpi")
        for module in ("nccl", "nvshmem"):
            if transport.startswith(module) or (transport == "auto" and self.device == "cuda"):
                skip_unless_built(module)
        launcher = ["env", *(f"{name}={value}" for name, value in ONE_MACHINE.items())]
        launcher += [*MPIRUN, "-np", ranks]
        launcher += AS_MACHINES_TO_NCCL if transport in ("nccl", "auto") else []
        return replace(self, ranks=ranks, transport=transport, launcher=tuple(launcher))

    def words(self, *arguments):
        words = [
            *self.wrapper,
            *self.launcher,
            BIN / "vicinal",
            *arguments,
            "--device",
            self.device,
        ]
        if self.launcher:
            words += ["--transport", self.transport]
        elif self.ranks > 1:
            words += ["--ranks", self.ranks]
        return list(map(str, words))

    def run(self, *arguments):
        return subprocess.run(self.words(*arguments), capture_output=True, text=True, timeout=300)

    def __call__(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def refuses(self, *arguments, status=2):
        """The one sentence with which it fails."""
        done = self.run(*arguments)
        assert done.returncode == status, done.stderr
        assert done.stdout == ""
        [sentence] = [line for line in done.stderr.splitlines() if line.startswith("vicinal: ")]
        return sentence

    def probe(self, folder, *tasks):
        """For each task of gnn/probe.cpp its tensors by name, and the transport that was used."""
        words = [*self.launcher, BIN / "vicinal_probe", self.device, self.transport, self.ranks]
        subprocess.run(list(map(str, [*words, folder, *tasks])), check=True, timeout=300)
        results = defaultdict(dict)
        with safe_open(folder / "results.safetensors", "pt") as file:
            for key in file.keys():  # noqa: SIM118 (it is no dictionary)
                task, name = key.split("/")
                results[task][name] = file.get_tensor(key)
            return {**results, **file.metadata()}
