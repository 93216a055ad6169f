"""The board as a web page, with two buttons that send events."""

from __future__ import annotations

import ipaddress
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec
from paho.mqtt.client import Client

from edge.console.board import Board
from edge.console.sender import send_event
from firmware_bridge import UserError
from firmware_bridge.events import MAX_EVENT_BYTES, Baseline, Name, Operator, explain

_PAGE = Path(__file__).parent / "page"
_FILES = {
    "/": ("index.html", "text/html"),
    "/console.css": ("console.css", "text/css"),
    "/console.js": ("console.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Order(msgspec.Struct, forbid_unknown_fields=True):
    station: Name
    event: Operator | Baseline


class _Server(ThreadingMixIn, HTTPServer):
    daemon_threads = True

    def __init__(self, host: str, port: int, board: Board, client: Client, notice: str) -> None:
        self.host, self.board, self.client, self.notice = host, board, client, notice
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would ask DNS for this machine's name

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that hangs up is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if not self._host_is_ours():
            self._refuse(HTTPStatus.FORBIDDEN, "open the console by its own address")
        elif url.path == "/stations":
            views = self.server.board.views(parse_qs(url.query).get("detailed", [""])[0])
            connected = self.server.client.is_connected()
            self._answer(msgspec.json.encode({"connected": connected, "notice": self.server.notice, "stations": views}))
        elif url.path in _FILES:
            name, kind = _FILES[url.path]
            self._answer((_PAGE / name).read_bytes(), kind)
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "no such page")

    def do_POST(self) -> None:
        # A browser names the page that a POST comes from, and no page can forge that.
        if not self._host_is_ours() or self.headers["Origin"] != f"http://{self.headers['Host']}":
            return self._refuse(HTTPStatus.FORBIDDEN, "only the console's own page may send events")
        if self.path != "/events":
            return self._refuse(HTTPStatus.NOT_FOUND, "no such page")
        try:
            length = int(self.headers.get("Content-Length", 0))
            order = msgspec.json.decode(self.rfile.read(max(0, min(length, MAX_EVENT_BYTES))), type=_Order)
        except ValueError as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, explain(error))
        if not self.server.client.is_connected():
            return self._refuse(HTTPStatus.BAD_GATEWAY, "the console has lost the broker")
        try:
            return self._answer(msgspec.json.encode(send_event(self.server.client, order.station, order.event)))
        except UserError as error:
            return self._refuse(HTTPStatus.GATEWAY_TIMEOUT, str(error))

    def log_message(self, format: str, *args: Any) -> None:
        """The page asks twice a second, so requests are not logged."""

    def _host_is_ours(self) -> bool:
        """Another site could point a name of its own at this address, so only addresses and our own name pass."""
        try:
            host = urlsplit(f"//{self.headers['Host']}").hostname or ""
            return host in ("localhost", self.server.host) or bool(ipaddress.ip_address(host))
        except ValueError:
            return False

    def _refuse(self, code: HTTPStatus, reason: str) -> None:
        self._answer(msgspec.json.encode({"result": "refused", "reason": reason}), code=code)

    def _answer(self, body: bytes, kind: str = "application/json", code: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(code)
        for name, value in {**_HEADERS, "Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serve(board: Board, client: Client, host: str, port: int, notice: str = "") -> Iterator[str]:
    """Serve the page on a thread, and give its address."""
    try:
        server = _Server(host, port, board, client, notice)
    except OSError as error:
        raise UserError(
            f"the console cannot listen on {host}:{port} ({error.strerror}); choose another --port"
        ) from None
    threading.Thread(target=server.serve_forever, args=(0.2,), name="console", daemon=True).start()
    try:
        yield f"http://{host}:{server.server_address[1]}/"
    finally:
        server.shutdown()
        server.server_close()
