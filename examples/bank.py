"""Writes the tutorial's made-up tables: a bank's accounts and payments, in two months.

python examples/bank.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd


def write_month(folder: Path, count: int, known: int) -> None:
    """Of `count` accounts, the first `known` have been checked. Frauds tend to pay each other."""
    columns = [np.random.default_rng(seed) for seed in range(6)]
    is_fraud = columns[0].random(count) < 0.04
    days = pd.to_timedelta(columns[1].integers(2000, size=count) + 600 * is_fraud, "D")
    income = columns[2].lognormal(10.5 - 0.5 * is_fraud, 0.6).round()
    accounts = pd.DataFrame(
        {
            "account": [f"A{number:05}" for number in range(count)],
            "opened": pd.Timestamp("2019-01-01") + days,
            "income": np.where(columns[3].random(count) < 0.1, np.nan, income),
            "region": columns[4].choice(["north", "south", "east", "west"], count),
            "label": np.where(is_fraud, "fraud", "honest"),
        }
    )
    accounts.loc[known:, "label"] = None

    random = columns[5]
    payers, payees = random.integers(count, size=(2, 8 * count))
    in_ring = is_fraud[payers] & (random.random(len(payers)) < 0.4)
    payees[in_ring] = random.choice(np.flatnonzero(is_fraud), in_ring.sum())
    amounts = random.lognormal(4 + 1.5 * in_ring, 1).round(2)
    names = accounts.account.to_numpy()
    payments = pd.DataFrame({"from": names[payers], "to": names[payees], "amount": amounts})

    folder.mkdir(parents=True, exist_ok=True)
    accounts.to_parquet(folder / "nodes.parquet")
    payments.to_parquet(folder / "edges.parquet")


if __name__ == "__main__":
    write_month(Path(sys.argv[1], "may"), 5000, 4000)
    write_month(Path(sys.argv[1], "june"), 5500, 0)
