"""What a study holds, and what it can train: the account that `opstate-train check` prints."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.table import Table

from edge.estimates.base import Estimator
from edge.messages import Estimate
from edge.signals.base import Frame
from firmware_bridge import UserError
from firmware_bridge.events import Baseline
from training.models import MODELS, find_recipe
from training.studies.features import baseline_source, collect, why_withheld
from training.studies.labels import count_labels, shortfall
from training.studies.study import Study, StudyRecording

Usable = Counter[str]  # how many windows of one kind were USABLE, and how many were withheld for each reason
USABLE = "usable"
RARE = 0.03  # a reason for fewer windows than this is not listed


def count_windows(study: Study) -> list[dict[str, Usable]]:
    """For each take and each kind of frame, what the engine made of the signals."""
    signals = sorted({signal for take in study.recordings for signal in take.signals})
    return [counter.counts for counter in collect(study, _WindowCounter, signals)]


class _WindowCounter(Estimator):
    name = "windows"

    def __init__(self) -> None:
        self.counts: dict[str, Usable] = {}

    def on_frame(self, frame: Frame) -> Sequence[Estimate]:
        self.counts.setdefault(frame.kind, Counter())[why_withheld(frame) if frame.values is None else USABLE] += 1
        return ()


def describe_study(study: Study, windows: Sequence[dict[str, Usable]] = ()) -> Iterator[str]:
    """`windows` are from `count_windows`, where the signals were run."""
    yield f"{study.name}: {study.data.origin} data; people: {len(study.people)}, recordings: {len(study.recordings)}\n"
    counted = dict(zip(map(id, study.recordings), windows, strict=False))
    for who, own in study.people.items():
        for index, take in enumerate(own):
            lines = [*take.notes, _events(take), *_baseline(own, index), *_windows(counted.get(id(take), {}))]
            yield "\n  ".join([who if take.name == who else f"{who}: {take.name}", *lines])

    reasons = {}
    for model in MODELS:
        recipe = find_recipe(model)
        reasons[model] = shortfall(recipe, study, training=True) or _no_window(model, windows)
        if counts := count_labels(recipe, study):
            names = list(dict.fromkeys([*recipe.classes, *(name for own in counts.values() for name in own)]))
            totals = [*counts.items(), ("(all)", sum(counts.values(), Counter[str]()))]
            rows = [[who, *(str(own[name]) for name in names)] for who, own in totals]
            yield f"\nLabels for {model}\n{_table(['operator', *names], rows)}"
    for rating, least in study.high_from.items():
        yield f"\n{rating} counts as high from {least:.2f}, on our scale of 0 to 1"
    verdicts = [[model, f"no: {reason}" if reason else "yes"] for model, reason in reasons.items()]
    yield "\n" + _table(["model", "can be trained"], verdicts)
    if all(reasons.values()):
        raise UserError(f"{study.name} can train no model; the table above says what each one lacks")


def _events(take: StudyRecording) -> str:
    if not take.events:
        return "events: none"
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(each.event.type for each in take.events).items())
    first, last = take.events[0].time, take.events[-1].time
    when = f"at {first:.1f} s" if first == last else f"from {first:.1f} to {last:.1f} s"
    return f"events: {counts}; {when}" if take.signals else f"events: {counts}"


def _baseline(takes: Sequence[StudyRecording], index: int) -> list[str]:
    take = takes[index]
    if own := take.timed(Baseline):
        return [f"baseline: {event.duration_s:g} s from {time:.1f} s" for time, event in own]
    if take.snapshot:
        return ["baseline: whichever was in force when the daemon began this recording"]
    lenders = {baseline_source(takes, index, signal) for signal in take.signals}
    return [
        "baseline: none; add a `baseline` event, or [baseline] to study.toml"
        if i is None
        else f"baseline: that of {takes[i].name}"
        for i in lenders
    ]


def _windows(counts: dict[str, Usable]) -> Iterator[str]:
    for kind, count in sorted(counts.items()):
        total = count.total()
        yield f"{kind}: {count[USABLE] / total:.0%} of {total} windows usable"
        yield from (
            f"  {n / total:4.0%} {why}" for why, n in count.most_common() if why != USABLE and n >= total * RARE
        )


def _no_window(model: str, windows: Sequence[dict[str, Usable]]) -> str | None:
    count = sum((own[model] for own in windows if model in own), Counter[str]())
    return f"no window is usable ({count.most_common(1)[0][0]})" if count and not count[USABLE] else None


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    text = io.StringIO()
    Console(file=text, width=120, markup=False, emoji=False, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
