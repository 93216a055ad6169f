"""A real `opstate run` in a process of its own."""

import signal
import subprocess

from tests.support import OPSTATE


class Daemon:
    """`settings` is TOML that follows the [mqtt] section; `top` goes before it."""

    def __init__(self, folder, port, settings="", top='station = "desk-1"', command=OPSTATE, **options):
        folder.mkdir(parents=True, exist_ok=True)
        self.state_dir = folder / "state"
        self.config = folder / "station.toml"
        self.log = folder / "daemon.log"
        self.config.write_text(f'{top}\nstate_dir = "state"\n[mqtt]\nport = {port}\n{settings}\n')
        self._command = [*command, "run", "--config", self.config]
        self._options = options

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stderr=log, **self._options)
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()
