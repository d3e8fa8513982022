"""Training, and what can be done with its result."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _frames, _job, _program
from ._errors import SheafError
from ._frames import Data
from ._program import StrPath

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch.nn import Module


def flags(**values: object) -> list[str]:
    """Leaves out those that are None or False."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in values.items()
        if value is not None and value is not False
    ]


def absolute(path: StrPath | None) -> str | None:
    return None if path is None else os.path.abspath(path)


class Run:
    """A run's folder, whether `train` or the command line made it."""

    def __init__(self, path: StrPath = "run") -> None:
        self.path = Path(path).absolute()
        if not (self.path / "job.json").is_file():
            raise SheafError(f"{os.fspath(path)} holds no run")

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def summary(self) -> dict[str, Any]:
        """The run's summary.json: its steps, speed and validation metrics."""
        path = self.path / "summary.json"
        if not path.is_file():
            raise SheafError(f"{self.path} has no summary, since its job has not ended")
        return dict(json.loads(path.read_bytes()))

    def predict(
        self, data: Data, *, raw: bool = False, keep: Sequence[str] = (), tower: str | None = None
    ) -> "DataFrame":
        """The columns of `sheaf predict`, under the index of `data` if that is a DataFrame."""
        import pandas as pd

        keep = [keep] if isinstance(keep, str) else keep
        kept = ",".join('"' + name.replace('"', '""') + '"' for name in keep)
        options = flags(raw=raw, keep=kept or None, tower=tower)
        with _program.scratch_folder() as folder:
            files, output = _frames.files_of(data, folder / "data"), folder / "predictions"
            _program.call("predict", self.path, *files, *options, output=output)
            table = pd.read_csv(
                output,
                converters=dict.fromkeys(range(len(keep)), str),
                float_precision="round_trip",
            )
        table = table.astype(dict.fromkeys(table.columns[len(keep) :], float))
        if isinstance(data, pd.DataFrame) and len(data) == len(table):
            table.index = data.index
        return table

    def evaluate(
        self, data: Data, *, group_by: str | None = None, top: Sequence[int] = ()
    ) -> dict[str, Any]:
        """The metrics of `sheaf eval`."""
        options = flags(group_by=group_by, top=",".join(map(str, top)) or None)
        with _program.scratch_folder() as folder:
            files, output = _frames.files_of(data, folder / "data"), folder / "metrics"
            _program.call("eval", self.path, *files, *options, output=output)
            return dict(json.loads(output.read_bytes()))

    def load_into(self, model: "Module") -> dict[str, dict[str, int]]:
        """Puts the trained weights and statistics into the module that was exported.

        A growing table's Embedding is resized, and the result gives its row for each id, by the
        parameter's name. Row 0 is zeros, for padding and for unseen ids.
        """
        from ._torch.weights import load_into

        return load_into(self.path, model)


def train(
    job: Mapping[str, Any] | StrPath,
    data: "Data | None" = None,
    valid: "Data | None" = None,
    *,
    workers: int | None = None,
    servers: int | None = None,
    out: StrPath = "run",
    resume: bool = False,
    from_run: StrPath | None = None,
    quiet: bool = False,
) -> Run:
    """Runs `sheaf train`, and raises SheafError with its message if that fails.

    `job` is a job file, or a dict of the same keys. `data` and `valid` are DataFrames or paths, and
    take the place of its data.train and data.valid. An interrupt stops the job, waits for its
    checkpoint and is then raised; `resume` goes on from there.
    """
    options = flags(workers=workers, servers=servers, out=os.fspath(out), resume=resume)
    options += flags(**{"from": absolute(from_run)})
    with _program.scratch_folder() as folder:
        file = _job.write(job, folder / "job") if isinstance(job, Mapping) else os.path.abspath(job)
        for key, name, rows in (("train", "data", data), ("valid", "valid", valid)):
            if rows is not None:
                files = json.dumps(_frames.files_of(rows, folder / name), ensure_ascii=False)
                options.append(f"--set=data.{key}={files}")
        if valid is not None:
            options += ["--set=data.valid_fraction=null", "--set=data.valid_last=null"]
        _program.call("train", file, *options, shown=not quiet)
    return Run(out)
