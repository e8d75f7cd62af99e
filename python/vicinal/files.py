"""Files, and how they are to be read."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Protocol

from vicinal import _native
from vicinal._arrays import existing_path
from vicinal._frames import is_frame, stage, tables_of
from vicinal.errors import InputError


class Frame(Protocol):
    """A table of pandas, Polars or Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


FilePath = str | os.PathLike[str]
Source = FilePath | Frame
Column = str | int
Table = Literal["edges", "features", "labels", "split", "names", "edge-features"]
PATHS = "edges", "features", "edge_features", "labels", "split", "names", "graphs"


@dataclass(frozen=True)
class Files:
    """Stands wherever the path of a graph or a data set may, with the commands' options for files.

    A column is given by its name, or by its number from 1.

    Attributes:
        path: A data set or a graph's file; or frames under the names that a data set's files have,
            such as `{"nodes": accounts, "edges": payments}`. `edges` may stand in for it.
        edges: This and the next six are loose files or frames, in place of the data set's own. The
            features and the split may be "none".
        header: The tables that have one, where that is ambiguous; and `no_header` those without.
        unlabelled: The labels that mean no label, such as ["NA", -1]; or [] for none.
        directed: Take edges as listed, where a format's custom or a model would mirror them.
    """

    path: Source | Mapping[Any, Any] | None = None
    _: KW_ONLY
    edges: Source | None = None
    features: Source | None = None
    edge_features: Source | None = None
    labels: Source | None = None
    split: Source | None = None
    names: Source | None = None
    graphs: Source | None = None
    format: Literal["edges", "mtx", "metis", "pajek", "dimacs", "gml", "graphml"] | None = None
    ids: Literal["rows", "from-1", "names"] | None = None
    row_order: Literal["ids", "table"] | None = None
    edge_array: Literal["2xE", "Ex2"] | None = None
    split_index: int | Literal["all"] | None = None
    time_column: Column | Sequence[Column] | None = None
    split_at: Sequence[Any] | None = None
    node_types: Sequence[str] | None = None
    link_relations: Sequence[str] | None = None
    unknown_edges: Literal["refuse", "drop"] | None = None
    source_column: Column | None = None
    target_column: Column | None = None
    weight_column: Column | None = None
    relation_column: Column | None = None
    id_column: Column | None = None
    feature_columns: Sequence[Column] | None = None
    edge_feature_columns: Sequence[Column] | None = None
    ignore_columns: Sequence[Column] | None = None
    date_columns: Sequence[Column] | None = None
    label_columns: Sequence[Column] | None = None
    split_column: Column | None = None
    unlabelled: Sequence[str | int] | None = None
    header: Sequence[Table] | None = None
    no_header: Sequence[Table] | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    comments: bool | None = None
    directed: bool = False
    mgg_weights: bool = False


def is_files(data: Any) -> bool:
    is_tables = isinstance(data, dict) and "edge_index" not in data
    return isinstance(data, str | os.PathLike | Files) or is_frame(data) or is_tables


def first_frame(data: Any) -> Any:
    """Or None."""
    inner = vars(data) if isinstance(data, Files) else data
    if not isinstance(inner, dict):
        return data if is_frame(data) else None
    return next((frame for frame in map(first_frame, inner.values()) if frame is not None), None)


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for frames. Errors name those as they were given, without it."""
    with TemporaryDirectory(prefix="vicinal-") as folder:
        try:
            yield Path(folder)
        except InputError as error:
            message = re.sub(rf"{re.escape(folder)}/(given/)?(.+?)\.arrow", r"\2", str(error))
            error.args = (message.replace(f"{folder}/", "").replace(folder, "the frames"),)
            raise


def native_files(data: Any, folder: Path) -> _native.Files:
    """Frames among them are put in `folder`."""
    given = dict(vars(data if isinstance(data, Files) else Files(data)))
    path, directed, mgg_weights = map(given.pop, ("path", "directed", "mgg_weights"))
    if is_frame(path):
        path = {"edges": path}
    if isinstance(path, Mapping):
        for name, frame in tables_of(path):
            stage(frame, folder, name)
        path = folder
    for name in PATHS:
        if is_frame(given[name]):
            given[name] = stage(given[name], folder, f"given/{name}")
        elif given[name] not in (None, "none"):
            given[name] = existing_path(given[name])
    options = [
        (name.replace("_", "-"), os.fsencode(spelt(value)))
        for name, value in given.items()
        if value is not None
    ]
    path = "" if path is None else existing_path(path)
    return _native.Files(path, options, directed, mgg_weights, folder)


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
