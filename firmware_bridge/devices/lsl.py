"""Inlets for EEG, gaze and markers over the Lab Streaming Layer."""

from __future__ import annotations

import socket
import threading
import time
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from firmware_bridge import UserError
from firmware_bridge.channels import map_eeg
from firmware_bridge.chunks import Floats
from firmware_bridge.clock import Dejitter, RateMeter, StampClock, from_unix
from firmware_bridge.devices import liblsl
from firmware_bridge.devices.base import Device, Reading, Station
from firmware_bridge.devices.link import RATE_TOLERANCE, SILENCE_S, Absent, Inbox, Link
from firmware_bridge.events import Arrival, EventError, decode_marker
from firmware_bridge.gaze import map_gaze
from firmware_bridge.settings import EegSettings, GazeSettings, Section
from firmware_bridge.triggers import SampledMarkers, TriggerChannel

Hosts = tuple[Annotated[str, msgspec.Meta(pattern=r"^[\w.-]+$(?!\n)")], ...]

_ANSWER_S = 2.0  # every call to an outlet has this limit: without one, liblsl waits for ever on a dead outlet
_WATCH_S = 1.0
_BUFFER_S = 10  # for a stream with no rate, liblsl counts hundreds of samples
_GAP_S = 0.1  # below this, a step between stamps may be only the sender's jitter
_MARKERS_HELD = 4000
_OLDEST_MARKER_S = 60.0  # an older stamp is from some other clock


class LslEegSettings(EegSettings, frozen=True, kw_only=True, tag_field="source", tag="lsl"):
    hosts: Hosts = ()

    def open(self, station: Station) -> Device:
        return _EegInlet("eeg", self, station)


class LslGazeSettings(GazeSettings, frozen=True, kw_only=True, tag_field="source", tag="lsl"):
    hosts: Hosts = ()

    def open(self, station: Station) -> Device:
        return _GazeInlet("gaze", self, station)


class LslMarkerSettings(Section, frozen=True, kw_only=True, tag_field="source", tag="lsl"):
    name: str | None = None
    hosts: Hosts = ()

    def open(self, station: Station) -> Device:
        return _MarkerInlet("markers", self, station)


class _Inlet(Link):
    def __init__(self, kind: str, settings: Any, station: Station) -> None:
        super().__init__("lsl", station)
        liblsl.allow_hosts(settings.hosts)
        self._kind = kind
        self._settings = settings
        self._remote = False
        self._correction_s = 0.0  # from the outlet's clock to ours

    def _follow(self, inlet: Any, info: Any) -> None:
        """Open the stream and stay with it."""
        raise NotImplementedError

    def _serve(self) -> None:
        pylsl = liblsl.load_pylsl()
        stream = self._choose()
        self._status.name = stream.name()
        self._remote = bool(self._settings.hosts) or stream.hostname() != socket.gethostname()
        # With recovery on, liblsl hides a loss; its own dejittering hides gaps. Both stay off.
        inlet = pylsl.StreamInlet(stream, 100 if self._kind == "markers" else _BUFFER_S, recover=False, as_numpy=True)
        try:
            info = inlet.info(_ANSWER_S)
            self._synchronise(inlet)
            self._follow(inlet, info)
        except (pylsl.util.LostError, pylsl.util.TimeoutError):
            raise Absent(f"the LSL stream {stream.name()} has gone; start its program again") from None

    def _candidates(self, streams: list[Any]) -> list[Any]:
        if self._settings.name is None:
            return liblsl.of_kind(streams, self._kind)
        named = [stream for stream in streams if stream.name() == self._settings.name]
        return liblsl.of_kind(named, self._kind) or named

    def _choose(self) -> Any:
        # To take a stream for the only one of its type is to risk reading someone else's.
        first_choice = self._settings.name is None and self._heard is None
        streams = liblsl.find_streams(liblsl.THOROUGH_S) if first_choice else liblsl.find_streams()
        found = self._candidates(streams)
        if len(found) == 1:
            return found[0]
        listed = ", ".join(sorted(f"{stream.name()} ({stream.type()})" for stream in found or streams)) or "none"
        if found:
            cure = "stop all but one" if self._settings.name else f"set [{self._kind}] name to one of them"
            raise UserError(f"several LSL streams match: {listed}; {cure}")
        wanted = f"named {self._settings.name}" if self._settings.name else f"of type {self._kind}"
        raise Absent(
            f"no LSL stream {wanted} (in reach: {listed}); start its program, or set [{self._kind}] name or hosts"
        )

    def _synchronise(self, inlet: Any) -> None:
        # On this machine liblsl's clock is ours already, and its probing would only cost wake-ups.
        self._correction_s = inlet.time_correction(_ANSWER_S) if self._remote else 0.0

    def _check_replaced(self, info: Any) -> None:
        """A frozen program or a vanished host closes no connection, so look for a successor."""
        found = [stream.uid() for stream in self._candidates(liblsl.find_streams())]
        if found and info.uid() not in found:
            raise Absent(f"the LSL stream {info.name()} was restarted")


