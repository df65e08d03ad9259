"""``mpidooco.report``."""

import base64
import os
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from mpidooco import __version__
from mpidooco.analysis.reporting import describe, ranking
from mpidooco.analysis.reporting.digest import Digest, digest, short_names
from mpidooco.errors import InputError
from mpidooco.outputs import require_ours, write_outputs
from mpidooco.parallel.world import World, launched_world
from mpidooco.storage.folder import Run, RunLike, load_run

_TABLE = [name for name in ranking.COLUMNS if name not in ("disagreement", "loop_seconds")]


def report(
    runs: RunLike | Iterable[RunLike],
    out: str | os.PathLike[str],
    *,
    figures: str | os.PathLike[str] | None = None,
    comm: Any = None,
    **options: Any,
) -> Path:
    """Write one self-contained HTML page for one run or several, and return its path.

    ``figures`` names a folder that gets each figure as PNG and PDF. Other keywords go to :func:`evaluate`.
    """
    world, page = launched_world() if comm is None else World(comm), Path(out)
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
    opened = world.together(lambda: [load_run(run) for run in given])
    opened = list({run.folder: run for run in opened}.values())
    if not opened:
        raise InputError("a report needs at least one run")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page: give --out a name that ends in .html, not {page}")
    certain = [page, *(Path(figures) / f"overview.{kind}" for kind in ("png", "pdf") if figures is not None)]
    world.on_root(lambda: list(map(require_ours, certain)))  # before the work
    digests = [
        digest(run, name, comm, **options) for run, name in zip(opened, short_names(opened), strict=True)
    ]
    world.on_root(lambda: write_outputs(page_files(digests, ranking.default_column(digests), page, figures)))
    return page


def page_files(
    digests: Sequence[Digest], by: str, page: Path, figures: str | os.PathLike[str] | None
) -> dict[Path, bytes]:
    """The contents of the page, and of the figures if they have a folder."""
    import jinja2

    from mpidooco.analysis.reporting.charts import COLOURS, charts, render

    rows, everything = ranking.rank(digests, by), ranking.grouped(digests)
    groups = {row["label"]: everything[row["label"]] for row in rows if row["runs"]}
    drawn, images = list(charts(dict(list(groups.items())[: len(COLOURS)]))), []
    for chart in drawn:
        images.append((chart, base64.b64encode(render([chart], ["svg"], titled=False)["svg"]).decode()))
    made = {}
    if figures is not None and drawn:
        for name, panels in {"overview": drawn[:2], **{chart.name: [chart] for chart in drawn}}.items():
            for kind, content in render(panels, ["png", "pdf"], titled=True).items():
                made[Path(figures) / f"{name}.{kind}"] = content
    subjects = {_subject(digest.settings) for digest in digests if digest.summary}
    who = digests[0].settings["algorithm"] if len(digests) == 1 else f"{len(digests)} runs"
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    text = environment.from_string(template).render(
        title=f"{who} on {min(subjects)}" if len(subjects) == 1 else who,
        version=__version__,
        rows=rows,
        alike=len(subjects) == 1,
        by=by.replace("_", " "),
        table=ranking.shown(rows, [by, *_TABLE]) if len(digests) > 1 else None,
        cards=_cards(digests[0]) if len(digests) == 1 else [],
        colours=dict(zip(groups, COLOURS, strict=False)),
        images=images,
        groups=groups,
        describe=describe,
        facts=_facts,
    )
    return made | {page: text.encode(errors="replace")}


def _subject(settings: dict[str, Any]) -> str:
    paths = settings["data"]
    if settings["problem"] or not paths:
        return settings["problem"] or "generated data"
    return Path(paths[0]).name + (f" and {len(paths) - 1} more files" if len(paths) > 1 else "")


def _cards(digest: Digest) -> list[tuple[str, str]]:
    """The few numbers at the top of a single run's page."""
    names = "rounds", "learners", "mean_loss", "rmse", "accuracy"
    cards = [(name.replace("_", " "), digest.summary.get(name)) for name in names]
    leading = list(describe.figure_rows(digest.figures))[:2] if digest.figures else []
    return [(name, describe.number(value)) for name, value in cards if value is not None] + [
        (row.label, row.value) for row in leading
    ]


def _facts(values: dict[str, Any]) -> list[tuple[str, str]]:
    """The settings or results that say something, as text."""
    facts = []
    for name, value in values.items():
        if name == "set":
            facts += [(key, str(item)) for key, item in value.items()]
        elif name == "as_learned":
            facts += [(f"{key}, as learned", text) for key, text in _facts(value)]
        elif value not in (None, [], (), {}) and value is not False and name not in ("notes", "format"):
            listed = value if isinstance(value, list | tuple) else [value]
            texts = [describe.number(item) if isinstance(item, float) else str(item) for item in listed]
            facts.append((name.replace("_", " "), ", ".join(texts)))
    return facts
