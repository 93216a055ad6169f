"""The stretches of a recording that are labelled as low or high workload."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from itertools import zip_longest
from typing import NamedTuple

from firmware_bridge.events import Block, Report
from training.studies.study import Study, StudyRecording


class LabelledSpan(NamedTuple):
    """A stretch of a recording with one level of workload."""

    start: float  # either end is infinite where the span runs to that end of the recording
    end: float
    high: bool


def workload_spans(study: Study, recording: StudyRecording) -> list[LabelledSpan]:
    """The spans of the `block` events that have a `load`, and of the workload reports that overlap none of them.

    A block's load is the design's own label, and a rating after it would count the same stretch a second time.
    """
    blocks = _block_spans(recording)
    starts, ends = [block.start for block in blocks], [block.end for block in blocks]
    reports = _report_spans(study, recording)
    apart = [span for span in reports if bisect_left(starts, span.end) <= bisect_right(ends, span.start)]
    return sorted([*blocks, *apart], key=lambda span: span.end)


def _block_spans(recording: StudyRecording) -> list[LabelledSpan]:
    """A block ends after its `duration_s` or at the next block, whichever comes first."""
    blocks = sorted(recording.timed(Block), key=lambda timed: timed[0])
    spans = []
    for (start, block), following in zip_longest(blocks, blocks[1:]):
        end = start + (math.inf if block.duration_s is None else block.duration_s)
        if block.load:
            spans.append(LabelledSpan(start, min(end, following[0]) if following else end, block.load == "high"))
    return spans


def _report_spans(study: Study, recording: StudyRecording) -> list[LabelledSpan]:
    """A report covers its `duration_s`, or else all since the report before."""
    spans: list[LabelledSpan] = []
    for time, report in recording.timed(Report):
        if report.workload is not None:
            since = spans[-1].end if spans else -math.inf
            start = since if report.duration_s is None else time - report.duration_s
            spans.append(LabelledSpan(start, time, study.is_high("workload", report.workload, recording.operator)))
    return spans