class _SignalInlet(_Inlet):
    """The loop pulls straight from liblsl's buffer, so the driver's thread only watches."""

    def __init__(self, kind: str, settings: Any, station: Station) -> None:
        super().__init__(kind, settings, station)
        self._inlet: Any = None
        self._in_use = threading.Lock()  # so that an inlet is destroyed, which can block, on the driver's thread

    def _prepare(self, info: Any) -> None:
        """Read the stream's description."""
        raise NotImplementedError

    def _convert(self, stamps: Floats, samples: NDArray[Any]) -> list[Reading]:
        raise NotImplementedError

    def _follow(self, inlet: Any, info: Any) -> None:
        if inlet.np_dtype is None:
            raise UserError(f"{info.name()} carries text; set [{self._kind}] name to a stream of samples")
        self._prepare(info)
        self._clock, self._meter = StampClock(), RateMeter()
        self._newest = np.nan
        self._settled = False
        self._pull_size = max(256, int(info.nominal_srate() / 2))  # two hops
        inlet.open_stream(_ANSWER_S)
        self._inlet, opened = inlet, time.monotonic()
        try:
            while not self._closed.wait(_WATCH_S):
                if self._inlet is None:
                    raise Absent(self._status.detail or "")
                self._synchronise(inlet)
                if time.monotonic() - max(opened, self._heard or 0.0) > SILENCE_S:
                    self._check_replaced(info)
        finally:
            with self._in_use:
                self._inlet = None

    def _collect(self) -> list[Reading]:
        with self._in_use:
            pulls = self._pull() if self._inlet else None
        if pulls is None:
            return []
        samples, stamps = pulls[0] if len(pulls) == 1 else map(np.concatenate, zip(*pulls, strict=True))
        now = time.monotonic()
        if not len(stamps):
            if self._heard is None or now - self._heard > SILENCE_S:
                raise Absent(f"the LSL stream {self._status.name} sends no samples; check the device and its program")
            return []
        times, keep = self._clock.date(stamps + self._correction_s if self._correction_s else stamps, now)
        self._advice = "its stamps are not on LSL's clock, so its timing is rough" if self._clock.offset_s else None
        times, samples = times[keep], samples[keep]
        return self._convert(times, samples) if len(times) else []

    def _pull(self) -> list[tuple[NDArray[Any], Floats]]:
        try:
            pulls = [self._inlet.pull_chunk(0.0, self._pull_size)]
            while len(pulls[-1][1]) == self._pull_size and len(pulls) <= 2 * _BUFFER_S:
                pulls.append(self._inlet.pull_chunk(0.0, self._pull_size))
        except RuntimeError:
            self._inlet = None
            raise Absent(f"the LSL stream {self._status.name} has gone; start its program again") from None
        return pulls

    def _count_gaps(self, times: Floats, rate_hz: float) -> None:
        least_s = max(_GAP_S, 2 / rate_hz)
        self._settled |= self._status.rate_hz is not None  # until a sender's jitter is known, it looks like loss
        if self._settled and times[-1] - self._newest - len(times) / rate_hz > least_s / 2:
            steps = np.diff(times, prepend=self._newest)
            self._status.lost_samples += int(np.rint(steps[steps > least_s] * rate_hz - 1).sum())
        self._newest = times[-1]


