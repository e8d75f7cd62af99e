"""The commands on several ranks: their files, their reports, and how they fail."""

import json
import os
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse


@pytest.fixture(scope="module")
def arxiv(cpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arxiv")
    cpu("generate", "arxiv", folder, "--scale", 0.03)
    return folder


def aggregate(command, graph, features, out, *options):
    report = command(
        "aggregate", graph, "--features", features, "--out", out, "--overwrite", *options
    )
    return np.load(out), report


@pytest.mark.parametrize("transport", ["threads", "mpi"])
@pytest.mark.parametrize("partition", ["communities", "ranges", "file"])
def test_results_keep_the_users_ids(vicinal, arxiv, tmp_path, transport, partition):
    features = np.load(arxiv / "features.npy")
    sources, targets = np.load(arxiv / "edges.npy")
    if partition == "file":
        partition = tmp_path / "graph.part.3"
        np.savetxt(partition, np.arange(len(features)) % 2 * 2, fmt="%d")  # rank 1 gets nothing
    sums, report = aggregate(
        vicinal.on(3, transport),
        arxiv,
        arxiv / "features.npy",
        tmp_path / "y.npy",
        "--partition",
        partition,
        "--exchange",
        "pipelined",
    )
    adjacency = scipy.sparse.coo_array(
        (np.ones(len(sources)), (targets, sources)), (len(features),) * 2
    )
    np.testing.assert_allclose(sums, adjacency @ features, atol=1e-4)
    assert (report["ranks"], report["transport"], report["exchange"]) == (3, transport, "pipelined")
    assert (
        report["rows_moved"]
        == vicinal("info", arxiv, "--ranks", 3, "--partition", partition)["rows_moved"]
    )


@pytest.mark.parametrize("transport", ["threads", "mpi"])
def test_train_and_predict_agree_with_one_rank(vicinal, arxiv, tmp_path, transport):
    def run(command, name):
        out = tmp_path / name
        report = command("train", arxiv, "--epochs", 10, "--normalize-features", "--out", out)
        command("predict", arxiv, "--checkpoint", report["checkpoint"], "--out", out / "p.npy")
        return report, np.load(out / "p.npy")

    alone, expected = run(vicinal, "one")
    spread, probabilities = run(vicinal.on(3, transport), "three")
    assert spread["train_loss"] == pytest.approx(alone["train_loss"], rel=1e-5)
    assert spread["test_accuracy"] == pytest.approx(alone["test_accuracy"], abs=0.005)
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)


def test_info_counts_what_numpy_counts(cpu, arxiv, tmp_path):
    sources, targets = np.load(arxiv / "edges.npy")
    owners = np.arange(len(np.load(arxiv / "labels.npy"))) % 4
    np.savetxt(tmp_path / "parts", owners, fmt="%d")
    report = cpu("info", arxiv, "--ranks", 4, "--partition", tmp_path / "parts", "--hidden", 64)
    cut = owners[sources] != owners[targets]
    assert report["cut_edges"] == cut.sum()
    halos = [len(np.unique(sources[cut & (owners[targets] == rank)])) for rank in range(4)]
    assert [share["halo_rows"] for share in report["shares"]] == halos
    assert report["bytes_exchanged"] == sum(halos) * 64 * 4
    assert cpu("info", arxiv, "--ranks", 4)["cut_edges"] < 0.6 * cut.sum()


@pytest.mark.parametrize("sparse", [False, True])
def test_a_converted_data_set_trains_to_the_same_bits(cpu, dataset, tmp_path, sparse):
    edges = (dataset / "edges.csv").read_text().splitlines()[1:]
    (dataset / "edges.csv").write_text(
        "source,target,weight\n" + "".join(f"{edge},{i + 1}\n" for i, edge in enumerate(edges))
    )
    if sparse:
        (dataset / "features.npy").unlink()
        scipy.io.mmwrite(dataset / "features.mtx", scipy.sparse.eye_array(20, 30))
    stored = tmp_path / "stored"
    cpu("convert", dataset, stored)
    assert all(np.load(path, mmap_mode="r").size for path in stored.glob("*.npy"))
    for options in [(), ("--undirected",)]:
        assert cpu("info", stored, *options) == cpu("info", dataset, *options)
    for command in cpu, cpu.on(3):
        assert command("train", stored)["train_loss"] == command("train", dataset)["train_loss"]


