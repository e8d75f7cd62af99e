"""Files, and how they are to be read."""

import csv
import io
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from vicinal import _native
from vicinal._arrays import existing_path

FilePath = str | os.PathLike[str]
Column = str | int
Table = Literal["edges", "features", "labels", "split", "names", "edge-features"]
PATHS = "edges", "features", "edge_features", "labels", "split", "names"


@dataclass(frozen=True)
class Files:
    """Stands wherever the path of a graph or a data set may, with the commands' options for files.

    A column is given by its name, or by its number from 1.

    Attributes:
        path: A data set or a graph's file. It may be left out if `edges` is given.
        edges: This and the next five name loose files, in place of the data set's own. The
            features and the split may be "none".
        header: The tables that have one, where that is ambiguous; and `no_header` those without.
        unlabelled: The labels that mean no label, such as ["NA", -1]; or [] for none.
        directed: Take edges as listed, where a format's custom or a model would mirror them.
    """

    path: FilePath | None = None
    _: KW_ONLY
    edges: FilePath | None = None
    features: FilePath | None = None
    edge_features: FilePath | None = None
    labels: FilePath | None = None
    split: FilePath | None = None
    names: FilePath | None = None
    format: Literal["edges", "mtx", "metis", "pajek", "dimacs", "gml", "graphml"] | None = None
    ids: Literal["rows", "from-1", "names"] | None = None
    row_order: Literal["ids", "table"] | None = None
    edge_array: Literal["2xE", "Ex2"] | None = None
    split_index: int | None = None
    source_column: Column | None = None
    target_column: Column | None = None
    weight_column: Column | None = None
    id_column: Column | None = None
    feature_columns: Sequence[Column] | None = None
    edge_feature_columns: Sequence[Column] | None = None
    ignore_columns: Sequence[Column] | None = None
    label_columns: Sequence[Column] | None = None
    split_column: Column | None = None
    unlabelled: Sequence[str | int] | None = None
    header: Sequence[Table] | None = None
    no_header: Sequence[Table] | None = None
    decimal: Literal["point", "comma"] | None = None
    comments: bool | None = None
    directed: bool = False
    mgg_weights: bool = False


def is_files(data: Any) -> bool:
    return isinstance(data, str | os.PathLike | Files)


def native_files(data: FilePath | Files) -> _native.Files:
    given = dict(vars(data if isinstance(data, Files) else Files(data)))
    path, *flags = map(given.pop, ("path", "directed", "mgg_weights"))
    options = [
        (
            name.replace("_", "-"),
            os.fsencode(
                existing_path(value) if name in PATHS and value != "none" else spelt(value)
            ),
        )
        for name, value in given.items()
        if value is not None
    ]
    return _native.Files("" if path is None else existing_path(path), options, *flags)


def spelt(value: Any) -> str:
    """As on the command line."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str) or not isinstance(value, Sequence):
        return str(value)
    if not value:
        return "none"
    csv.writer(line := io.StringIO(), lineterminator="").writerow(value)
    return line.getvalue()
