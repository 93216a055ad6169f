"""From each shipped protocol to a model that runs live, all in real time. It takes about a quarter of an hour.

A scripted participant sits in Chromium at a real desk, daemon and broker, on simulated signals.
The blocks are shortened. The recordings are trained on as they stand, and a station is then run with the models.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from tests.support.broker import Listener, Mosquitto
from tests.support.browser import open_page
from tests.support.daemon import Daemon
from tests.support.participant import WORN_SETTINGS, WORN_STATION, Participant, desk_at, shipped, write_protocol
from training.workbench import train

REST = {"duration_s": 20}
BRIEF = {"fixation_s": 0.1, "trials": 12}
SEARCHES = {"fixation_s": 0.1, "trials": 3, "normal_duration_s": 1.5, "high_duration_s": 3, "probe_s": 0.7}
# For each protocol: its changes, the people, whether an answer takes a person's time, and the models that it trains.
STUDIES = {
    "n-back": ({"rest": REST, "n_back": {"trials": 10}}, 1, False, ["eeg-workload"]),
    "dot-motion": ({"rest": REST, "dot_motion": {"trials": 20}}, 1, True, ["confidence"]),
    "search-queue": ({"rest": None, "search_queue": SEARCHES}, 3, False, ["workload-dynamics"]),
    "alarm-check": (
        {"rest": REST, "alarm_check": {**BRIEF, "feedback_s": 1.5, "ask_every": 3}},
        3,
        False,
        ["trust-dynamics", "coupled", "gaze-trust"],
    ),
}


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch, "broker")) as broker:
        models = {}
        for name, (changes, people, paced, kinds) in STUDIES.items():
            study = _collect(Path(scratch, name), broker.port, shipped(name, **changes), people, paced)
            for kind in kinds:
                started, models[kind] = time.process_time(), Path(scratch, f"our-{kind}")
                train(kind, study, models[kind], jobs=1)
                yield Row(f"`{kind}` from `{name}`, people: {people}", time.process_time() - started, "s of CPU")
        yield Row("of those models, not running live", len(_unused(Path(scratch), broker.port, models)), "", at_most=0)


def _collect(folder: Path, port: int, table: dict, people: int, paced: bool) -> Path:
    daemon = Daemon(folder, port, f"{WORN_SETTINGS}[recording]\nenabled = true", command=WORN_STATION)
    protocol = write_protocol(folder / f"{folder.name}.toml", table)
    with daemon, desk_at(daemon.config, "--protocol", protocol) as desk, open_page(desk.address) as page:
        page.set_viewport_size({"width": 800, "height": 480})
        for number in range(people):
            person = Participant(page, touch=False, seed=number)
            person.sees("welcome")
            person.sign_in(f"p{number}")
            page.get_by_text("Everything fits").wait_for()
            person.press("Go on")
            if not any(step.get("baseline") for step in table["step"]):
                person.press("Go on without")
            person.start()
            person.run(paced=paced)
            person.sees("finished")
            person.press("Sign out")
        person.sees("welcome")
        daemon.stop()
    return daemon.state_dir / "recordings"


def _unused(folder: Path, port: int, models: dict[str, Path]) -> list[str]:
    """The models that no valid estimate names. Those of simulated people run only when they are allowed by name."""
    chosen = "".join(f'{kind} = "{path}"\n' for kind, path in models.items())
    settings = f"{WORN_SETTINGS}[models]\n{chosen}allow = {[path.name for path in models.values()]}\n"
    with Listener(port) as console, Daemon(folder / "live", port, settings, command=WORN_STATION):
        console.wait("status", online=True)
        console.send({"type": "operator", "operator": "p0"})
        console.send({"type": "baseline", "duration_s": 20})
        time.sleep(22)
        for number in range(12):
            console.send({"type": "prompt", "id": number})
            time.sleep(1)
            console.send({"type": "decision", "id": number, "context": {"coherence": 0.32}})
            console.send({"type": "trial", "automation_correct": number % 4 > 0, "relied": True})
            console.send({"type": "report", "trust": 0.7, "self_confidence": 0.6})
            console.send({"type": "queue", "length": 3})
            time.sleep(2)
    used = {
        label.split("@")[0] for _, message, _ in console.heard if message.get("valid") for label in message["models"]
    }
    return [kind for kind, path in models.items() if path.name not in used]
