"""Finds the line of the user's code that is running, for messages."""

import ast
import concurrent.futures
import inspect
import linecache
import os
import traceback
from dataclasses import dataclass

import torch

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
PYTORCH = os.path.dirname(torch.__file__) + os.sep
THREADS = os.path.dirname(concurrent.futures.__file__) + os.sep


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    is_direct: bool  # the call came from this line itself, and not through PyTorch's Python code

    @staticmethod
    def running() -> "Line":
        is_direct = True
        for frame, number in traceback.walk_stack(inspect.currentframe()):
            file = frame.f_code.co_filename
            if not file.startswith((PACKAGE, PYTORCH)):
                return Line(file, number, is_direct)
            is_direct &= not file.startswith(PYTORCH) or file.endswith(
                ("_tensor.py", "overrides.py")
            )
        return Line("", 0, False)

    @staticmethod
    def that_raised(error: Exception) -> "Line":
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if not frame.filename.startswith((PACKAGE, PYTORCH, THREADS)):
                return Line(frame.filename, frame.lineno or 0, False)
        return Line("", 0, False)

    def __str__(self) -> str:
        """The start of a message."""
        return f"{self.file}:{self.number}: " if self.file else ""

    def only_checks(self) -> bool:
        """Whether it is in an assert, or in the condition of an `if` that can only raise."""
        try:
            nodes = ast.walk(ast.parse("".join(linecache.getlines(self.file))))
        except SyntaxError:
            return False
        return any(
            node.lineno <= self.number <= (node.test.end_lineno or 0)
            for node in nodes
            if isinstance(node, ast.Assert)
            or (isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise))
        )
