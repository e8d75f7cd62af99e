import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.reports import assert_under_the_roofs, in_chromium, report_of, rows_named

import vicinal
from vicinal.torch import GATConv, GCNConv


def ring(nodes, device="cpu"):
    sources = torch.arange(nodes, device=device)
    return torch.stack([sources, sources.roll(1)])


def test_our_layers_show_forward_and_backward(device, tmp_path):
    edges, x = ring(500, device), torch.rand(500, 8, device=device)
    first, second = GCNConv(8, 16).to(device), GATConv(16, 4).to(device)
    with vicinal.profile(tmp_path / "page.html", name="steps") as found:
        for _ in range(3):
            second(first(x, edges), edges).sum().backward()
    assert found.report == report_of(tmp_path / "page.html")
    assert found.report["device"] == device.type
    calls = {row["name"]: row["calls"] for row in found.ops}
    assert calls["steps"] == 1
    assert calls["attention, width 4"] == calls["attention gradient, width 4"] == 3
    assert rows_named(found.report, "aggregate")
    assert found.ops[0]["name"] in str(found)
    assert assert_under_the_roofs(tmp_path / "page.html") > 0


def test_training_and_aggregating_show_their_ops(device, dataset):
    graph = vicinal.Graph(ring(20).numpy())
    x = torch.ones(20, 3, device=device)
    with vicinal.profile(device=device.type) as found:
        vicinal.train(dataset, epochs=4, device=device.type)
        vicinal.aggregate(graph, x)
    assert rows_named(found.report, "cross-entropy")[0]["calls"] == 4
    [row] = rows_named(found.report, "aggregate, width 3")
    assert (row["flops"], row["device"]) == (20 * 3, device.type)


def test_a_region_has_the_cost_that_it_is_given(device):
    a = torch.rand(256, 256, device=device)
    with vicinal.profile(device=device.type) as found:
        for _ in range(2):
            with vicinal.region("product", flops=2 * 256**3, bytes=12 * 256**2):
                a @ a
    [row] = rows_named(found.report, "product")
    assert (row["kind"], row["calls"], row["counts"]) == ("region", 2, "costs")
    assert row["flops"] == 4 * 256**3
    assert row["intensity"] == pytest.approx(256 / 6)
    assert row["ms"] <= rows_named(found.report, "profile")[0]["ms"] + 1e-9


def test_a_region_named_as_a_script_stays_text(tmp_path):
    name = "<script>document.title = 'ran'</script>'\"><img src=x>"
    page = tmp_path / "page.html"
    with vicinal.profile(page, device="cpu"), vicinal.region(name, flops=1e3, bytes=1e3):
        np.ones(1000).sum()
    script = """
      const texts = part => [...document.querySelectorAll(part)].map(each => each.textContent);
      return [document.title, document.images.length, texts('td'), texts('li b'), texts('text')];
    """
    title, images, cells, verdicts, labels = in_chromium(page, script)
    assert (title, images) == ("profile", 0)
    assert name in cells
    assert name in verdicts
    assert any(label.startswith("<script>") for label in labels)


def test_misuse_is_named_and_leaves_no_profile_open(tmp_path):
    (tmp_path / "old.html").write_text("mine")
    with (
        pytest.raises(vicinal.InputError, match="add overwrite"),
        vicinal.profile(tmp_path / "old.html"),
    ):
        pass
    with pytest.raises(vicinal.InputError, match=r"\.html"), vicinal.profile("forward"):
        pass
    with (
        pytest.raises(vicinal.InputError, match="open already"),
        vicinal.profile(),
        vicinal.profile(),
    ):
        pass
    with (
        pytest.raises(vicinal.InputError, match="no arithmetic"),
        vicinal.region("", arithmetic="int"),
    ):
        pass
    with pytest.raises(vicinal.InputError, match="nan"), vicinal.region("", flops=float("nan")):
        pass
    with pytest.raises(vicinal.InputError, match="to the end"), vicinal.profile() as found:
        str(found)
    with vicinal.region("outside any profile"), vicinal.profile(device="cpu") as found:
        pass
    assert [row["name"] for row in found.ops] == ["profile"]
    assert (tmp_path / "old.html").read_text() == "mine"


