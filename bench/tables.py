"""Load and encode a Parquet table of nodes with Vicinal, and with pandas and scikit-learn.

Each runs in a process of its own, whose wall time and peak memory count. Ours also trains and
scores one epoch of a linear model on the CPU, since training is what fits its encoders.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from command import COMMAND

NUMBERS, CATEGORIES = ["age", "income", "balance", "logins"], ["region", "plan"]


def write_tables(folder: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    ids = random.permutation(rows) * 7 + 1000
    regions = pd.Series([f"region {number}" for number in range(12)])
    nodes = {
        "id": ids,
        "age": random.integers(18, 90, rows),
        "income": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(10, 1, rows)),
        "balance": random.normal(0, 5000, rows),
        "logins": random.poisson(4, rows),
        "region": regions.array[random.integers(12, size=rows)],
        "plan": pd.Categorical.from_codes(random.integers(3, size=rows), ["free", "pro", "team"]),
        "is_verified": random.random(rows) < 0.7,
        "opened": pd.Timestamp("2015-01-01")
        + pd.to_timedelta(random.integers(3 * 10**8, size=rows), "s"),
        "label": random.integers(2, size=rows),
    }
    pd.DataFrame(nodes).to_parquet(folder / "nodes.parquet")
    pd.DataFrame({"source": ids[:1000], "target": ids[1:1001]}).to_parquet(folder / "edges.parquet")


def encode_with_scikit_learn(folder: Path) -> None:
    """The same columns in float32, fitted on three rows in five, and the edges' ends by id."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    nodes = pd.read_parquet(folder / "nodes.parquet")
    pd.Index(nodes.id).get_indexer(pd.read_parquet(folder / "edges.parquet").to_numpy().ravel())
    days = (nodes.pop("opened") - pd.Timestamp(0)) / pd.Timedelta(days=1)
    nodes = nodes.astype(dict.fromkeys([*NUMBERS, "is_verified"], np.float32))
    nodes["day"] = days.astype(np.float32)
    for period in 365.2425, 7, 1:
        angles = (2 * np.pi * (days / period % 1)).astype(np.float32)
        nodes[f"sin {period}"], nodes[f"cos {period}"] = np.sin(angles), np.cos(angles)
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), [*NUMBERS, "day"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32), CATEGORIES),
        ("drop", ["id", "label"]),
        remainder="passthrough",
    )
    encoder.fit(nodes.iloc[: len(nodes) * 3 // 5]).transform(nodes)


def measure(name: str, *words: object) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{name} failed")
    print(f"{name:<24} {time.perf_counter() - start:6.2f} s {usage.ru_maxrss / 1e6:6.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--command", type=Path, default=COMMAND, help="the vicinal to time")
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        step, path = options.step[0], Path(options.step[1])
        return (
            write_tables(path, options.rows) if step == "write" else encode_with_scikit_learn(path)
        )
    with tempfile.TemporaryDirectory() as folder:
        script = sys.executable, __file__, "--rows", str(options.rows), "--step"
        subprocess.run([*script, "write", folder], check=True)
        linear = "--model", "mlp", "--layers", 1, "--dropout", 0, "--epochs", 1, "--device", "cpu"
        measure("Vicinal", options.command, "train", folder, *linear)
        measure("pandas and scikit-learn", *script, "encode", folder)
    return None


if __name__ == "__main__":
    main()
