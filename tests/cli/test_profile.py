import numpy as np
import pytest
from support.reports import (
    assert_under_the_roofs,
    events_of,
    in_chromium,
    report_of,
    rows_named,
)

HOSTILE = "<script>document.title = 'ran'<\\script><img src=x onerror='document.title = 1'>\"&amp;"


@pytest.fixture(scope="module")
def graph(cpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiled") / "graph"
    cpu("generate", "arxiv", folder, "--scale", 0.01)
    return folder


@pytest.fixture(scope="module")
def hostile_page(cpu, graph):
    page = graph.with_name(f"{HOSTILE}.html")
    cpu("train", graph, "--epochs", 3, "--profile", page)
    return page


def test_ceilings_are_measured_once_and_then_recalled(vicinal, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first = vicinal("roofline", "--out", tmp_path / "roofs.html")
    values = {ceiling["name"]: ceiling["value"] for ceiling in first["ceilings"]}
    wanted = {"DRAM", "L2", "L1", "fp32 FMA", "fp64 FMA"}
    if vicinal.device == "cuda":
        wanted |= {"shared memory", "host link", "fp16 FMA", "tensor fp16"}
    assert wanted <= values.keys()
    assert min(values.values()) > 0
    assert {ceiling["unit"] for ceiling in first["ceilings"]} == {"GB/s", "GFLOP/s"}
    assert all(name in (tmp_path / "roofs.html").read_text() for name in values)

    again = vicinal("roofline")
    assert (first["cached"], again["cached"]) == (False, True)
    assert [each["value"] for each in again["ceilings"]] == pytest.approx(list(values.values()))
    [cached] = (tmp_path / "vicinal").iterdir()
    cached.write_text('{"ceilings": [{"name": "DRAM", "value": -1}]}')
    assert not vicinal("roofline")["cached"]


def test_an_aggregation_is_counted_by_its_edges(vicinal, graph, tmp_path):
    page = tmp_path / "sum.html"
    done = vicinal("aggregate", graph, "--out", tmp_path / "y.npy", "--profile", page)
    assert done["profile"] == report_of(page)
    [row] = rows_named(done["profile"], "aggregate")
    assert (row["calls"], row["counts"]) == (1, "costs")
    assert row["flops"] == done["edges"] * done["width"]
    assert row["bytes"] == pytest.approx(8 * done["nodes"] * done["width"], rel=0.1)
    assert row["intensity"] == row["flops"] / row["bytes"]
    assert row["share"] == max(row["shares"].values()) == row["shares"][row["roof"]]


@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_a_profile_changes_no_bit_of_training(vicinal, graph, tmp_path, model):
    page = tmp_path / "train.html"
    train = "train", graph, "--model", model, "--epochs", 3
    vicinal(*train, "--out", tmp_path / "plain")
    report = vicinal(*train, "--out", tmp_path / "seen", "--profile", page, "--counters")["profile"]
    plain, seen = (tmp_path / run / "model.safetensors" for run in ("plain", "seen"))
    assert plain.read_bytes() == seen.read_bytes()

    [loss] = rows_named(report, "cross-entropy")
    assert loss["calls"] == 3
    assert (
        report["counts"] == loss["counts"] == {"cpu": "costs", "cuda": "counters"}[vicinal.device]
    )
    assert ("on the CPU" in " ".join(report["notes"])) == (vicinal.device == "cpu")
    assert assert_under_the_roofs(page) > 5


@pytest.mark.parametrize("transport", ["threads", "mpi"])
def test_each_rank_has_its_rows_with_waits_and_exchanges_apart(vicinal, graph, tmp_path, transport):
    page = tmp_path / "ranks.html"
    train = "train", graph, "--epochs", 2, "--exchange", "pipelined"
    ranks = vicinal.on(2, transport)
    done = ranks(*train, "--profile", page, "--counters")
    assert done["train_loss"] == ranks(*train)["train_loss"]
    report = done["profile"]
    for name in ("aggregate gradient", "exchange", "all-reduce"):
        assert {row["rank"] for row in rows_named(report, name)} == {0, 1}
    for wait in report["waits"]:
        in_ops = [
            row["wait_ms"]
            for row in report["ops"]
            if row["rank"] == wait["rank"] and row["kind"] == "op"
        ]
        assert 0 < sum(in_ops) <= wait["ms"]
    assert len(report["waits"]) == 2
    assert {event["pid"] for event in events_of(page) if event["cat"] == "exchange"} == {0, 1}
    assert_under_the_roofs(page)


def test_every_command_that_computes_takes_a_profile(cpu, graph, tmp_path):
    cpu("train", graph, "--epochs", 1, "--out", tmp_path)
    commands = [
        ("predict", graph, "--checkpoint", tmp_path, "--out", tmp_path / "y.csv"),
        ("bench", "aggregate", graph, "--widths", 8),
        ("bench", "epoch", graph, "--models", "gcn-2x4"),
        ("bench", "scaling", graph, "--models", "gcn-2x4", "--ranks", 2),
        ("bench", "exchange", graph, "--width", 8, "--ranks", 2),
    ]
    for command in commands:
        done = cpu(*command, "--profile", tmp_path / "page.html", "--overwrite")
        assert rows_named(done["profile"], "aggregate"), command
    variants = {row["name"] for row in rows_named(done["profile"], "aggregate")}
    assert len(variants) >= len({row["options"] for row in done["results"]})


def test_the_terminal_shows_a_table_and_where_its_counts_are_from(cpu, graph, tmp_path):
    text = cpu.run("train", graph, "--epochs", 1, "--profile", tmp_path / "page.html").stdout
    headings = next(line for line in text.splitlines() if line.startswith("name")).split()
    assert headings == [
        "name",
        "kind",
        "calls",
        "time",
        "FLOPs",
        "bytes",
        "FLOP/B",
        "roof",
        "share",
    ]
    assert "from each op's cost" in text


def test_a_report_that_cannot_be_written_stops_the_command_at_once(cpu, graph, tmp_path):
    aggregate = "aggregate", graph, "--out", tmp_path / "y.npy"
    (tmp_path / "old.trace.json").write_text("mine")
    assert "old.trace.json: this already" in cpu.refuses(
        *aggregate, "--profile", tmp_path / "old.html"
    )
    assert ".html" in cpu.refuses(*aggregate, "--profile", tmp_path / "page.txt")
    assert ".html" in cpu.refuses(*aggregate, "--profile", "")
    assert "--profile" in cpu.refuses(*aggregate, "--counters")
    assert ".html" in cpu.refuses("roofline", "--out", tmp_path / "roofs.json")
    assert [path.name for path in tmp_path.iterdir()] == ["old.trace.json"]


def test_a_name_stays_text(hostile_page):
    script = """
      const heading = document.querySelector('h1').textContent;
      return [document.title, heading, document.scripts.length, document.images.length];
    """
    title, heading, scripts, images = in_chromium(hostile_page, script)
    assert title == heading
    assert HOSTILE in heading
    assert (scripts, images) == (2, 0)  # the page's and the trial's


def test_the_page_sorts_its_table_and_explains_a_dot(hostile_page):
    script = """
      const all = part => [...document.querySelectorAll(part)];
      const names = () => all('#ops tbody tr').map(row => row.cells[0].textContent);
      const click = text => all('th button').find(each => each.textContent === text).click();
      click('FLOPs'); const falling = names();
      click('FLOPs'); const rising = names();
      const dot = document.querySelector('circle');
      dot.dispatchEvent(new PointerEvent('pointermove', {bubbles: true, clientX: 50, clientY: 50}));
      const tip = document.getElementById('tip');
      const fetched = performance.getEntriesByType('resource').length;
      return [falling, rising, Number(dot.dataset.row), tip.hidden ? '' : tip.textContent, fetched];
    """
    falling, rising, place, tip, fetched = in_chromium(hostile_page, script)
    rows = report_of(hostile_page)["ops"]
    flops = {row["name"]: row["flops"] or 0 for row in rows}
    assert len(falling) == len(rows)
    assert (np.diff([flops[name] for name in falling]) <= 0).all()
    assert (np.diff([flops[name] for name in rising]) >= 0).all()
    assert tip.startswith(rows[place]["name"])
    assert tip.endswith(rows[place]["verdict"])
    assert fetched == 0
