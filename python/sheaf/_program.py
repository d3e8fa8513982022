"""Runs the program, shows what it says as it says it, and raises its last words if it fails."""

import codecs
import contextlib
import ctypes
import os
import pty
import shutil
import signal
import subprocess
import sys
import tempfile
import tty
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from ._errors import SheafError

StrPath = str | os.PathLike[str]

ERROR, WARNING = "sheaf: ", "sheaf: warning: "
ERASE_LINE = "\033[K"
PR_SET_PDEATHSIG = 1


def find() -> str:
    name = os.environ.get("SHEAF_PROGRAM") or "sheaf"
    found = shutil.which(name)
    if not found:
        raise SheafError(
            f'cannot find the program "{name}"; install Sheaf, or set SHEAF_PROGRAM to its path'
        )
    return found


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Messages name the files in it without the folder, which is gone when the user reads them."""
    with tempfile.TemporaryDirectory(prefix="sheaf-") as name:
        folder = Path(name).resolve()
        try:
            yield folder
        except SheafError as error:
            error.args = (str(error).replace(f"{folder}{os.sep}", ""),)
            raise


class Messages:
    """Takes the program's standard error. Its error message is kept back, to be raised."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.unfinished = ""
        self.bar_width = 0
        self.error: list[str] = []
        self.latest: deque[str] = deque(maxlen=10)

    def take(self, data: bytes) -> None:
        *lines, self.unfinished = (self.unfinished + self.decoder.decode(data)).split("\n")
        for line in lines:
            self.take_line(line.rpartition(ERASE_LINE)[2])
        bars, _, self.unfinished = self.unfinished.rpartition(ERASE_LINE)
        if bars:
            self.draw(bars.rpartition("\r")[2])

    def take_line(self, line: str) -> None:
        self.latest.append(line)
        if line.startswith(ERROR) and not line.startswith(WARNING):
            self.show(self.error)
            self.error = [line]
        elif self.error and line.startswith(" "):
            self.error.append(line)
        else:
            self.show([*self.error, line])
            self.error = []

    def draw(self, bar: str) -> None:
        """A notebook knows a carriage return, but not the code that erases a line."""
        print(
            "\r" + bar.ljust(self.bar_width), end="" if bar else "\r", file=sys.stderr, flush=True
        )
        self.bar_width = len(bar)

    def show(self, lines: list[str]) -> None:
        for line in lines if self.shown else ():
            if self.bar_width:
                self.draw("")
            print(line, file=sys.stderr, flush=True)

    def failure(self, status: int) -> SheafError:
        if self.error:
            return SheafError("\n".join(self.error).removeprefix(ERROR), status)
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        return SheafError("\n".join([f"the program ended with {ending}", *self.latest]), status)


def open_channel(shown: bool) -> tuple[int, int]:
    """Gives the two ends of standard error. The program draws its bar only on a terminal."""
    if not shown or not ("ipykernel" in sys.modules or sys.stderr.isatty()):
        return os.pipe()
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    return ours, theirs


def relay(channel: int, messages: Messages) -> None:
    while True:
        try:
            data = os.read(channel, 65536)
        except OSError:  # how a terminal says that its other end has closed
            return
        if not data:
            return
        messages.take(data)


def wait(process: "subprocess.Popen[bytes]", channel: int, messages: Messages) -> int:
    """An interrupt is passed on, and raised once the program has ended."""
    try:
        relay(channel, messages)
        return process.wait()
    except KeyboardInterrupt:
        process.send_signal(signal.SIGINT)
        wait(process, channel, messages)
        raise


def call(*words: StrPath, output: Path | None = None, shown: bool = True) -> None:
    """Standard output goes to the file `output`, or else with the messages."""
    command = [find(), *words]
    prctl = ctypes.CDLL(None).prctl
    messages = Messages(shown)
    with contextlib.ExitStack() as stack:
        ours, theirs = open_channel(shown)
        stack.callback(os.close, ours)
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context(output.open("wb")) if output else theirs,
                stderr=theirs,
                # Otherwise Ctrl-C would reach it twice, and the second ends it unsaved.
                start_new_session=True,
                # It stops if this process dies, as when a notebook's kernel restarts.
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM)),
            )
        finally:
            os.close(theirs)
        stack.enter_context(process)
        stack.callback(process.terminate)
        status = wait(process, ours, messages)
    if status:
        raise messages.failure(status)
    messages.show(messages.error)