class _EegInlet(_SignalInlet):
    def _prepare(self, info: Any) -> None:
        if info.nominal_srate() <= 0:
            raise UserError(f"{info.name()} declares no sampling rate; set one in the program that sends it")
        self._columns = map_eeg(info.name(), info.nominal_srate(), liblsl.describe_columns(info), self._settings)
        self._codes, self._dejitter = TriggerChannel(), Dejitter(info.nominal_srate())

    def _convert(self, stamps: Floats, samples: NDArray[Any]) -> list[Reading]:
        columns = self._columns
        self._check_rate(stamps, stamps[-1], columns.layout.rate_hz)
        times = self._dejitter.date(stamps)
        self._count_gaps(times, columns.layout.rate_hz)
        readings: list[Reading] = [columns.chunk(times, samples)]
        if columns.trigger is not None and self._station.triggers:
            readings += self._triggered(self._codes.onsets(times, samples[:, columns.trigger]))
        return readings


class _GazeInlet(_SignalInlet):
    def _prepare(self, info: Any) -> None:
        self._columns = map_gaze(info.name(), info.nominal_srate(), liblsl.describe_columns(info), self._settings)
        self._rate_checked = False
        self._dejitter: Dejitter | None = None  # only for a rate that is declared and true: others may be irregular

    def _convert(self, stamps: Floats, samples: NDArray[Any]) -> list[Reading]:
        rate_hz = self._measure_rate(len(stamps), stamps[-1])
        self._flowing()
        if rate_hz and not self._rate_checked:
            self._adopt_rate(rate_hz, stamps)
        if self._columns.layout.rate_hz <= 0:
            return []
        times = self._dejitter.date(stamps) if self._dejitter else stamps
        self._count_gaps(times, self._columns.layout.rate_hz)
        return [self._columns.chunk(times, samples)]

    def _adopt_rate(self, measured_hz: float, times: Floats) -> None:
        """Trackers often declare no rate, and Tobii's connector says 600 Hz whatever the tracker does."""
        layout = self._columns.layout
        step_s = float(np.median(np.diff(times))) if len(times) > 2 else 1 / measured_hz
        self._rate_checked = True
        if min(abs(layout.rate_hz / measured_hz - 1), abs(layout.rate_hz * step_s - 1)) > RATE_TOLERANCE:
            # Rounded coarsely, so that the layout is the same after a reconnection.
            rate_hz = max(round(measured_hz, -1 if measured_hz < 700 else -2), 10.0)
            self._columns = self._columns._replace(layout=msgspec.structs.replace(layout, rate_hz=rate_hz))
        else:
            self._dejitter = Dejitter(layout.rate_hz)


class _MarkerInlet(_Inlet):
    """The driver's thread sleeps in liblsl until a marker comes, and wakes the loop."""

    def __init__(self, kind: str, settings: Any, station: Station) -> None:
        super().__init__(kind, settings, station)
        self._inbox: Inbox[tuple[Any, float, float]] = Inbox(_MARKERS_HELD)  # (marker, stamp, arrival)

    def _follow(self, inlet: Any, info: Any) -> None:
        inlet.open_stream(_ANSWER_S)
        self._flowing()
        rate_hz = info.nominal_srate() if inlet.np_dtype else 0
        codes = SampledMarkers(rate_hz) if rate_hz > 0 else None
        while not self._closed.is_set():
            samples, stamps = inlet.pull_chunk(_ANSWER_S, 64, min_samples=1)
            self._synchronise(inlet)
            found = codes.onsets(stamps, samples[:, 0]) if codes else [*zip(stamps, samples[:, 0], strict=True)]
            for stamp, marker in found:
                self._inbox.put((marker, float(stamp) + self._correction_s, time.monotonic()))
            if found:
                self._status.lost_samples = self._inbox.dropped
                self._station.wake()
            elif self._remote and not len(stamps):
                self._check_replaced(info)

    def _collect(self) -> list[Reading]:
        return [reading for marker in self._inbox.take() for reading in self._interpret(*marker)]

    def _interpret(self, marker: Any, stamp: float, arrived: float) -> list[Reading]:
        happened = min(stamp, arrived) if abs(arrived - stamp) < _OLDEST_MARKER_S else arrived
        if isinstance(marker, bytes):
            try:
                event = decode_marker(marker)
            except EventError as error:
                return [error]
            if event:
                return [Arrival(event, happened if event.time is None else from_unix(event.time), arrived)]
            marker = marker.decode(errors="replace")
        return [*self._station.triggers.arrivals(marker, happened, arrived)]
