"""Parquet and Arrow, the encoders of columns, and next month's tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from pyg_network import load
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from support import tasks
from support.tables import planted
from support.tasks import ends_of, table_from, with_split, write


@pytest.fixture
def bank():
    nodes, edges = planted()
    random, name = np.random.default_rng(3), "acct-{:03}".format
    accounts = with_split(
        pd.DataFrame(
            {
                "id": nodes.id.map(name),
                "income": (5e4 + 1e4 * nodes.a).round().mask(random.random(len(nodes)) < 0.1),
                "region": random.choice(["north", "south", "Zürich", None], len(nodes)),
                "is_new": nodes.b > 0.5,
                "opened": pd.Timestamp("2021-03-04") + pd.to_timedelta(nodes.id, "D"),
                "profile": nodes[["b", "c"]].values.tolist(),
                "label": np.array(["fraud", "honest", "shop"])[nodes.label],
            }
        )
    )
    return accounts, edges.map(name)


def in_parts(table, folder):
    """As Spark writes them, though each has its columns in an order of its own."""
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    (folder / ".part-0.parquet.crc").write_text("crc")
    for part, rows in enumerate([table[:0], table[:7], table.iloc[7:, ::-1]]):
        rows.to_parquet(folder / f"part-{part}.snappy.parquet", index=False)


WRITERS = {
    "parquet": lambda table, path: table.to_parquet(path.with_suffix(".parquet")),
    "in row groups": lambda table, path: table.to_parquet(
        path.with_suffix(".parquet"), row_group_size=70, compression="zstd"
    ),
    "categorical": lambda table, path: table.astype(
        dict.fromkeys(table.select_dtypes("str"), "category")
    ).to_parquet(path.with_suffix(".parquet")),
    "indexed": lambda table, path: (
        table.set_index("id") if "id" in table else table.set_axis(table.index[::-1] ** 2)
    ).to_parquet(path.with_suffix(".parquet")),
    "in parts": lambda table, path: in_parts(table, path.with_suffix(".parquet")),
    "partitioned": lambda table, path: table.to_parquet(
        path.with_suffix(".parquet"), partition_cols=["label"] if "id" in table else ["source"]
    ),
    "feather": lambda table, path: table.to_feather(path.with_suffix(".feather")),
    "polars": lambda table, path: pl.from_pandas(table).write_parquet(path.with_suffix(".parquet")),
    "polars' arrow": lambda table, path: pl.from_pandas(table).write_ipc(
        path.with_suffix(".arrow")
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_typed_table_trains_as_its_csv_does(cpu, tmp_path, bank, writer):
    plain = cpu("train", write(tmp_path / "csv", nodes=bank[0], edges=bank[1]), "--epochs", 9)
    (tmp_path / "typed").mkdir()
    for name, table in zip(["nodes", "edges"], bank, strict=True):
        WRITERS[writer](table, tmp_path / "typed" / name)
    typed = cpu("train", tmp_path / "typed", "--epochs", 9)
    assert (typed["widths"], typed["train_loss"]) == (plain["widths"], plain["train_loss"])


def test_info_shows_what_becomes_of_each_column(cpu, tmp_path, bank):
    found = cpu("info", write(tmp_path, nodes=bank[0], edges=bank[1]))["feature_encodings"]
    assert {column["name"]: column["encoding"] for column in found} == {
        "income": "a number, and a flag for gaps",
        "region": "3 categories",
        "is_new": "yes or no",
        "opened": "a date, as its day and its cycles",
        "profile": "2 numbers",
    }


def test_encoders_are_fitted_on_the_training_rows_and_stored(cpu, tmp_path, bank):
    accounts, payments = bank
    accounts = accounts[["id", "income", "region", "label", "split"]].copy()
    held_out = accounts.split != "train"
    accounts.loc[held_out, "income"] *= 3
    accounts.loc[held_out & (accounts.region == "south"), "region"] = "abroad"
    data, run = write(tmp_path / "data", nodes=accounts, edges=payments), tmp_path / "run"
    cpu("train", data, "--epochs", 9, "--out", run)

    training = accounts[~held_out]
    income = SimpleImputer(add_indicator=True).fit(training[["income"]])
    regions = OneHotEncoder(categories=[["north", "south", "Zürich"]], handle_unknown="ignore")
    newcomer = pd.DataFrame([{"id": "new", "region": "Mars"}])
    later = pd.concat([accounts.drop(columns=["label", "split"]), newcomer], ignore_index=True)
    x = np.hstack(
        [income.transform(later[["income"]]), regions.fit_transform(later[["region"]]).toarray()]
    )
    edges = pd.concat([payments, pd.DataFrame([{"source": "acct-001", "target": "new"}])])
    network = load(run / "model.safetensors")
    assert network.features.mean[0] == pytest.approx(training.income.mean(), rel=1e-5)
    logits = network(torch.tensor(x).float(), ends_of(edges.map(list(later.id).index)))
    found = table_from(cpu, write(tmp_path / "later", nodes=later.iloc[:, ::-1], edges=edges), run)
    found = found.set_index("node").loc[later.id].filter(like="probability_")
    assert np.allclose(found, logits.softmax(1).detach(), atol=1e-4)


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_predictions_are_written_with_their_types(cpu, tmp_path, bank, suffix):
    data, run = write(tmp_path / "data", nodes=bank[0], edges=bank[1]), tmp_path / "run"
    cpu("train", data, "--epochs", 9, "--out", run)
    cpu("predict", data, "--checkpoint", run, "--out", out := tmp_path / f"p{suffix}")
    found = pd.read_parquet(out) if suffix == ".parquet" else pd.read_feather(out)
    pd.testing.assert_frame_equal(found, table_from(cpu, data, run), check_dtype=False, atol=1e-5)


def test_convert_to_parquet_keeps_the_meaning(cpu, tmp_path, bank):
    data = write(tmp_path / "data", nodes=bank[0], edges=bank[1])
    cpu("convert", data, tmp_path / "typed", "--to", "parquet")
    assert len(pd.read_parquet(tmp_path / "typed" / "edges.parquet")) == len(bank[1])
    plain, typed = (cpu("train", tmp_path / name, "--epochs", 9) for name in ("data", "typed"))
    assert typed["train_loss"] == pytest.approx(plain["train_loss"], rel=1e-5)


@pytest.mark.parametrize(("suffix", "place"), [("csv", "line 9"), ("parquet", "row 8")])
def test_an_edge_to_an_unknown_node_is_named_or_dropped(cpu, tmp_path, bank, suffix, place):
    accounts, payments = bank
    payments.loc[[7, 20], "target"] = "closed"
    write(tmp_path, nodes=accounts)
    getattr(payments, f"to_{suffix}")(tmp_path / f"edges.{suffix}", index=False)
    message = cpu.refuses("train", tmp_path)
    assert all(
        words in message for words in (f"edges.{suffix} {place}", "'closed'", "--unknown-edges")
    )
    report = cpu("train", tmp_path, "--unknown-edges", "drop", "--epochs", 1)
    assert (report["dropped_edges"], report["edges"]) == (2, len(payments) - 2)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("income", "high"),
        ("income", True),
        ("is_new", 31),
        ("region", 4),
        ("opened", "soon"),
        ("profile", 0.5),
    ],
)
def test_a_column_that_changed_type_is_named(cpu, tmp_path, bank, column, value):
    accounts, payments = bank
    data, run = write(tmp_path / "data", nodes=accounts, edges=payments), tmp_path / "run"
    cpu("train", data, "--epochs", 1, "--out", run)
    (data / "nodes.csv").unlink()
    accounts.assign(**{column: value}).to_parquet(data / "nodes.parquet")
    message = cpu.refuses("predict", data, "--checkpoint", run, "--out", tmp_path / "p.csv")
    assert all(words in message for words in ("nodes.parquet row 1", f"'{column}'", "; write"))


def test_codes_are_the_same_once_a_gap_has_made_them_floats(cpu, tmp_path, bank):
    accounts, payments = bank
    accounts["store_id"] = 10 * (accounts.index % 3)
    data, run = write(tmp_path / "data", nodes=accounts, edges=payments), tmp_path / "run"
    cpu("train", data, "--epochs", 3, "--out", run)
    plain = table_from(cpu, data, run)
    write(data, nodes=accounts.astype({"store_id": float, "is_new": int}))
    assert table_from(cpu, data, run).equals(plain)


def test_the_folders_of_a_partitioned_table_are_a_column(cpu, tmp_path, bank):
    accounts, payments = bank
    accounts["region"] = accounts.region.replace("north", "a/b c")
    plain = cpu("train", write(tmp_path, nodes=accounts, edges=payments), "--epochs", 3)
    (tmp_path / "nodes.csv").unlink()
    accounts.to_parquet(tmp_path / "nodes.parquet", partition_cols=["region"])
    assert cpu("train", tmp_path, "--epochs", 3)["train_loss"] == plain["train_loss"]
    accounts[["id"]].to_parquet(tmp_path / "nodes.parquet" / "stray.parquet")
    assert "stray.parquet has other columns" in cpu.refuses("train", tmp_path)


def test_a_partitioned_table_without_ids_is_refused(cpu, tmp_path):
    nodes, edges = planted()
    write(tmp_path, edges=edges)
    nodes.drop(columns="id").rename_axis("node").to_parquet(
        tmp_path / "nodes.parquet", partition_cols=["label"]
    )
    assert "save the ids as a column" in cpu.refuses("train", tmp_path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("source,target,label\n", "no edges"),
        ("source,target,label\n1,2,\n2,3,\n", "every label is empty"),
        ("```\nsource,target,label\n1,2,a\n```\n", "code fence"),
    ],
)
def test_edges_that_give_no_labels_say_why(cpu, tmp_path, text, words):
    (tmp_path / "edges.csv").write_text(text)
    assert words in cpu.refuses("train", tmp_path)


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_dates_mean_the_same_however_they_are_written(cpu, tmp_path, bank, form):
    accounts, payments = bank
    written = accounts.assign(opened=accounts.opened.dt.strftime(form))
    plain, other = (
        cpu("train", write(tmp_path, nodes=nodes, edges=payments), "--epochs", 3)["train_loss"]
        for nodes in (accounts, written)
    )
    assert other == plain


def test_a_spreadsheets_counts_of_days_are_dates_or_numbers_as_the_user_says(cpu, tmp_path, bank):
    accounts, payments = bank
    accounts["opened"] += pd.Timedelta("7h 20min")
    days = (accounts.opened - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    dated = write(tmp_path / "dated", nodes=accounts, edges=payments)
    counted = write(tmp_path / "counted", nodes=accounts.assign(opened=days), edges=payments)
    assert "--date-columns opened" in cpu.refuses("train", counted)
    plain = cpu("train", dated, "--epochs", 3, "--out", tmp_path / "run")
    as_dates, as_numbers = (
        cpu("train", counted, "--epochs", 3, "--date-columns", it) for it in ("opened", "none")
    )
    assert as_dates["train_loss"] == plain["train_loss"]
    assert as_numbers["widths"][0] == plain["widths"][0] - 6
    predict = "predict", "--checkpoint", tmp_path / "run", "--out"
    assert "--date-columns" in cpu.refuses(*predict, tmp_path / "a.csv", counted)
    cpu(*predict, tmp_path / "a.csv", counted, "--date-columns", "opened")
    cpu(*predict, tmp_path / "b.csv", dated)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_times_of_nodes_and_edges_must_be_in_one_unit(cpu, tmp_path, bank):
    accounts, payments = bank
    later = np.arange(len(payments)) % len(accounts)
    dates = pd.Timestamp("2021-03-04") + pd.to_timedelta(later, "D")
    dated, counted = (
        ("train", write(tmp_path / name, nodes=accounts, edges=payments.assign(paid=paid)))
        for name, paid in {"dated": dates, "counted": 44259 + later}.items()
    )
    by_time = "--time-column", "opened,paid", "--split", "none", "--epochs", 3
    assert "one unit" in cpu.refuses(*counted, *by_time)
    as_dates = cpu(*counted, *by_time, "--date-columns", "paid")
    assert as_dates["train_loss"] == cpu(*dated, *by_time)["train_loss"]


def test_tudatasets_and_ogbs_folders_are_their_tables(cpu, tmp_path):
    nodes, edges, graphs = tasks.graph_tables()
    plain = write(tmp_path / "plain", nodes=nodes, edges=edges, graphs=graphs[["graph", "label"]])
    once = edges.head(len(edges) // 2)
    of_edges = nodes.graph[once.source].to_numpy()
    starts = nodes.groupby("graph").id.min().to_numpy()
    files = {
        "tu/X_A.txt": edges + 1,
        "tu/X_graph_indicator.txt": nodes.graph + 1,
        "tu/X_graph_labels.txt": graphs.label,
        "tu/X_node_attributes.txt": nodes.x,
        "ogb/raw/edge.csv.gz": once - starts[of_edges, None],
        "ogb/raw/num-node-list.csv.gz": nodes.groupby("graph").size(),
        "ogb/raw/num-edge-list.csv.gz": pd.Series(np.bincount(of_edges)),
        "ogb/raw/node-feat.csv.gz": nodes.x,
        "ogb/raw/graph-label.csv.gz": graphs.label,
    }
    for name, table in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(tmp_path / name, header=False, index=False)
    expected = cpu("train", plain, "--epochs", 3)["train_loss"]
    for name in "tu", "ogb":
        assert cpu("train", tmp_path / name, "--epochs", 3)["train_loss"] == pytest.approx(expected)
