"""Writes a job that is a dict as a file."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

PATH_KEYS = ("data.train", "data.valid", "model.onnx", "runtime.plan")


def is_path(key: str, text: str) -> bool:
    if key == "runtime.providers":
        return "/" in text or text.endswith(".so")
    return key in PATH_KEYS and "://" not in text


def settled(value: Any, key: str) -> Any:
    """The program looks for a job's files beside the job, so they get the working folder."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, Mapping):
        return {name: settled(part, f"{key}.{name}".lstrip(".")) for name, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [settled(item, key) for item in value]
    if isinstance(value, str) and value and is_path(key, value):
        return os.path.abspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{key} cannot be a {type(value).__name__}")


def write(job: Mapping[str, Any], path: Path) -> Path:
    path.write_text(json.dumps(settled(job, ""), indent=2, ensure_ascii=False), "utf-8")
    return path
