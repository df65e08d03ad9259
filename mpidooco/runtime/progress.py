"""Progress on standard error: a bar on a terminal, plain lines in a job log. And the closing lines."""

import sys
import time
from collections.abc import Mapping
from typing import Any

_LINE_SECONDS = 10
_CENTRAL_LOSSES = ("squared", "absolute", "huber")  # RMSE can judge these, but not a quantile's


class Progress:
    def __init__(self, rounds: int | None, shown: bool) -> None:
        self.rounds, self.shown = rounds, shown
        self.bar: Any = None
        self.due = time.monotonic() + _LINE_SECONDS
        if shown and sys.stderr.isatty():
            from rich import console, progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
            terminal = console.Console(stderr=True)
            self.bar = progress.Progress(
                "rounds", *columns, console=terminal, auto_refresh=False, transient=True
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
            print(f"{time.strftime('%H:%M:%S')} round {t:,}{total}", file=sys.stderr, flush=True)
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
        lines.append(f"mean loss {summary['mean_loss']:.5g}; {_verdict(summary)}")
    return lines


def _verdict(summary: Mapping[str, Any]) -> str:
    if summary.get("rmse") is not None and summary["loss"] not in _CENTRAL_LOSSES:
        return "for a loss of your own, `mpidooco evaluate` says whether it learned"
    if summary.get("rmse") is not None:
        ours, theirs = summary["rmse"], summary["rmse_running_mean"]
        figures, better = f"RMSE {ours:.5g}, against {theirs:.5g} for the running mean", ours < 0.99 * theirs
    elif summary.get("accuracy") is not None:
        ours, theirs = summary["accuracy"], summary["accuracy_majority"]
        figures = f"accuracy {ours:.4f}, against {theirs:.4f} for the majority class"
        better = 1 - ours < 0.97 * (1 - theirs)
    else:
        return "these losses have no trivial baseline, so `mpidooco evaluate` says whether it learned"
    return f"{figures}: it {'learned' if better else 'did not learn more than that'}"