@pytest.mark.parametrize("transport", ["threads", "mpi"])
def test_a_rank_reads_only_its_share_and_is_named_for_a_fault_there(
    cpu, dataset, tmp_path, transport
):
    stored = tmp_path / "stored"
    cpu("convert", dataset, stored)
    ranks = cpu.on(2, transport)
    features = np.load(stored / "features.npy", mmap_mode="r+")
    features[17, 1] = np.nan
    words = "train", stored, "--partition", "ranges"
    assert f"rank 1: {stored}/features.npy: feature 1 of node 17 is NaN" in ranks.refuses(*words)
    features[17, 1] = 0
    np.load(stored / "in_indices.npy", mmap_mode="r+")[2] = 99
    place = stored / "in_*.npy" if transport == "mpi" else stored
    assert f"rank 0: {place}: entry 2 " in ranks.refuses(*words)
    assert "in_*.npy" in cpu.refuses(*words)


@pytest.mark.parametrize("weight_type", [np.int32, np.int64])
def test_mgg_binaries(cpu, tmp_path, weight_type):
    np.array([0, 2, 2, 3]).tofile(tmp_path / "g_beg_pos.bin")
    np.array([2, 1, 0]).tofile(tmp_path / "g_csr.bin")
    np.array([5, 7, 3], weight_type).tofile(tmp_path / "g_weight.bin")
    np.save(tmp_path / "x.npy", [1.0, 10, 100])
    files = tmp_path / "g_beg_pos.bin", tmp_path / "x.npy", tmp_path / "y.npy"
    assert aggregate(cpu, *files)[0].ravel().tolist() == [110, 0, 1]
    assert aggregate(cpu.on(2), *files, "--mgg-weights")[0].ravel().tolist() == [570, 0, 3]
    assert aggregate(cpu, *files, "--undirected")[0].ravel().tolist() == [110, 1, 1]

    np.array([2, 1, 3]).tofile(tmp_path / "g_csr.bin")
    assert "the source of edge 2 is 3" in cpu.refuses("info", files[0])
    np.array([2, 1, 0], np.int32).tofile(tmp_path / "g_csr.bin")
    assert "g_csr.bin: it has 12 bytes" in cpu.refuses("info", files[0])


def test_tune_saves_its_choice_and_reuses_it(vicinal, dataset, tmp_path):
    file = tmp_path / "tuning.json"
    words = "train", dataset, "--epochs", 2, "--tune", "--tuning-file", file
    assert "saved in" in vicinal.on(2).run(*words).stderr
    saved = json.loads(file.read_text())
    [choice] = saved["choices"].values()
    choice["exchange"] = "bulk"
    file.write_text(json.dumps(saved))
    assert vicinal.on(2)(*words)["exchange"] == "bulk"
    assert "saved in" in vicinal.on(3).run(*words).stderr

    file.write_text("my notes")
    assert "no tuning file" in vicinal.on(2).refuses(*words)
    assert file.read_text() == "my notes"


def test_features_that_exceed_the_gpu_are_streamed(gpu, tmp_path):
    data = tmp_path / "data"
    gpu("generate", "reddit", data, "--scale", 0.004)
    np.save(data / "features.npy", np.tile(np.load(data / "features.npy"), 20))  # 45 MB
    tight = "--gpu-memory", "40MB"
    roomy, streamed = (
        gpu("train", data, "--epochs", 3, "--lr", 1e-4, *limit) for limit in [(), tight]
    )
    assert (roomy["features_streamed"], streamed["features_streamed"]) == (False, True)
    assert streamed["train_loss"] == pytest.approx(roomy["train_loss"], rel=1e-4)

    files = data, data / "features.npy", tmp_path / "y.npy"
    sums, report = aggregate(gpu, *files, *tight)
    assert report["features_streamed"]
    assert np.array_equal(sums, aggregate(gpu, *files)[0])
    assert "GPU memory" in gpu.refuses("train", data, "--gpu-memory", "1MB", status=1)


def test_benchmarks_of_ranks(vicinal):
    tiny = "arxiv", "--scale", 0.005
    rows = vicinal.on(3)("bench", "scaling", *tiny, "--models", "2x8")["results"]
    assert [row["ranks"] for row in rows] == [1, 2, 3]
    assert all((row["speedup"] is None) == row["ranks_share_a_device"] for row in rows)
    rows = vicinal.on(2)("bench", "exchange", *tiny, "--width", 8)["results"]
    assert {"no chunking", "no interleaving"} < {row["note"] for row in rows}
    assert {row["exchange"] for row in rows} == {"direct", "pipelined", "bulk", "columns"}


