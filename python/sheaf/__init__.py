"""Drives the Sheaf program: the one that SHEAF_PROGRAM names, or else `sheaf` on the PATH."""

from typing import TYPE_CHECKING

from ._errors import ExportError, ExportWarning, SheafError
from ._run import Run, train

__all__ = ["ExportError", "ExportWarning", "Run", "SheafError", "export", "train"]

if TYPE_CHECKING:
    from ._torch.export import export
else:

    def __getattr__(name):
        """PyTorch is optional and slow to import, so it waits until `export` is asked for."""
        if name != "export":
            raise AttributeError(f"module 'sheaf' has no attribute {name!r}")
        from ._torch.export import export

        return export
