"""Data frames, which reach the library's readers of tables as Arrow files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from vicinal.errors import InputError


def is_frame(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")


def arrow() -> Any:
    try:
        import pyarrow
    except ImportError:
        raise ImportError("data frames need pyarrow; pip install pyarrow") from None
    return pyarrow


def tables_of(tables: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Under the names that they would have as files, such as edges/user__likes__artist."""
    for name, table in tables.items():
        stem = "__".join(name) if isinstance(name, tuple) else str(name)
        if isinstance(table, Mapping):
            yield from ((f"{stem}/{inner}", frame) for inner, frame in tables_of(table))
        else:
            yield stem, table


def with_plain_categories(frame: Any) -> Any:
    """pandas.cut's intervals become the words that a CSV would have."""
    if type(frame).__module__.partition(".")[0] != "pandas":
        return frame
    frame = frame.copy(deep=False)
    for place, dtype in enumerate(frame.dtypes):
        if dtype == "category" and dtype.categories.inferred_type == "interval":
            frame.isetitem(place, frame.iloc[:, place].cat.rename_categories(str))
    return frame


def stage(frame: Any, folder: Path, name: str) -> Path:
    """Writes it under `folder`, a batch at a time."""
    if not is_frame(frame):
        raise TypeError(f"{name} is a {type(frame).__name__}; give a pandas, Polars or Arrow table")
    if ".." in Path(name).parts or Path(name).is_absolute():
        raise InputError(f"'{name}' is no name for a table; call it as a data set's file is called")
    path = folder / f"{name}.arrow"
    path.parent.mkdir(parents=True, exist_ok=True)
    pa = arrow()
    try:
        batches = pa.RecordBatchReader.from_stream(with_plain_categories(frame))
        with pa.ipc.new_stream(path, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
    except (pa.ArrowException, ValueError) as error:
        cause = "; ".join(map(str, error.args))
        raise InputError(
            f"{name}: {cause}; give each column a name and a type of its own"
        ) from None
    return path


def read_like(path: Path, example: Any) -> Any:
    """In the library of `example` if that is a frame, or else in pandas."""
    table = arrow().ipc.open_file(arrow().OSFile(str(path))).read_all()
    library = type(example).__module__.partition(".")[0]
    if library == "polars":
        import polars

        return polars.from_arrow(table)
    return table if library == "pyarrow" else table.to_pandas()
