"""Hands DataFrames to the program as files: Parquet where that works, and otherwise CSV."""

import csv
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _program
from ._errors import SheafError
from ._program import StrPath

if TYPE_CHECKING:
    from pandas import DataFrame

Data: TypeAlias = "DataFrame | StrPath | Sequence[StrPath]"


@functools.cache
def reads_parquet(program: str) -> bool:
    """It takes pyarrow here, and DuckDB's library beside the program."""
    import pandas as pd

    with _program.scratch_folder() as folder:
        try:
            rows = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5] * 5, "y": [0, 1] * 10})
            rows.to_parquet(folder / "rows")
            _program.call("init", folder / "rows", "--label=y", shown=False)
        except (ImportError, SheafError):
            return False
    return True


def plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def as_text(cell: object) -> object:
    if isinstance(cell, dict):
        cell = [f"{item}:{weight}" for item, weight in cell.items()]
    if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0:
        return json.dumps(cell, ensure_ascii=False, default=plain)
    return cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else cell


def write_csv(frame: "DataFrame", path: Path) -> None:
    frame = frame.copy(deep=False)
    for name in frame.columns[frame.dtypes == "object"]:
        cells = frame[name].to_numpy(copy=True)  # a Series would turn long integers into floats
        cells[:] = [as_text(cell) for cell in cells]
        frame[name] = cells
    frame.to_csv(path, index=False, quoting=csv.QUOTE_ALL, errors="surrogateescape")


def write(frame: "DataFrame", stem: Path) -> Path:
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise SheafError(f'{stem.name}: two columns are named "{twice}"')
    if reads_parquet(_program.find()):
        try:
            frame.to_parquet(stem.with_suffix(".parquet"), index=False)
            return stem.with_suffix(".parquet")
        except (TypeError, ValueError, OverflowError, NotImplementedError):
            pass  # a column mixes types, which only text can hold
    write_csv(frame, stem.with_suffix(".csv"))
    return stem.with_suffix(".csv")


def files_of(data: Data, stem: Path) -> list[str]:
    """Gives absolute paths. A DataFrame is written to `stem` with a suffix."""
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return [str(write(data, stem))]
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(paths, Sequence):
        raise TypeError(f"{stem.name} must be a pandas DataFrame or paths, not {type(data)}")
    return [os.path.abspath(path) for path in paths]
