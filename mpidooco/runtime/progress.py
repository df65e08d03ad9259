"""Progress on standard error: a bar on a terminal, plain lines in a job log. And the closing lines."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from mpidooco.runtime.verdict import verdict

_LINE_SECONDS = 10


class Progress:
    def __init__(self, rounds: int | None, shown: bool, unit: str = "round") -> None:
        self.rounds, self.shown, self.unit = rounds, shown, unit
        self.bar: Any = None
        self.due = time.monotonic() + _LINE_SECONDS
        if shown and sys.stderr.isatty():
            from rich import console, progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
            terminal = console.Console(stderr=True)
            self.bar = progress.Progress(
                f"{unit}s", *columns, console=terminal, auto_refresh=False, transient=True
            )
            self.task = self.bar.add_task("", total=rounds)
            self.bar.start()
            self.due = time.monotonic()

    def update(self, t: int) -> None:
        if not self.shown or time.monotonic() < self.due:
            return
        if self.bar:
            self.bar.update(self.task, completed=t, refresh=True)
        else:
            total = f" of {self.rounds:,}" if self.rounds else ""
            print(f"{time.strftime('%H:%M:%S')} {self.unit} {t:,}{total}", file=sys.stderr, flush=True)
        self.due = time.monotonic() + (0.2 if self.bar else _LINE_SECONDS)

    def close(self) -> None:
        if self.bar:
            self.bar.stop()


def closing_lines(summary: Mapping[str, Any]) -> list[str]:
    lines = [
        f"{summary['status']}: {summary['rounds']:,} rounds and {summary['samples']:,} samples "
        f"in {summary['loop_seconds']:.3g} s, {summary['exchanges']:,} exchanges per learner"
    ]
    if summary["mean_loss"] is not None:
        lines.append(f"mean loss {summary['mean_loss']:.5g}; {verdict(summary)}")
    if "coverage" in summary:
        width = summary["interval_width"]
        lines.append(
            f"the intervals held {summary['coverage']:.1%} of the targets, at a mean width of {width:.5g}"
        )
    return lines
