"""Cuts a TCP stream into messages, by either framing of RFC 6587."""

import re

MAX_MESSAGE_BYTES = 2**18

# A line that merely opens with a number has no priority after it.
_COUNTED = re.compile(rb"([1-9]\d{0,8}) (?=<\d)")


class Frames:
    """A message over the limit comes out in pieces."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._owed = 0
        """What is left of a counted message."""

    def feed(self, more: bytes) -> list[bytes]:
        data, start, frames = self._data, 0, []
        data += more
        while start < len(data):
            if not self._owed and (counted := _COUNTED.match(data, start)):
                self._owed, start = int(counted[1]), counted.end()
            if self._owed:
                end = start + min(self._owed, MAX_MESSAGE_BYTES)
            else:
                end = data.find(b"\n", start, start + MAX_MESSAGE_BYTES) + 1
                end = end or start + MAX_MESSAGE_BYTES
            if end > len(data):
                break
            frames.append(bytes(data[start:end]))
            self._owed, start = max(self._owed - (end - start), 0), end
        del data[:start]
        return frames

    def rest(self) -> bytes:
        """What a connection ended in the middle of."""
        return bytes(self._data)
