"""A real `Station` on simulated time, with a broker in memory that can fail, and a disk that can fill."""

import errno
import json
import os
import time
from collections import deque
from concurrent.futures import Future
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from edge.daemon import sitting, state_writer
from edge.daemon.station import Station
from edge.daemon.store import Store
from edge.settings import parse_settings
from firmware_bridge.devices.base import DeviceStatus

UNIX_START = 1.8e9


class Killed(BaseException):
    """The daemon's process ends here."""


class Machine:
    """The clocks, the disk and the threads of the computer that the stations run on."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.now, self.boot, self.suspended_s = folder, 1000.0, "first", 0.0
        self.disk_full = False
        self.writes_until_kill = None
        write = Store.write

        def fallible_write(store, file, state):
            if self.writes_until_kill is not None:
                self.writes_until_kill -= 1
                if self.writes_until_kill < 0:
                    raise Killed
            if self.disk_full:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            write(store, file, state)

        monkeypatch.setattr(Store, "write", fallible_write)
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(time, "time", lambda: UNIX_START + self.now)
        monkeypatch.setattr(os, "fsync", lambda _: None)
        monkeypatch.setattr(sitting, "boot_id", lambda: self.boot)
        monkeypatch.setattr(sitting, "suspended_s", lambda: self.suspended_s)
        monkeypatch.setattr(state_writer, "ThreadPoolExecutor", lambda *_: self)

    def submit(self, job, *arguments):
        future = Future()
        try:
            future.set_result(job(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def shutdown(self, wait):
        pass

    def desk(self, station="desk-1", reuses_ids=False, **settings):
        return Desk(self, parse_settings({"station": station, "state_dir": str(self.folder), **settings}), reuses_ids)

    def everything_stored(self):
        return b"".join(bytes(file) + file.read_bytes() for file in self.folder.rglob("*") if file.is_file())


class Wire:
    """A station's connection, as the broker below sees it."""

    def __init__(self, listener):
        self.listener = listener
        self.connected, self.connections, self.published, self.refusal = False, 0, 0, None
        self.unconfirmed = {}
        self.sent = deque()  # on their way to the broker

    def stalled(self, now):
        return False

    def publish(self, name, payload, *, retain=False):
        if self.connected:
            self.published += 1
            self.unconfirmed[self.published] = name, payload
            self.sent.append((self.published, name, payload))

    def publish_once(self, name, payload):
        if self.connected:
            self.sent.append((None, name, payload))

    def confirm(self, connection, packet_id):
        if self.connected and connection == self.connections:
            self.sent.append((packet_id, None, None))

    def close(self, announce):
        pass


class Headset:
    """A device that gives what a test, or a simulated operator, hands it."""

    def __init__(self, desk):
        self.desk, self.items, self.sittings = desk, [], []

    def read(self):
        items, self.items = self.items, []
        return items + (self.desk.wearer.advance(self.desk.machine.now) if self.desk.wearer else [])

    def status(self):
        return DeviceStatus(source="simulated", state="streaming", identity="headset")

    def sign_in(self, operator, identity=None):
        self.sittings.append((operator, identity))

    def close(self):
        pass


class Desk:
    """One station with its broker, which keeps its session and has 20 messages in flight at most."""

    def __init__(self, machine, settings, reuses_ids):
        self.machine, self.settings, self.reuses_ids = machine, settings, reuses_ids
        self.heard = []  # (topic, message)
        self.queue = deque()  # (topic, payload, the packet id if it has been sent before)
        self.in_flight = {}
        self.last_id, self.has_session, self.broker_up = 0, False, True
        self.station = self.wire = self.wearer = None
        self.start()

    def start(self):
        self.headset = Headset(self)
        devices = dict.fromkeys(self.settings.signals[:1] or ["markers"], self.headset)
        self.station = Station(self.settings, lambda *_: devices, lambda: None, self._connect)
        return self

    def stop(self):
        self.station.close()
        self._upload()
        self.kill()

    def kill(self):
        """What the process had not written is lost, and its locks are free."""
        for link in Path("/proc/self/fd").iterdir():
            target = os.path.realpath(link)
            if target.startswith(str(self.machine.folder)) and (self.settings.station in target or ".xdf" in target):
                with Path(os.devnull).open("w") as null:
                    os.dup2(null.fileno(), int(link.name))
        self.disconnect()
        self.station = None
        return self

    def disconnect(self, *, lose_session=False):
        if self.wire:
            self.wire.connected = False
            self.wire.sent.clear()
        self.queue.extendleft((*message, packet_id) for packet_id, message in reversed(self.in_flight.items()))
        self.in_flight = {}
        if lose_session:
            self.queue.clear()
            self.last_id, self.has_session = 0, False

    def post(self, event):
        if self.has_session and self.broker_up:
            self.queue.append(("events", json.dumps(event).encode(), None))

    def send(self, **event):
        """Send an event to a running station, and return its ack or None."""
        self.settle()
        acks = len(self.on("ack"))
        self.post(event)
        self.settle()
        return next(iter(self.on("ack")[acks:]), None)

    def step(self):
        """One turn of the broker, and one of the station's loop."""
        if self.station is None:
            return
        wire = self.wire
        if self.broker_up and not wire.connected:
            self.machine.now += 0.01
            wire.connected, wire.connections = True, wire.connections + 1
            resumed, self.has_session = self.has_session, True
            wire.listener.on_connect(resumed)
        self._upload()
        while wire.connected and self.queue and len(self.in_flight) < 20:
            self._deliver(*self.queue.popleft())
        self.station.serve_events(self.machine.now, woken=True)

    def settle(self):
        for _ in range(5):
            self.step()
        while self.wire.connected and self.station and (self.queue or self.wire.sent):
            self.step()

    def wait(self, seconds, hop_s=0.25):
        for _ in range(round(seconds / hop_s)):
            self.machine.now += hop_s
            self.station.serve_signals(self.machine.now)
            self.step()
        self.settle()
        return self

    def on(self, topic, **fields):
        return [m for name, m in self.heard if name == topic and all(m.get(key) == fields[key] for key in fields)]

    def last(self, topic):
        self.settle()
        return self.on(topic)[-1]

    def _connect(self, settings, station, listener, wake):
        self.wire = Wire(listener)
        return self.wire

    def _upload(self):
        while self.wire.sent:
            number, topic, payload = self.wire.sent.popleft()
            if topic is None:
                assert number == next(iter(self.in_flight)), "PUBACKs go in the order of arrival"
                del self.in_flight[number]
                continue
            self.wire.unconfirmed.pop(number, None)
            self.heard.append((topic, json.loads(payload)))
            if topic == "status":
                self.queue.append((topic, payload, None))

    def _deliver(self, topic, payload, packet_id):
        if self.reuses_ids:
            number = min(set(range(1, 22)) - set(self.in_flight))
        else:
            number = packet_id or self.last_id + 1
            self.last_id = max(self.last_id, number)
        message = MQTTMessage(number, topic.encode())
        message.payload, message.qos, message.dup = payload, 1, packet_id is not None
        self.in_flight[number] = topic, payload
        self.wire.listener.on_message(topic, message)
