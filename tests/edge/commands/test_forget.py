"""`opstate forget` against a real broker and daemons."""

import contextlib

from tests.support import opstate
from tests.support.broker import Listener
from tests.support.daemon import Daemon


def everything_in(folder):
    return b"".join(bytes(file) + file.read_bytes() for file in folder.rglob("*") if file.is_file())


def work(listener, name):
    listener.wait("status", online=True)
    listener.send({"type": "operator", "operator": name})
    listener.send({"type": "report", "trust": 0.2, "id": name[-1]})
    listener.wait("ack", id=name[-1])


def test_one_command_reaches_every_station_and_names_the_one_that_is_away(broker, tmp_path):
    with contextlib.ExitStack() as stack:
        listeners, daemons = [], []
        for name in ("desk-1", "desk-2", "desk-3"):
            listeners.append(stack.enter_context(Listener(broker.port, name)))
            settings, top = "[recording]\nenabled = true", f'station = "{name}"'
            daemons.append(stack.enter_context(Daemon(tmp_path / name, broker.port, settings, top)))
        for listener in listeners:
            work(listener, "op-17")
        daemons[2].stop()

        result = opstate("forget", "op-17", "--config", daemons[0].config)
        assert "desk-1 answered" in result.stdout and "desk-2 answered" in result.stdout
        assert result.returncode == 1 and "desk-3 did not answer" in result.stderr
        with Listener(broker.port, "desk-3") as late:
            late.wait("status", online=False)
            assert not late.on("trust")
        daemons[2].start()
        listeners[2].wait("ack", type="forget")
        assert all(b"op-17" not in everything_in(daemon.state_dir) for daemon in daemons)


def test_with_the_station_stopped_it_erases_the_files_and_names_a_near_match(broker, tmp_path):
    with Listener(broker.port) as listener, Daemon(tmp_path, broker.port) as daemon:
        work(listener, "op-17")
        daemon.stop()
        wrong = opstate("forget", "OP-17", "--config", daemon.config)
        assert wrong.returncode == 1 and "near match of that name is op-17" in wrong.stderr
        right = opstate("forget", "op-17", "--config", daemon.config)
        assert right.returncode == 0 and "retained opstate/v1/desk-1/trust" in right.stdout
        assert b"op-17" not in everything_in(daemon.state_dir)
        broker.kill()
        assert opstate("forget", "op-17", "--config", daemon.config).returncode == 0
        assert "cannot be an operator" in opstate("forget", "../stations", "--config", daemon.config).stderr