def test_counters_on_the_cpu_warn():
    with (
        pytest.warns(UserWarning, match="on the CPU"),
        vicinal.profile(counters=True, device="cpu"),
    ):
        pass


def test_gpu_counters_see_pytorchs_kernels_and_change_nothing(cuda):
    a = torch.rand(1024, 1024, device=cuda, requires_grad=True)
    total = torch.zeros(1 << 26, device=cuda)
    for turn in range(2):
        with vicinal.profile(counters=True) as found:
            with vicinal.region("add"):
                total += 1
            with vicinal.region("half"):
                a.detach().half() @ a.detach().half()
            with vicinal.region("step"):
                (a @ a).sum().backward()
        assert (total == turn + 1).all()
    rows = {row["name"]: row for row in found.ops}
    assert rows["add"]["bytes"] == pytest.approx(8 * total.numel(), rel=0.1)
    assert rows["half"]["amounts"]["tensor fp16"] == pytest.approx(2 * 1024**3, rel=0.01)
    assert rows["step"]["flops"] == pytest.approx(6 * 1024**3, rel=0.02)
    assert any(row["kind"] == "kernel" and "elementwise" in name for name, row in rows.items())


@pytest.mark.parametrize("counters", [False, True])
def test_a_gpu_graph_can_be_captured_and_replayed_in_a_profile(cuda, counters):
    x, graph = torch.zeros(1000, device=cuda), torch.cuda.CUDAGraph()
    with vicinal.profile(counters=counters) as found:
        x += 1
        with torch.cuda.graph(graph):
            x.mul_(2)
        for _ in range(3):
            graph.replay()
    assert (x == 8).all()
    assert any(row["kind"] == "kernel" and row["calls"] == 3 for row in found.ops)


def test_pytorchs_gpu_profiler_works_before_and_after_ours(cuda):
    x = torch.zeros(1000, device=cuda)
    for _ in range(2):
        with torch.profiler.profile() as theirs:
            x.cos_()
            torch.cuda.synchronize()
        assert any("cos_kernel" in event.name for event in theirs.events())
        with vicinal.profile() as ours:
            x.cos_()
        assert any("cos_kernel" in row["name"] for row in ours.ops), ours.report["notes"]


def test_nesting_with_pytorchs_gpu_profiler_is_an_error(cuda):
    x = torch.zeros(1000, device=cuda)
    ours, theirs = vicinal.profile, torch.profiler.profile
    with pytest.raises(vicinal.InputError, match="one at a time"), theirs(), ours():
        x.cos_()
    with pytest.raises(vicinal.VicinalError, match="one at a time"), ours(), theirs():
        x.cos_()


@pytest.mark.parametrize("size", ["WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_counters_are_refused_beside_other_processes(monkeypatch, size):
    monkeypatch.setenv(size, "2")
    with pytest.warns(UserWarning, match="one process"), vicinal.profile(counters=True):
        pass


def test_another_threads_regions_do_not_notice_profiles_ending():
    is_done = threading.Event()

    def load():
        while not is_done.wait(1e-4):
            with vicinal.region("load"):
                pass

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        for _ in range(10):
            with vicinal.profile(device="cpu"):
                is_done.wait(0.002)
        is_done.set()
        loading.result()


def test_a_region_counts_once_inside_itself_and_gets_no_roof_that_is_not_its_own():
    work = {"flops": 1e15, "bytes": 1e3, "arithmetic": "fp16"}
    with (
        vicinal.profile(device="cpu") as found,
        vicinal.region("half", **work),
        vicinal.region("half", **work),
    ):
        pass
    [row] = rows_named(found.report, "half")
    assert (row["calls"], row["roof"]) == (1, None)
    assert "No roof was measured" in row["verdict"]
