"""An MQTT broker inside the process, on loopback. amqtt is fit for a demo only."""

from __future__ import annotations

import asyncio
import logging
import socket
import threading
import warnings
from typing import Any

from firmware_bridge import UserError, install_hint


def start_broker(port: int) -> int:
    """Start it for the life of the process, and return its port. Port 0 takes a free one."""
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise UserError(f"the demo needs its broker; {install_hint('demo')}") from None
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            port = probe.getsockname()[1]
    except OSError as error:
        raise UserError(f"the broker cannot listen on port {port} ({error.strerror}); choose another") from None
    for noisy in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="amqtt")
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    class DemoBroker(Broker):
        """A broker that sends a new client only its own retained messages. amqtt 0.12 sends it everyone's."""

        async def _publish_retained_messages_for_subscription(self, subscription: Any, session: Any) -> None:
            if any(subscriber is session for subscriber, _ in self.subscriptions.get(subscription[0], ())):
                await super()._publish_retained_messages_for_subscription(subscription, session)

    async def start() -> None:
        await DemoBroker(config).start()

    loop = asyncio.new_event_loop()
    loop.run_until_complete(start())
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    return port
