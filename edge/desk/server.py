"""The desk's server: it joins the page, the broker and the `Desk` on one event loop."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web
from paho.mqtt.client import MQTTMessage

from edge.broker import topic
from edge.client import Client
from edge.desk.desk import HEARD, Desk, DeskAction
from edge.desk.messages import CLOSED, PRESENCE_PERIOD_S, DeskPresence
from edge.desk.protocol import StudyProtocol
from edge.desk.run import ScreenMark
from edge.desk.tasks.base import Fields
from edge.settings import Settings
from edge.web.feed import Feed
from edge.web.mqtt import AsyncLink
from edge.web.server import json_response, make_app, read_json, repeating, serve

PAGE = Path(__file__).with_name("page")
TICK_S = 0.5
CLOSING_S = 1.0  # for the last acks; what has none is stored, and sent by the next start


@contextlib.asynccontextmanager
async def desk_service(
    settings: Settings, port: int, assigned: StudyProtocol | None = None, optional: Sequence[StudyProtocol] = ()
) -> AsyncIterator[str]:
    """Serve the station's desk on loopback, and give its address."""
    server = DeskServer(settings, assigned, optional)
    async with server.link, server.sending(), serve(server.app, "127.0.0.1", port) as address:
        try:
            async with repeating(server.tick, TICK_S):
                yield address
        finally:
            server.desk.tick(watched=False)


class DeskServer:
    """A `Desk` with its routes, its live feed and its connections to the broker."""

    def __init__(self, settings: Settings, assigned: StudyProtocol | None, optional: Sequence[StudyProtocol]) -> None:
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._topics = {topic(settings.station, name): name for name in HEARD}
        self._presence_topic = topic(settings.station, DeskPresence.topic)
        self._announced: tuple[bytes, float] = b"", 0.0
        self._shown, self._revision = b"", 0
        self.desk = Desk(settings, self._send, assigned=assigned, optional=optional)
        self.link = AsyncLink(
            settings.mqtt, dict.fromkeys(self._topics, 1), self._hear, will=(self._presence_topic, CLOSED)
        )
        self.app = make_app(PAGE)
        self._feed = Feed(self.app, lambda _: self._state(), TICK_S)
        self.app.add_routes(
            [
                web.get("/clock", self._clock),
                web.get("/estimates", self._estimates),
                web.post("/act", self._act),
                web.post("/mark", self._mark),
            ]
        )

    @contextlib.asynccontextmanager
    async def sending(self) -> AsyncIterator[None]:
        """Keep the connection by which events leave."""
        self._client = Client(self._settings)
        try:
            yield
        finally:
            self.link.publish(self._presence_topic, CLOSED, retain=True)
            await asyncio.to_thread(self._client.close, CLOSING_S)
            self.desk.tick(watched=False)

    def tick(self) -> None:
        if not self.link.connected:
            self.desk.on_disconnect()
        self.desk.tick(watched=self._feed.pages > 0)
        self._announce()

    def _state(self) -> dict[str, Any]:
        """The page's state, numbered, since a reply and the feed can overtake each other."""
        view = self.desk.view()
        if (encoded := msgspec.json.encode(view)) != self._shown:
            self._shown, self._revision = encoded, max(self._revision + 1, time.time_ns() // 1000)
        return {**view, "revision": self._revision}

    def _announce(self) -> None:
        """Publish the presence when it has changed, and before it expires."""
        presence = self.desk.presence(watched=self._feed.pages > 0)
        gist = msgspec.json.encode([presence.open, presence.stage, presence.request])
        last_gist, last_time = self._announced
        if self.link.connected and (gist != last_gist or self._loop.time() >= last_time + PRESENCE_PERIOD_S):
            self._announced = gist, self._loop.time()
            self.link.publish(self._presence_topic, msgspec.json.encode(presence), retain=True)

    def _send(self, event: Fields) -> None:
        def answered() -> None:
            self.desk.on_ack(event, sent.result())
            self._feed.wake()

        sent = self._client.send(event)
        sent.add_done_callback(lambda _: self._loop.call_soon_threadsafe(answered))

    def _hear(self, messages: Sequence[MQTTMessage]) -> None:
        for message in messages:
            self.desk.hear(self._topics[message.topic], message.payload)
        self._feed.wake()
        self._announce()

    async def _clock(self, _: web.Request) -> web.Response:
        return json_response(time.time())

    async def _estimates(self, _: web.Request) -> web.Response:
        return json_response(self.desk.estimates())

    async def _act(self, request: web.Request) -> web.Response:
        near = self.desk.act(await read_json(request, DeskAction))
        self._announce()
        return json_response({"state": self._state(), "near": near})

    async def _mark(self, request: web.Request) -> web.Response:
        if self.desk.mark(await read_json(request, ScreenMark)):
            return json_response(self._state())
        return json_response({"error": "the station has not been heard yet"}, 503)
