"""Loading liblsl with its discovery confined, and finding streams."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from firmware_bridge import UserError
from firmware_bridge.channels import Column

STREAM_TYPES = {
    "eeg": ("eeg", "exg"),
    "gaze": ("gaze", "eyetracker", "eyetracking"),
    "markers": ("markers", "marker", "events", "stringmarker"),
}
_RESOLVE_S = 0.6  # liblsl asks the known peers half a second after its first, multicast, question
THOROUGH_S = 1.5  # where a stream that answers late must not be missed

# Without KnownPeers, liblsl 1.17 finds only one of several outlets on this machine.
_CONFINED = """\
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
[ports]
IPv6 = disable
[lab]
KnownPeers = {{{peers}}}
[log]
level = -3
"""

_hosts: set[str] = set()
_loading = threading.Lock()


def allow_hosts(hosts: Iterable[str]) -> None:
    """Also look for streams on these hosts. liblsl is configured once for the whole process, at its first use."""
    _hosts.update(hosts)


def load_pylsl() -> Any:
    """The pylsl module. Where no hosts are named, a file in $LSLAPICFG takes the place of our confinement."""
    with _loading:
        return _load()


@functools.cache
def _load() -> Any:
    try:
        import pylsl

        if _hosts or not Path(os.environ.get("LSLAPICFG", "")).is_file():
            pylsl.set_config_content(_CONFINED.format(peers=", ".join(["127.0.0.1", *sorted(_hosts)])))
    except RuntimeError:  # pylsl carries no library on ARM; an old library raises NotImplementedError
        raise UserError("liblsl 1.17.7 or later was not found; install it and set PYLSL_LIB to its path") from None
    return pylsl


def find_streams(wait_s: float = _RESOLVE_S) -> list[Any]:
    """Every stream in reach, once each."""
    return list({stream.uid(): stream for stream in load_pylsl().resolve_streams(wait_s)}.values())


def of_kind(streams: list[Any], kind: str) -> list[Any]:
    return [stream for stream in streams if stream.type().strip().lower() in STREAM_TYPES[kind]]


def describe_columns(info: Any) -> list[Column]:
    """The channels of a stream's full description. Those that it leaves out are blank."""
    columns = []
    channel = info.desc().child("channels").child("channel")
    for _ in range(info.channel_count()):
        label = channel.child_value("label") or channel.child_value("name")
        columns.append(Column(label, *map(channel.child_value, ("type", "unit", "eye"))))
        channel = channel.next_sibling()
    return columns
