"""Random shifts against a plain model: each acked event counts once, and only for the person who was seated."""

import random
import time
from collections import Counter

import msgspec
import pytest

from edge import assembly
from edge.estimates.base import Estimator
from firmware_bridge.events import Trial
from firmware_bridge.journal.reader import Journal
from tests.support.simulated_station import Killed

PEOPLE = ("op-a", "op-b", "op-c")


class Tally(Estimator):
    """Keeps the serial number of every trial in the profile."""

    name = "tally"

    class Profile(msgspec.Struct):
        serials: list[int]
        version: int = 1

    def __init__(self):
        self.serials = []

    def on_event(self, arrival):
        self.serials += [arrival.event.errors] if isinstance(arrival.event, Trial) else []
        return ()

    def profile(self):
        return self.Profile(list(self.serials))

    def resume(self, profile):
        self.serials = list(profile.serials)


class Shift:
    """A sender, and all that goes wrong around it. A careful sender stamps each event with the time and the person."""

    def __init__(self, machine, seed):
        self.machine, self.chance = machine, random.Random(seed)
        self.careful = self.chance.random() < 0.5
        self.desk = machine.desk(reuses_ids=self.chance.random() < 0.5, recording={"enabled": True})
        self.desk.wait(5)
        self.seated, self.sent, self.owner, self.disk_was_full = None, [], {}, False
        self.sign_in()

    def sign_in(self):
        self.seated = self.chance.choice([*PEOPLE, *PEOPLE, None])
        self.send({"type": "operator", "operator": self.seated, "id": f"in-{len(self.sent)}"})

    def trial(self):
        serial = len(self.owner)
        self.owner[serial] = self.seated
        id = self.chance.choice([{"id": f"t-{serial}"}, {"id": serial % 3}, {}])  # numbers restart in each block
        who = {"operator": self.seated or "nobody"} if self.careful else {}
        self.send({"type": "trial", "errors": serial, **id, **who})

    def send(self, event):
        self.machine.now += 0.01
        self.sent.append({**event, "time": time.time()} if self.careful else event)
        self.desk.post(self.sent[-1])

    def resend(self):
        """Only a careful sender can safely repeat an event that may never have been applied."""
        event = self.chance.choice(self.sent)
        if "id" in event and (self.careful or (isinstance(event["id"], str) and self.acked(event))):
            self.desk.post(event)

    def acked(self, event):
        return any(ack["result"] != "refused" for ack in self.desk.on("ack", id=event["id"]))

    def kill(self):
        self.desk.kill()

    def kill_while_writing(self):
        self.machine.writes_until_kill = self.chance.randrange(4)

    def start(self):
        self.desk.station or self.desk.start()

    def fill_or_free_the_disk(self):
        self.machine.disk_full = not self.machine.disk_full and self.chance.random() < 0.5
        self.disk_was_full |= self.machine.disk_full

    def cut_the_connection(self):
        self.desk.disconnect(lose_session=self.careful and self.chance.random() < 0.3)

    def step(self):
        self.desk.step()

    def wait(self):
        self.desk.station and self.desk.wait(1.25)

    def play(self, moves):
        weights = {self.trial: 10, self.step: 10, self.start: 6, self.resend: 3, self.sign_in: 2, self.wait: 2}
        weights |= dict.fromkeys([self.kill, self.kill_while_writing, self.cut_the_connection], 0.7)
        weights[self.fill_or_free_the_disk] = 0.7
        for move in self.chance.choices(list(weights), list(weights.values()), k=moves):
            try:
                move()
            except Killed:
                self.machine.writes_until_kill = None
                self.desk.kill()
        self.machine.disk_full, self.machine.writes_until_kill = False, None
        self.start()
        self.desk.wait(3)


@pytest.mark.parametrize("seed", [*range(20), 58, 85, 155, 186, 350])
def test_every_acked_event_counts_once_and_only_for_the_person_who_was_seated(machine, monkeypatch, seed):
    tallies = []
    monkeypatch.setattr(assembly, "build_estimators", lambda *_: [tallies.append(Tally()) or tallies[-1]])
    shift = Shift(machine, seed)
    shift.play(200)
    shift.desk.kill().start()
    counted = Counter()
    for name in PEOPLE:
        shift.desk.send(type="operator", operator=None)
        assert shift.desk.send(type="operator", operator=name)["result"] == "applied"
        counted.update((serial, name) for serial in tallies[-1].serials)
    assert all(times == 1 and shift.owner[serial] == name for (serial, name), times in counted.items())

    trials = [event for event in shift.sent if event["type"] == "trial"]
    acked = [event["errors"] for event in trials if isinstance(event.get("id"), str) and shift.acked(event)]
    assert all((serial, shift.owner[serial]) in counted for serial in acked)
    assert len(counted) >= len(shift.desk.on("ack", type="trial", result="applied"))

    recorded = Counter(
        (arrival.event.errors, file.parents[1].name)
        for file in machine.folder.glob("recordings/*/*/*.xdf")
        for arrival in Journal(file).index.events
        if isinstance(arrival.event, Trial)
    )
    assert recorded >= counted if shift.disk_was_full else recorded == counted
