"""A real RabbitMQ on loopback. Unlike Mosquitto, it starts its packet ids afresh at each connection."""

import os
import shutil
import signal
import socket
import subprocess

from tests.support import eventually
from tests.support.broker import free_port


class RabbitMq:
    def __init__(self, folder):
        folder.mkdir(parents=True)
        self.port, self._folder, self._processes = free_port(), folder, []
        (folder / "plugins").write_text("[rabbitmq_mqtt].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
        )

    @staticmethod
    def program():
        return shutil.which("rabbitmq-server", path=os.environ.get("OPSTATE_RABBITMQ_BIN"))

    def __enter__(self):
        folder = self._folder
        env = {
            "PATH": f"{os.path.dirname(self.program())}:{os.environ['PATH']}",  # noqa: PTH120
            "HOME": folder,
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": free_port(),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
            "RABBITMQ_MNESIA_BASE": folder / "data",
            "RABBITMQ_LOG_BASE": folder / "log",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        options = {"env": {name: str(value) for name, value in env.items()}, "start_new_session": True}
        with (folder / "output").open("w") as log:
            for command in ("epmd", self.program()):  # Erlang's port mapper would otherwise outlive the test
                self._processes.append(subprocess.Popen([command], stdout=log, stderr=log, **options))
        eventually(self._listening, 150)
        return self

    def _listening(self):
        assert self._processes[-1].poll() is None, (self._folder / "output").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __exit__(self, *_):
        for process in self._processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
