"""Every transport and strategy gives PyG's outputs and gradients, and one rank's loss curve."""

import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support.command import MPIRUN
from support.networks import random_network
from support.pyg import assert_aggregation, assert_close, assert_model, random_data, save
from torch_geometric.nn.models import GCN

BY_MESSAGES = ["pipelined", "bulk", "columns"]
ONE_SIDED = [*BY_MESSAGES, "direct", "direct:thread", "direct:block"]


def check(command, folder, exchanges, nodes=150):
    """Gives the transport that was used. The graph is directed and weighted."""
    data = random_data(nodes, nodes, 7 * nodes, 21, weighted=True)
    gradient = torch.randn(nodes, 21)
    model = GCN(21, 33, 3, 5)
    save(data, folder)
    np.save(folder / "gradient.npy", gradient.numpy())
    save_file(model.state_dict(), folder / "weights.safetensors")
    alone = replace(command, ranks=1, transport="threads", launcher=()).probe(folder, "curve")

    tasks = [
        f"{what}:{how}"
        for how in exchanges
        for what in ("mean", "max", "weights.safetensors", "curve")
    ]
    tasks += [f"weights.safetensors:{how}{'' if ':' in how else ':warp'}:fp16" for how in exchanges]
    attending = random_network(folder / "gat.safetensors", "gatv2", [21, 12, 5], heads=2)
    tasks += ["gat.safetensors:pipelined"]
    ours = command.probe(folder, *tasks)
    assert_model(ours["gat.safetensors:pipelined"], data, attending)
    for task in tasks:
        if task.endswith("fp16"):
            assert_close(
                ours[task]["scores"], model(data.x, data.edge_index, data.edge_weight), 0.005
            )
    for how in exchanges:
        assert_aggregation(ours[f"mean:{how}"], data, "mean", gradient)
        assert_aggregation(ours[f"max:{how}"], data, "max", gradient)
        assert_model(ours[f"weights.safetensors:{how}"], data, model)
        assert_close(ours[f"curve:{how}"]["losses"], alone["curve"]["losses"])
    return ours["transport"]


@pytest.mark.parametrize(("ranks", "nodes"), [(2, 150), (3, 150), (8, 150), (8, 5)])
@pytest.mark.parametrize("transport", ["threads", "mpi"])
def test_on_the_cpu(cpu, tmp_path, transport, ranks, nodes):
    assert check(cpu.on(ranks, transport), tmp_path, ONE_SIDED[:4], nodes) == transport


@pytest.mark.parametrize(("ranks", "nodes"), [(2, 150), (3, 150), (4, 150), (8, 150), (8, 5)])
@pytest.mark.parametrize("transport", ["threads", "mpi", "nccl", "nvshmem", "nvshmem-get"])
def test_on_the_gpu(gpu, tmp_path, transport, ranks, nodes):
    exchanges = BY_MESSAGES if transport in ("mpi", "nccl") else ONE_SIDED[: 4 if ranks > 4 else 6]
    assert check(gpu.on(ranks, transport), tmp_path, exchanges, nodes).startswith(transport)


def test_auto_takes_nvshmem_only_where_each_rank_has_a_gpu(gpu, tmp_path):
    expected = "nvshmem and nccl" if torch.cuda.device_count() > 1 else "nccl"
    assert check(gpu.on(2, "auto"), tmp_path, BY_MESSAGES) == expected


@pytest.mark.parametrize("transport", ["nvshmem", "nvshmem-get"])
def test_nvshmem_reads_rows_where_a_layer_wrote_them(gpu, tmp_path, transport):
    save(random_data(0, 150, 1000, 21), tmp_path)
    curve = gpu.on(3, transport).probe(tmp_path, "curve:pipelined")["curve:pipelined"]
    assert curve["copied_bytes"] == 0


SUBNET = "10.77.0.0/24"
# What mpirun calls in place of ssh. The host's name is its namespace's.
AGENT = """#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
"""


@pytest.fixture
def two_machines(tmp_path):
    """Two network namespaces of our own, joined by a cable and to nothing else."""
    names = [f"vicinal-{os.getpid()}-{side}" for side in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]]).returncode != 0:
        pytest.skip("making network namespaces needs iproute2 and root")

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True)

    try:
        ip(f"netns add {names[1]}")
        ip(f"-n {names[0]} link add name cable type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add {SUBNET.replace('.0/', f'.{number}/')} dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        agent = tmp_path / "agent"
        agent.write_text(AGENT)
        agent.chmod(0o755)
        launcher = ["ip", "netns", "exec", names[0], *MPIRUN, "--host", f"localhost:2,{names[1]}:1"]
        for name, value in {
            "plm_rsh_agent": agent,
            "pml": "ob1",
            "btl": "self,tcp",
            "btl_tcp_if_include": SUBNET,
            "oob_tcp_if_include": SUBNET,
            "if_base_do_not_resolve": 1,
        }.items():
            launcher += ["--mca", name, value]
        yield (*launcher, "-np", 3)
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.mark.usefixtures("mpi")
def test_across_two_machines_over_tcp(cpu, two_machines, tmp_path):
    command = replace(cpu, ranks=3, transport="mpi", launcher=two_machines)
    assert check(command, tmp_path, BY_MESSAGES) == "mpi"
    assert "use pipelined or bulk" in command.refuses("train", tmp_path, "--exchange", "direct")