@pytest.mark.parametrize(
    "options",
    [("--exchange", "post"), ("--transport", "nccl"), ("--partition", "gone"), ("--ranks", 65)],
)
def test_a_bad_option_for_ranks_is_named(cpu, dataset, options):
    ranks = () if "--ranks" in options else ("--ranks", 2)
    assert options[0] in cpu.refuses("train", dataset, *ranks, *options)


def test_a_fault_that_all_processes_meet_is_told_once(cpu, tmp_path):
    slow_to_end = cpu.on(3, "mpi").under("env", "OMPI_MCA_odls_base_sigkill_timeout=3")
    assert "no such file or folder" in slow_to_end.refuses("train", tmp_path / "gone")


def test_processes_that_disagree_are_refused(cpu, dataset, tmp_path):
    def run_in(folders, *arguments):
        """Each rank in a folder of its own, and with its number in place of RANK."""
        script = f'cd {folders}; exec $(echo "$@" | sed s/RANK/$OMPI_COMM_WORLD_RANK/)'
        two = cpu.on(2, "mpi")
        return replace(two, launcher=(*two.launcher, "sh", "-c", script, "sh")).refuses(*arguments)

    assert "rank 1 differs from rank 0 in its arguments" in run_in(
        dataset, "train", ".", "--seed", "RANK"
    )
    for name, text, what in [
        ("edges.csv", "0,5", "the graph"),
        ("edges.csv", "".join(f"{i},{(i + 1) % 20}\n" for i in range(20)), "the graph"),
        ("labels.csv", "1\n0\n" * 10, "the labels"),
        ("features.npy", "0.5,0.25,0.5,1.5\n" * 20, "the features"),
    ]:
        for rank in "01":
            shutil.copytree(dataset, tmp_path / rank, dirs_exist_ok=True)
        (tmp_path / "1" / name).write_text(text)
        assert f"in {what};" in run_in(f"{tmp_path}/$OMPI_COMM_WORLD_RANK", "train", ".")


def test_a_launcher_is_ignored_by_threads_and_refused_by_convert(cpu, dataset, tmp_path):
    launched = replace(cpu, launcher=("env", "SLURM_STEP_NUM_TASKS=4"))
    assert launched("train", dataset, "--epochs", 1)["ranks"] == 1
    words = [*launched.launcher, *cpu.words("convert", dataset, tmp_path / "stored")]
    assert "one process" in subprocess.run(words, capture_output=True, text=True).stderr


def test_a_converted_folder_remembers_its_direction_and_refuses_additions(cpu, dataset, tmp_path):
    stored = tmp_path / "stored"
    cpu("convert", dataset, stored, "--undirected")
    cpu("train", stored, "--epochs", 3, "--out", tmp_path)
    for folder in dataset, stored:
        cpu("predict", folder, "--checkpoint", tmp_path, "--out", tmp_path / f"{folder.name}.npy")
    assert np.array_equal(np.load(tmp_path / "rings.npy"), np.load(tmp_path / "stored.npy"))
    shutil.copy(dataset / "edges.csv", stored)
    assert "holds both edges.csv" in cpu.refuses("info", stored)


def process_of_rank(launcher, rank):
    """Among the children of our own mpirun."""
    for children in Path(f"/proc/{launcher.pid}/task").glob("*/children"):
        for child in children.read_text().split():
            variables = Path(f"/proc/{child}/environ").read_bytes().split(b"\0")
            if f"OMPI_COMM_WORLD_RANK={rank}".encode() in variables:
                return int(child)
    raise AssertionError(f"rank {rank} is not running")


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
@pytest.mark.parametrize(
    ("device", "transport"), [("cpu", "mpi"), ("gpu", "nccl"), ("gpu", "nvshmem-get")]
)
def test_a_lost_rank_ends_the_job_and_is_named(request, dataset, device, transport, fate):
    command = request.getfixturevalue(device).on(3, transport)
    words = command.words(
        "train", dataset, "--epochs", 10**9, "--timeout", 5 if device == "cpu" else 10
    )
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as job:
        try:
            start = ""
            for line in job.stdout:
                if line.startswith("epoch"):
                    break
                start += line
            else:
                pytest.fail(start)
            os.kill(process_of_rank(job, 1), fate)
            said = job.communicate(timeout=90)[0]
        finally:
            job.terminate()
    assert job.returncode != 0
    assert "rank 1" in said
