"""What only a GPU has: counters, NVTX, and work on two streams."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from support.command import BIN
from support.reports import assert_under_the_roofs, events_of, report_of, rows_named
from support.scripts import run

PRECISIONS = {"half": ("h", "fp16 FMA"), "single": ("f", "fp32 FMA"), "double": ("d", "fp64 FMA")}

# A CUPTI that times kernels as the real one does, and refuses counters as a driver may.
REFUSING = """
#include <dlfcn.h>
typedef int (*Function)(long, long, long, long);
#define PASS(name) int name(long a, long b, long c, long d) { \\
  return ((Function)dlsym(dlopen(REAL, RTLD_NOW | RTLD_DEEPBIND), #name))(a, b, c, d); }
PASS(cuptiActivityRegisterCallbacks) PASS(cuptiSetThreadIdType) PASS(cuptiGetCallbackName)
PASS(cuptiActivityRegisterTimestampCallback) PASS(cuptiActivityEnable) PASS(cuptiActivityDisable)
PASS(cuptiActivityFlushAll) PASS(cuptiActivityGetNextRecord) PASS(cuptiSubscribe)
PASS(cuptiActivityGetNumDroppedRecords) PASS(cuptiUnsubscribe)
int cuptiProfilerInitialize(void) { return 35; }
"""


@pytest.fixture(scope="module")
def known(gpu, tmp_path_factory):
    """The example's rows: with its own costs, and with counters."""
    folder = tmp_path_factory.mktemp("known")
    run(BIN / "three_precisions", folder / "stated.html")
    run(BIN / "three_precisions", folder / "counted.html", "--counters")
    assert assert_under_the_roofs(folder / "counted.html") >= 4
    reports = (report_of(folder / f"{name}.html") for name in ("stated", "counted"))
    return [{row["name"]: row for row in report["ops"]} for report in reports]


def with_cupti(gpu, folder, source):
    """The command, with a library built from the source in the place of CUPTI."""
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    real = min(toolkit.rglob("libcupti.so.??"))
    (folder / "cupti.c").write_text(source)
    run("cc", "-shared", "-fPIC", f'-DREAL="{real}"', folder / "cupti.c", "-o", folder / real.name)
    return gpu.under("env", f"LD_LIBRARY_PATH={folder}:{os.getenv('LD_LIBRARY_PATH', '')}")


def test_gpu_counters_find_the_known_counts_apart_and_combined(known):
    stated, counted = known
    for name, (_, roof) in PRECISIONS.items():
        assert (stated[name]["counts"], counted[name]["counts"]) == ("costs", "counters")
        assert counted[name]["flops"] == pytest.approx(stated[name]["flops"], rel=0.01)
        assert counted[name]["bytes"] == pytest.approx(stated[name]["bytes"], rel=0.1)
        assert counted["combined"]["amounts"][roof] == pytest.approx(
            stated[name]["flops"], rel=0.01
        )
    in_all = sum(stated[name]["bytes"] for name in PRECISIONS)
    assert counted["combined"]["bytes"] == pytest.approx(in_all, rel=0.1)


def test_gpu_counters_agree_with_nsight_compute_which_sees_the_ranges(known, tmp_path):
    if not shutil.which("ncu"):
        pytest.skip("this needs Nsight Compute")
    for name, (letter, roof) in PRECISIONS.items():
        fmas = f"sm__sass_thread_inst_executed_op_{letter}fma_pred_on.sum"
        options = "--clock-control", "none", "--csv", "--print-units", "base", "--nvtx"
        asked = "--nvtx-include", f"{name}/", "--metrics", f"dram__bytes.sum,{fmas}"
        text = run("ncu", *options, *asked, BIN / "three_precisions", tmp_path / f"{name}.html")
        table = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
        values = {row["Metric Name"]: float(row["Metric Value"].replace(",", "")) for row in table}
        ours = known[1][name]
        flops = values[fmas] * (4 if name == "half" else 2)
        assert ours["amounts"][roof] == pytest.approx(flops, rel=0.01)
        assert ours["bytes"] == pytest.approx(values["dram__bytes.sum"], rel=0.1)


def test_forbidden_gpu_counters_are_explained_and_the_run_goes_on(gpu, dataset, tmp_path):
    train = "train", dataset, "--epochs", 2
    refused = with_cupti(gpu, tmp_path, REFUSING)
    done = refused(*train, "--profile", tmp_path / "page.html", "--counters")
    assert done["train_loss"] == gpu(*train)["train_loss"]
    assert done["profile"]["counts"] == "costs"
    assert "NVreg_RestrictProfilingToAdminUsers=0" in done["profile"]["notes"][0]
    assert rows_named(done["profile"], "cross-entropy")[0]["calls"] == 2


def test_without_cupti_the_host_times_the_gpu(gpu, dataset, tmp_path):
    page = tmp_path / "page.html"
    report = with_cupti(gpu, tmp_path, "")("train", dataset, "--epochs", 2, "--profile", page)
    assert "the host waited" in report["profile"]["notes"][0]
    assert rows_named(report["profile"], "cross-entropy")[0]["calls"] == 2


def test_the_trace_shows_a_gpu_computing_while_rows_arrive(gpu, tmp_path):
    page = tmp_path / "page.html"
    gpu("bench", "overlap", "reddit", "--scale", 0.1, "--profile", page)
    mine = [event for event in events_of(page) if event["pid"] == 0 and "args" in event]
    fetches = [event for event in mine if event["cat"] == "exchange"]
    sums = [event for event in mine if event["name"].startswith("aggregate")]
    assert any(a["ts"] < b["ts"] < a["ts"] + a["dur"] for a in fetches for b in sums)
    assert not {event["tid"] for event in fetches} & {event["tid"] for event in sums}
