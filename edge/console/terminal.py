"""The board in a terminal."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from edge.console.board import Board, Reading, View
from edge.status import DeviceReport, Status

BAR = 16
IN_FULL = 2  # with more stations than this, each gets one line


def show(board: Board, stop: threading.Event, heading: str) -> None:
    """Keep the view current until told to stop. Into a pipe, print it whole every two seconds."""
    console = Console()
    if not console.is_terminal:
        pause_s = 0.25  # enough for what the broker retains
        while not stop.wait(pause_s):
            pause_s = 2.0
            console.print(render(board.views(), heading))
        return
    with Live(console=console, auto_refresh=False) as live:
        while not stop.wait(0.25):
            live.update(render(board.views(), heading), refresh=True)


def render(views: Sequence[View], heading: str) -> RenderableType:
    """Names and details come from outside, so all go in as Text, never as markup."""
    if not views:
        return Group(Text(heading), Text("No station has been heard yet. Is `opstate run` going?", "dim"))
    return Group(Text(heading), *(map(_panel, views) if len(views) <= IN_FULL else [_overview(views)]))


def _overview(views: Sequence[View]) -> Table:
    names = ("trust", "workload", "recommendation")
    table = Table("station", "state", "operator", *names, box=None)
    for view in views:
        operator = view.status.operator if view.status else None
        figures = [_figure(view.readings[name]) for name in names]
        table.add_row(Text(view.name), view.state, Text(operator or "nobody"), *figures)
    return table


def _panel(view: View) -> Panel:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column()
    for name, reading in view.readings.items():
        table.add_row(name.replace("_", "-"), _figure(reading), _remark(reading))
    title = f"{view.name}: {view.state}"
    lines: list[Text] = []
    if view.status and view.state == "online":
        title += f", operator {view.status.operator or 'nobody'}"
        lines = [Text(), *_health(view.status)]
    colour = {"online": "green", "stale": "yellow", "offline": "red"}[view.state]
    return Panel(Group(table, *lines), title=Text(title), title_align="left", border_style=colour)


def _figure(reading: Reading) -> Text:
    if reading.state == "invalid":
        return Text(str(reading.message.reason), "yellow")
    if reading.state != "valid":
        return Text("nothing yet" if reading.state == "none" else reading.state, "dim")
    value = reading.message.value
    if isinstance(value, str):
        return Text(value, "cyan")
    filled = round(value * BAR)
    return Text.assemble(("█" * filled, "cyan"), ("░" * (BAR - filled), "dim"), f" {value:.2f}")


def _remark(reading: Reading) -> Text:
    message = reading.message
    if reading.state != "valid":
        return Text(message.detail or "" if message else "", "dim")
    calibration = getattr(message, "calibration", None)
    queue_length = getattr(message, "queue_length", None)
    remarks = [
        message.interval and "{:.2f} to {:.2f}".format(*message.interval),
        calibration and {"under": "too little", "over": "too much"}.get(calibration, calibration),
        getattr(message, "level", None),
        getattr(message, "review", None) and f"review {message.event}",
        queue_length is not None and f"{queue_length} waiting",
    ]
    said = ", ".join(remark for remark in remarks if remark)
    return Text.assemble(said and f"{said} ", (f"({', '.join(message.evidence) or 'no evidence yet'})", "dim"))


def _health(status: Status) -> list[Text]:
    lines = [_device(kind, device) for kind, device in status.devices.items()]
    baseline = status.baseline
    if any(device.baseline for device in status.devices.values()):
        said = {
            "none": "none; with the operator at rest and eyes open, run `opstate send baseline`",
            "taking": f"being taken, {baseline.progress:.0%}",
        }.get(baseline.state, baseline.state)
        detail = f": {baseline.detail}" if baseline.detail and baseline.state != "none" else ""
        lines.append(Text(f"baseline  {said}{detail}", "" if baseline.state == "ready" else "yellow"))
    events = status.events
    refused = f", {events.refused} refused (the last: {events.last_refusal})" if events.refused else ""
    lines.append(Text(f"events    {events.applied} applied{refused}"))
    if status.recording == "on":
        lines.append(Text("raw signals are being recorded", "magenta"))
    return lines + [Text(problem, "red") for problem in status.problems]


def _device(kind: str, device: DeviceReport) -> Text:
    faults = [f"{name} {state}" for name, state in device.channels.items() if state != "good"]
    parts = [
        f"{device.state} ({device.name or device.source})",
        device.rate_hz and f"{device.rate_hz:.0f} Hz",
        device.channels and f"{len(device.channels) - len(faults)} of {len(device.channels)} good",
        *faults[:8],
        len(faults) > 8 and f"{len(faults) - 8} more",
        device.lost_samples and f"{device.lost_samples} samples lost",
        device.detail,
    ]
    healthy = device.state == "streaming" and not faults and not device.detail
    return Text(f"{kind:<10}{', '.join(str(part) for part in parts if part)}", "" if healthy else "yellow")
