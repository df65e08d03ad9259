"""``mpidooco.report``."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mpidooco import __version__
from mpidooco.analysis.reporting import describe, ranking
from mpidooco.analysis.reporting.digest import Digest, digest, short_names
from mpidooco.errors import InputError
from mpidooco.outputs import require_ours, write_outputs
from mpidooco.parallel.world import World, launched_world
from mpidooco.storage.folder import Run, RunLike, load_run

_TABLE = [name for name in ranking.COLUMNS if name not in ("disagreement", "bytes_sent", "loop_seconds")]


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
    digests: Sequence[Digest],
    by: str,
    page: Path,
    figures: str | os.PathLike[str] | None,
    log: str | None = None,
    names: Mapping[str, str] = {},
) -> dict[Path, bytes]:
    """The contents of the page, and of the figures if they have a folder. The rest goes to ``render``."""
    import jinja2

    from mpidooco.analysis.reporting.figures import MAX_LEGEND, panelled, render
    from mpidooco.analysis.reporting.lines import colour

    styles = {name: k for k, name in enumerate(dict.fromkeys(digest.name for digest in digests))}
    digests = [replace(digest, style=styles[digest.name]) for digest in digests]
    rows, everything = ranking.rank(digests, by), ranking.grouped(digests)
    groups = {row["label"]: everything[row["label"]] for row in rows if row["runs"]}
    drawn = panelled([digest for digest in digests if digest.label in groups and digest.summary])
    images, made = [], {}
    for chart, panels in drawn:
        svg = render(list(panels.items()), ["svg"], log, names)["svg"]
        images.append((chart, len(panels) > 1, base64.b64encode(svg).decode()))
    if figures is not None and drawn:
        titled = {
            chart.name: [(title or chart.title, each) for title, each in panels.items()]
            for chart, panels in drawn
        }
        first, *rest = titled.values()
        overview = titled.get(by, first) if len(first) > 1 else first + (rest[0] if rest else [])
        for name, parts in {"overview": overview, **titled}.items():
            for kind, content in render(parts, ["png", "pdf"], log, names).items():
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
        apart=len({digest.problem for digest in digests}) > 1,
        crowded=len(styles) > MAX_LEGEND,
        by=by.replace("_", " "),
        table=ranking.shown(rows, [by, *_TABLE]) if len(digests) > 1 else None,
        cards=_cards(digests[0]) if len(digests) == 1 else [],
        colours={label: colour(group[0].style) for label, group in groups.items()},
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
    rows = describe.figure_rows(digest.figures) if digest.figures else ()
    leading = [row for row in rows if ", length " not in row.label][:2]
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
