import io

import msgspec
from rich.console import Console

from edge.console.board import Board
from edge.console.terminal import render
from edge.messages import Confidence, Trust, Workload
from tests.support.stations import status_of


class Desk:
    """A board on simulated time, and one station whose clock is `skew_s` ahead."""

    def __init__(self, skew_s=0.0):
        self.now, self.skew_s = 1000.0, skew_s
        self.board = Board(lambda: self.now)

    def hear(self, message, retained=False):
        self.board.hear(f"opstate/v1/desk-1/{message.topic}", msgspec.json.encode(message), retained)

    def status(self, retained=False, **fields):
        self.hear(status_of("desk-1", self.now + self.skew_s, **fields), retained)

    def estimate(self, kind, lasts_s=None, **fields):
        time = self.now + self.skew_s
        fields = {"run": "r", "operator": "op-1", "valid": True, "value": 0.1, "seq": round(time), **fields}
        self.hear(kind(time=time, expires=lasts_s and time + lasts_s, **fields))

    def states(self):
        view = self.board.views()[0]
        return view.state, view.readings["trust"].state, view.readings["workload"].state

    def screen(self):
        screen = Console(file=io.StringIO(), width=160)
        screen.print(render(self.board.views(), ""))
        return screen.file.getvalue()


def test_a_figure_goes_stale_then_its_station_does_even_with_a_wrong_clock():
    for skew_s in (0, -3600, 3600):
        desk = Desk(skew_s)
        desk.status()
        desk.estimate(Trust)
        desk.estimate(Workload, lasts_s=2)
        assert desk.states() == ("online", "valid", "valid")
        desk.now += 3
        assert desk.states() == ("online", "valid", "stale")
        desk.now += 4
        assert desk.states() == ("stale",) * 3
        assert "0.10" not in desk.screen()


def test_what_is_retained_from_an_offline_station_or_an_earlier_run_is_not_shown():
    desk = Desk()
    desk.estimate(Trust)
    desk.board.hear("opstate/v1/desk-1/status", b'{"online": false}', True)
    assert desk.states() == ("offline",) * 3
    desk.status(run="later")
    assert desk.states() == ("online", "stale", "none")


def test_one_operators_figures_are_never_shown_for_the_next():
    desk = Desk()
    desk.status()
    desk.estimate(Workload)
    desk.estimate(Confidence, review=True, event="d-1")
    desk.estimate(Confidence, review=True, event="d-1")  # QoS 1 can repeat a message
    assert len(desk.board.views()[0].reviews) == 1
    desk.estimate(Trust, operator="op-2")
    desk.estimate(Confidence, review=True, event="d-2")
    view = desk.board.views("desk-1")[0]
    assert (view.readings["workload"].state, view.reviews, view.workload_history) == ("none", [], [])


def test_foreign_payloads_are_ignored():
    desk = Desk()
    desk.status()
    for payload in (b"\xff", b"[]", b'{"online": true}', b'{"time": 1, "value": 9}', b'{"time": 1, "valid": true}'):
        for topic in ("status", "trust", "other"):
            desk.board.hear(f"opstate/v1/desk-1/{topic}", payload)
    assert desk.states() == ("online", "none", "none")
    assert "nothing yet" in desk.screen()


def test_the_terminal_names_faults_and_cures_and_keeps_text_as_text():
    desk = Desk()
    desk.status(operator="[red]x", channels={"Fz": "good", "O1": "flat"}, baseline="none")
    desk.estimate(Workload, valid=False, value=None, reason="no_baseline")
    screen = desk.screen()
    assert all(text in screen for text in ("[red]x", "O1 flat", "no_baseline", "opstate send baseline"))
