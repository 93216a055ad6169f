"""Loading liblsl with its discovery confined, finding streams, and opening them."""

from __future__ import annotations

import configparser
import contextlib
import functools
import io
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from firmware_bridge import UserError
from firmware_bridge.columns import Column
from firmware_bridge.devices.driver import DeviceAbsentError
from firmware_bridge.headers import MAX_CHANNELS, StreamHeader, make_header, parse_header

ANSWER_S = 2.0  # every call to an outlet has this limit: without one, liblsl waits for ever on a dead outlet
QUICK_S = 0.2  # one round of discovery
THOROUGH_S = 0.6  # several, where a stream that answers late must not be missed

_CONFIG_FILES = ("lsl_api.cfg", "~/lsl_api/lsl_api.cfg", "/etc/lsl_api/lsl_api.cfg")  # in liblsl's own order
# By default liblsl asks the known peers only half a second after its multicast question.
# It also sets five seconds of samples aside for each inlet, which we empty four times a second.
_TUNING = {"MulticastMinRTT": "0.02", "UnicastMinRTT": "0.2", "InletBufferReserveMs": "750"}
_DEFAULTS = {"tuning": _TUNING, "log": {"level": "-3"}}

_hosts: set[str] = set()
_loading = threading.Lock()


class FoundStream(NamedTuple):
    """A stream in reach. Its header's columns are blank, unless they were needed to tell its kind."""

    header: StreamHeader
    info: Any  # pylsl's


def allow_hosts(hosts: Iterable[str]) -> None:
    """Also look for streams on these hosts. liblsl is configured once for the whole process, at its first use."""
    _hosts.update(hosts)


def load_pylsl() -> Any:
    """The pylsl module, configured."""
    with _loading:
        return _load()


@functools.cache
def _load() -> Any:
    try:
        import pylsl

        pylsl.set_config_content(configuration(_hosts))
    except RuntimeError:  # pylsl carries no library on ARM; an old library raises NotImplementedError
        raise UserError("liblsl 1.17.7 or later was not found; install it and set PYLSL_LIB to its path") from None
    return pylsl


def configuration(hosts: Iterable[str]) -> str:
    """The user's own lsl_api.cfg, for its session and ports, with discovery confined to this machine and `hosts`.

    Where there are no hosts, a file in $LSLAPICFG sets the reach of discovery too.
    """
    config = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=";")
    config.optionxform = str  # type: ignore[assignment,method-assign]
    config.read_dict(_DEFAULTS)
    named = os.environ.get("LSLAPICFG", "")
    file = next((name for name in map(os.path.expanduser, (named, *_CONFIG_FILES)) if os.access(name, os.R_OK)), None)
    try:
        config.read(file or (), encoding="utf-8-sig")
    except (configparser.Error, ValueError) as error:
        raise UserError(f"{Path(file or '').absolute()} cannot be read ({' '.join(str(error).split())})") from None
    if hosts or file != named:
        config.remove_section("multicast")
        # Without KnownPeers, liblsl 1.17 finds only one of several outlets on this machine.
        config.read_dict(
            {
                "multicast": {"ResolveScope": "machine", "ListenAddress": "127.0.0.1"},
                "ports": {"IPv6": "disable"},
                "lab": {"KnownPeers": f"{{{', '.join(['127.0.0.1', *sorted(hosts)])}}}"},
            }
        )
    text = io.StringIO()
    config.write(text)
    return text.getvalue()


def find_streams(wait_s: float = QUICK_S) -> list[FoundStream]:
    """Every stream in reach, once each."""
    pylsl, streams = load_pylsl(), []
    for info in {info.uid(): info for info in pylsl.resolve_streams(wait_s)}.values():
        columns = [Column()] * min(info.channel_count(), MAX_CHANNELS)
        is_text = info.channel_format() == pylsl.cf_string
        described = info.name(), info.type(), info.source_id(), info.nominal_srate(), columns, is_text, info.hostname()
        stream = FoundStream(make_header(*described), info)
        if not stream.header.type and not is_text:
            with contextlib.suppress(UserError):
                stream = FoundStream(full_header(stream), info)
        streams.append(stream)
    return streams


def full_header(stream: FoundStream) -> StreamHeader:
    with open_inlet(stream, 1) as (_, header):
        return header


@contextlib.contextmanager
def open_inlet(stream: FoundStream, buffer_s: int, chunk_size: int = 0) -> Iterator[tuple[Any, StreamHeader]]:
    """An inlet that has yet to be opened, and its full header. A stream that goes raises DeviceAbsentError."""
    pylsl = load_pylsl()
    # With recovery on, liblsl hides a loss; its own dejittering hides gaps. Both stay off.
    inlet = pylsl.StreamInlet(stream.info, buffer_s, chunk_size, recover=False, as_numpy=True)
    try:
        yield inlet, parse_header(inlet.info(ANSWER_S).as_xml())
    except (pylsl.util.LostError, pylsl.util.TimeoutError):
        raise gone(stream.header.name) from None


def gone(name: str | None) -> DeviceAbsentError:
    return DeviceAbsentError(f"the LSL stream {name} has gone; start its program again")


def not_found(kind: str, name: str | None, source_id: str | None, streams: list[FoundStream]) -> DeviceAbsentError:
    wanted = f"named {name}" if name else f"of type {kind}"
    wanted += f" with source id {source_id}" if source_id else ""
    return DeviceAbsentError(
        f"no LSL stream {wanted} (in reach: {list_streams(streams) or 'none'}); "
        f"start its program, or set [{kind}] name or hosts"
    )


def list_streams(streams: Iterable[FoundStream]) -> str:
    """For a message: each one's name and type, and the source id of those that share a name."""
    headers = [stream.header for stream in streams]
    names = [header.name for header in headers]
    texts = (each.identity if names.count(each.name) > 1 else f"{each.name} ({each.type})" for each in headers)
    return ", ".join(sorted(texts))
