"""What a study holds, and what it can train: the account that `opstate-train check` prints."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.table import Table

from firmware_bridge import UserError
from firmware_bridge.chunks import EegLayout
from firmware_bridge.events import Baseline
from training.models import MODELS, find_recipe
from training.studies.features import FeatureSeries, collect_windows
from training.studies.labels import count_labels, shortfall
from training.studies.playback import PersonPlayer
from training.studies.study import Study, StudyRecording

RARE = 0.03  # a reason for fewer windows than this is not listed


def count_windows(study: Study) -> dict[str, list[FeatureSeries]]:
    """For each model of a signal that the study holds, its windows in each recording."""
    held = {signal for recording in study.recordings for signal in recording.signals}
    recipes = [recipe for recipe in map(find_recipe, MODELS) if set(recipe.signals) <= held]
    return {recipe.kind: collect_windows(study, recipe.extractor) for recipe in recipes if recipe.extractor}


def describe_study(study: Study, windows: dict[str, list[FeatureSeries]]) -> Iterator[str]:
    """`windows` are from `count_windows`, where the signals were run."""
    people = f"people: {len(study.people)}, recordings: {len(study.recordings)}"
    yield f"{study.name}: {study.data.origin} data; {people}\n"
    usable: dict[int, list[str]] = {}
    for kind, own_series in windows.items():
        for series in own_series:
            usable.setdefault(id(series.recording), []).extend(_windows(kind, series))
    for who, own in study.people.items():
        for index, recording in enumerate(own):
            lines = [*_files(recording), _events(recording), *_baseline(own, index), *usable.get(id(recording), ())]
            yield "\n  ".join([who if recording.place == who else f"{who}: {recording.place}", *lines])

    reasons = {}
    for model in MODELS:
        recipe = find_recipe(model)
        reasons[model] = shortfall(recipe, study, training=True)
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


def _files(recording: StudyRecording) -> Iterator[str]:
    """Where each signal starts on the recording's clock shows how its file was aligned."""
    if files := recording.files:
        yield f"files: {', '.join(path.name for path in files.paths)}; {files.duration_s:.1f} s"
        for kind, (start_s, layout) in files.layouts.items():
            what = f"{len(layout.channels)} channels" if isinstance(layout, EegLayout) else " and ".join(layout.eyes)
            yield f"{kind}: {layout.name}, {what}, {layout.rate_hz:g} Hz, from {start_s:.3f} s"


def _events(recording: StudyRecording) -> str:
    counts = Counter(arrival.event.type for arrival in recording.events)
    listed = ", ".join(f"{count} {kind}" for kind, count in counts.items())
    if not counts or not recording.signals:
        return f"events: {listed or 'none'}"
    first, last = (recording.events[end].time - recording.start_s for end in (0, -1))
    return f"events: {listed}; from {first:.1f} to {last:.1f} s"


def _baseline(recordings: Sequence[StudyRecording], index: int) -> Iterator[str]:
    recording = recordings[index]
    for time, event in recording.timed(Baseline):
        yield f"baseline: {event.duration_s:g} s from {time - recording.start_s:.1f} s"
    if recording.own and not recording.timed(Baseline):
        yield "baseline: whichever was in force when the daemon began this recording"
    if not recording.has_baseline:
        for lender in {PersonPlayer(recordings).lender(index, signal) for signal in recording.signals}:
            none = "none; add a `baseline` event, or [baseline] to study.toml"
            yield f"baseline: {none if lender is None else f'that of {recordings[lender].name}'}"


def _windows(kind: str, series: FeatureSeries) -> Iterator[str]:
    withheld = Counter({why: len(times) for why, times in series.withheld.items()})
    if total := len(series.times) + withheld.total():
        yield f"{kind}: {len(series.times) / total:.0%} of {total} windows usable"
        yield from (f"  {count / total:4.0%} {why}" for why, count in withheld.most_common() if count >= total * RARE)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    text = io.StringIO()
    Console(file=text, width=120, markup=False, emoji=False, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
