"""What a study holds, and what it can train: the account that `opstate-train check` prints."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from rich.console import Console
from rich.table import Table

from firmware_bridge import UserError
from firmware_bridge.events import Baseline
from training.recipes import MODELS, find_recipe
from training.studies.features import FRAME_KINDS, FrameCollector, baseline_source, collect
from training.studies.labels import count_labels, shortfall
from training.studies.study import Study, Take


def describe_study(study: Study, windows: Sequence[list[str]] | None) -> Iterator[str]:
    """`windows` are from `count_windows`."""
    yield f"{study.name}: {study.data.origin} data; people: {len(study.people)}, recordings: {len(study.takes)}\n"
    counted = dict(zip(map(id, study.takes), windows or (), strict=False))
    for who, own in study.people.items():
        for index, take in enumerate(own):
            lines = [*take.notes, _events(take), *_baseline(own, index), *counted.get(id(take), ())]
            yield "\n  ".join([who if take.name == who else f"{who}: {take.name}", *lines])

    recipes = [find_recipe(model) for model in MODELS]
    reasons = {recipe.kind: shortfall(recipe, study, training=True) for recipe in recipes}
    for recipe in recipes:
        counts = count_labels(recipe, study)
        if counts:
            names = list(dict.fromkeys([*recipe.classes, *(name for own in counts.values() for name in own)]))
            counts["(all)"] = sum(counts.values(), Counter[str]())
            rows = [[who, *(str(own[name]) for name in names)] for who, own in counts.items()]
            yield f"\nLabels for {recipe.kind}\n{_table(['operator', *names], rows)}"
    for rating, least in study.high_from.items():
        yield f"\n{rating} counts as high from {least:.2f} on the scale of 0 to 1"
    yield "\n" + _table(
        ["model", "can be trained"], [[kind, f"no: {why}" if why else "yes"] for kind, why in reasons.items()]
    )
    if all(reasons.values()):
        raise UserError(f"{study.name} can train no model; the table above says what each one lacks")


def _events(take: Take) -> str:
    if not take.events:
        return "events: none"
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(each.event.type for each in take.events).items())
    return f"events: {counts}" + (
        f"; from {take.events[0].time:.1f} to {take.events[-1].time:.1f} s" if take.signals else ""
    )


def _baseline(takes: Sequence[Take], index: int) -> list[str]:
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


def count_windows(study: Study) -> list[list[str]]:
    """For each take, how many windows of each kind the engine could use, and why not the rest."""
    signals = sorted({signal for take in study.takes for signal in take.signals})
    collectors = collect(study, partial(FrameCollector, FRAME_KINDS), signals)
    accounts: list[list[str]] = []
    for take, collector in zip(study.takes, collectors, strict=True):
        accounts.append([])
        for kind in FRAME_KINDS:
            frames = collector.frames(take, kind)
            if total := len(frames.times) + frames.withheld.total():
                reasons = "".join(f"\n    {count / total:4.0%} {why}" for why, count in frames.withheld.most_common(3))
                accounts[-1].append(f"{kind}: {len(frames.times) / total:.0%} of {total} windows usable{reasons}")
    return accounts


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    text = io.StringIO()
    Console(file=text, width=120, markup=False, emoji=False, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
