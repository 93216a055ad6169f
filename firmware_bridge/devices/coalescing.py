"""Fewer wake-ups of liblsl's receiving thread, through the low-water mark of its socket.

An outlet sends each chunk as it is pushed, as a rule 50 a second, whatever size the inlet asks for. With the mark at
an eighth of a second the kernel gathers them, which more than halves the cost of receiving.
"""

from __future__ import annotations

import contextlib
import os
import socket
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

GATHER_S = 0.12  # under half a hop, so that no hop comes up empty


class Coalescer:
    """Sets the low-water mark on an open inlet's connection. Where that is not found, it does nothing."""

    def __init__(self, resolved_info: Any, sample_bytes: int) -> None:
        info = ElementTree.fromstring(resolved_info.as_xml())
        self._socket = _connection_to(int(info.findtext("v4data_port") or 0))
        self._sample_bytes = sample_bytes + 1  # each has a tag; any stamp only makes the wait shorter
        self._mark = 1

    def expect(self, rate_hz: float) -> None:
        """Gather samples that come at this rate. With 0, hand over each at once."""
        mark = max(1, int(rate_hz * GATHER_S) * self._sample_bytes)
        if self._socket and mark != self._mark:
            self._mark = mark
            with contextlib.suppress(OSError):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, mark)

    def close(self) -> None:
        if self._socket:
            self._socket.close()


def _connection_to(port: int) -> socket.socket | None:
    """A duplicate of this process's socket to a port, if it has only one. liblsl exposes neither it nor its host."""
    found = []
    for link in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):
            if link.is_socket():
                with socket.socket(fileno=os.dup(int(link.name))) as each:
                    if each.getpeername()[1:2] == (port,):
                        # Not `each.dup()`, which makes the connection blocking: liblsl could then never close it.
                        found.append(socket.socket(fileno=os.dup(each.fileno())))
    for each in found if len(found) > 1 else ():
        each.close()
    return found[0] if len(found) == 1 else None
