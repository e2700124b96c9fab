"""Standard output and standard error, made to notice what they could not write."""

import errno
import io
import os
import sys
from collections.abc import Buffer
from typing import Literal

_READER_LEFT = errno.EINVAL if sys.platform == "win32" else errno.EPIPE


class Output(io.RawIOBase):
    """A stream that writes everything at once, or keeps the `error` and writes no more.

    It raises nothing, so it does not matter who writes: Typer, Rich or a signal's handler.
    """

    error: OSError | None = None

    def __init__(self, raw: io.RawIOBase) -> None:
        self._raw = raw

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._raw.fileno()

    def isatty(self) -> bool:
        return self._raw.isatty()

    def write(self, data: Buffer) -> int:
        rest = whole = memoryview(data)
        try:
            while rest and not self.error:
                rest = rest[self._raw.write(rest) :]
        except OSError as error:
            # A reader such as `head` may leave. Files are still written, and gates still decide.
            if error.errno != _READER_LEFT:
                self.error = error
        return len(whole)


def watch(name: Literal["stdout", "stderr"]) -> Output:
    """Replace a stream of `sys` with one that writes to the `Output` given back."""
    if stream := getattr(sys, name):
        output = Output(getattr(stream.buffer, "raw", stream.buffer))
    else:  # It was closed. Writes must fail, and no file that we open may get its number.
        output = Output(io.FileIO(os.open(os.devnull, os.O_RDONLY), "w"))
    encoding = stream and stream.encoding  # which may lack the letters of a column's name
    setattr(sys, name, io.TextIOWrapper(output, encoding, "backslashreplace", write_through=True))
    return output
