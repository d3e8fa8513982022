"""What the package raises and warns of."""


class SheafError(RuntimeError):
    """Sheaf's own message. `status` is 2 for a bad job, model or data, and 1 for a failure."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


class ExportError(SheafError):
    """Sheaf cannot train the module as PyTorch would."""


class ExportWarning(UserWarning):
    """The exported model may not do all that the module's author meant."""
