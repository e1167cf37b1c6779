"""Cutting arriving bytes at the last line break, so that a half-written line waits."""

from fxsim.feeds.base import limits

TOO_LONG = b"\0 a line over the limit"  # stands in for one


class WholeLines:
    def __init__(self) -> None:
        self.rest = b""
        self._is_skipping = False

    def add(self, data: bytes) -> bytes:
        """The lines that `data` completes. One that passes the limit is given up at once."""
        if self._is_skipping:
            _, line_break, data = data.partition(b"\n")
            self._is_skipping = not line_break
        end = data.rfind(b"\n") + 1
        whole, self.rest = (self.rest + data[:end], data[end:]) if end else (b"", self.rest + data)
        if len(self.rest) > limits.LINE_BYTES:
            whole, self.rest, self._is_skipping = whole + TOO_LONG + b"\n", b"", True
        return whole
