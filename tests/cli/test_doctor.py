"""The trials at a job's start, and the report of them."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support.command import BIN


def faulty(command, fault):
    preload = f"LD_PRELOAD={BIN.parent / 'lib' / 'faulty_mpi.so'}"
    return replace(command, launcher=(*command.launcher, "env", preload, f"FAULT={fault}"))


@pytest.mark.parametrize("transport", ["threads", "mpi"])
def test_a_sound_machine_is_ok(vicinal, transport):
    report = vicinal.on(3, transport)("doctor")
    assert report["ok"] is True
    assert (report["transport"], report["passed_over"]) == (transport, [])
    assert report["loss_difference"] < 1e-4
    assert len({(link["from"], link["to"]) for link in report["links"]}) == 6
    assert all(link["gb_per_s"] > 0 for link in report["links"])


def test_it_tries_two_ranks_unasked(cpu):
    assert re.search(r"2 ranks by threads.*GB/s.*\nok +yes", cpu.run("doctor").stdout, re.DOTALL)


def test_messages_that_are_spoilt_end_a_job_before_it_trains(cpu, dataset):
    three = cpu.on(3, "mpi")
    said = faulty(three, "corrupts").refuses("train", dataset, status=1)
    assert "failed its trial: what rank 0 received from rank 1 was wrong" in said
    lost = faulty(three, "drops").run("train", dataset, "--timeout", 2)
    assert lost.returncode != 0
    assert re.search("the trial of the transport mpi|rank 1 did not answer", lost.stderr)
    done = faulty(three, "corrupts").run("doctor", "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["ok"] is False


@pytest.mark.parametrize("transport", ["nccl", "nvshmem"])
def test_two_jobs_at_once(gpu, transport):
    with ThreadPoolExecutor() as pool:
        reports = [*pool.map(gpu.on(2, transport), ["doctor"] * 2)]
    assert [(report["ok"], report["transport"]) for report in reports] == [(True, transport)] * 2


def test_auto_goes_on_where_a_library_cannot_start(gpu):
    two = gpu.on(2, "auto")
    broken = replace(two, launcher=(*two.launcher, "env", "NCCL_SOCKET_IFNAME==none"))
    report = broken("doctor")
    assert (report["ok"], report["transport"]) == (True, "mpi")
    assert report["passed_over"][0].startswith("nccl failed its trial")
    assert "leave out --transport" in replace(broken, transport="nccl").refuses(
        "bench", "epoch", "arxiv", "--scale", 0.01, status=1
    )


@pytest.mark.parametrize("transport", ["threads", "nvshmem"])
def test_ranks_that_run_out_of_memory_end_with_one_message(gpu, transport):
    words = "bench", "epoch", "arxiv", "--models", "3x2048", "--gpu-memory", "300MB"
    assert "of GPU memory" in gpu.on(3, transport).refuses(*words, status=1)
