"""The papers' figures and tables, redrawn from runs of this package."""

from pathlib import Path

from mpidooco.errors import InputError, unknown
from mpidooco.outputs import require_ours
from mpidooco.plugins import resolve

#: Each is a function that writes into a folder, and returns a summary to print.
REPRODUCTIONS = {
    "reductions-table-1": "mpidooco.analysis.reproduce.table1:reproduce",
    **{f"survey-{number}": f"mpidooco.analysis.reproduce.survey:figure_{number}" for number in range(5, 12)},
}


def reproduce(name: str, out: Path) -> str:
    if name not in REPRODUCTIONS:
        raise unknown("figure or table", name, REPRODUCTIONS)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {out}: {error.strerror}") from None
    for kind in "png", "pdf":  # before the work
        require_ours(out / f"{name}.{kind}")
    return resolve("figure or table", name, REPRODUCTIONS)(out)
