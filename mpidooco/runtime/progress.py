"""Progress on standard error: a bar on a terminal, plain lines in a job log."""

import os
import sys
import time
from typing import Any

#: ``--ranks`` sets this for its ranks, whose streams are the launcher's pipes.
TERMINAL_VARIABLE = "MPIDOOCO_TERMINAL"
_LINE_SECONDS = 10


class Progress:
    def __init__(self, rounds: int | None, shown: bool) -> None:
        self.rounds, self.shown = rounds, shown
        self.bar: Any = None
        self.due = time.monotonic() + _LINE_SECONDS
        if shown and (sys.stderr.isatty() or os.environ.get(TERMINAL_VARIABLE) == "1"):
            from rich import console, progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
            terminal = console.Console(stderr=True, force_terminal=True)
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
