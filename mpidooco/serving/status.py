"""What a service says about itself. Each learner writes a bulletin, and one rank puts them together."""

import fcntl
import math
import os
import platform
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import numpy as np

from mpidooco.data.encoding.targets import Target
from mpidooco.files import replacing
from mpidooco.serving.plan import Plan
from mpidooco.serving.score import Score
from mpidooco.serving.site import Site
from mpidooco.serving.table_model import Model, table_model
from mpidooco.storage.folder import UNPLAYED, write_json, write_model, write_table

_NAME = "bulletin.json"
_LOST = ("dead", "silent", "failed")


class Bulletin(msgspec.Struct):
    status: dict[str, Any]
    score: Score
    model: Model
    margins: list[float]


def post_bulletin(site: Site, **facts: Any) -> None:
    model, score = site.model, site.score
    status = {
        "learner": site.learner,
        **facts,
        "host": platform.node(),
        "pid": os.getpid(),
        "time": time.time(),
    }
    status |= {name: getattr(score, name) for name in ("predictions", "samples", "skipped")}
    total = sum(loss for _, loss, _ in score.curve)
    status |= {"loss": score.recent_loss, "mean_loss": total / max(score.samples, 1)}
    status |= {} if score.samples else {"loss": None, "mean_loss": None}
    status |= {"pending": len(model.waiting), "forgotten": model.waiting.forgotten}
    status |= {"terms": len(model.encoder.places), "algorithm": model.engines.name}
    places, hashed, weights = (np.nan_to_num(each).tolist() for each in model.weights())
    margins = np.nan_to_num(site.intervals.lasting()[0]).tolist() if site.intervals else []
    bulletin = Bulletin(
        status, score, Model(model.encoder.layout, model.target, weights, places, hashed), margins
    )
    with replacing(site.folder / _NAME) as file:
        file.write(msgspec.json.encode(bulletin))


def publish(
    plan: Plan, dropped: Mapping[int, str], facts: dict[str, Any], models: bool, patience: float
) -> None:
    """Write status.json and, if the ``models`` may have changed, the files of a run.

    ``dropped`` says of some learners what they cannot say themselves.
    """
    with _turn(plan, patience):
        paths = [plan.learner_folder(learner) / _NAME for learner in range(plan.settings.learners or 1)]
        bulletins = [msgspec.json.decode(path.read_bytes(), type=Bulletin) for path in paths]
        learners = [bulletin.status for bulletin in bulletins]
        for learner, why in dropped.items():
            if why in _LOST and learners[learner]["status"] != "failed":
                learners[learner] |= {"status": why, "rate": 0.0, "neighbours": []}
        states = {each["status"] for each in learners}
        ended = "failed" if states & set(_LOST) else "stopped" if "stopped" in states else "finished"
        status = "running" if "running" in states else ended
        if models:
            _write_run(plan, bulletins, facts | {"status": status})
        write_json(plan.folder / "status.json", {"status": status, "time": time.time(), "learners": learners})


def _write_run(plan: Plan, bulletins: list[Bulletin], facts: dict[str, Any]) -> None:
    scores, statuses = [b.score for b in bulletins], [b.status for b in bulletins]
    summary: dict[str, Any] = (
        UNPLAYED | facts | {"algorithm": statuses[0]["algorithm"], "learners": len(bulletins), "served": True}
    )
    summary |= {
        key: sum(each[key] for each in statuses) for key in ("samples", "messages", "bytes_sent", "skipped")
    }
    summary |= {"rounds": max(s.samples for s in scores), "exchanges": max(s["exchanges"] for s in statuses)}
    if summary["samples"] and any(len(b.model.layout.terms) > 1 for b in bulletins):
        saved, served = table_model([b.model for b in bulletins], plan.settings)
        if known := [b.margins for b in bulletins if b.margins]:
            served.margins = [b.margins or known[0] for b in bulletins]
        span = max(score.span for score in scores)
        curve = np.zeros((-(-summary["rounds"] // span), 3))
        for score in filter(lambda score: score.samples, scores):
            np.add.at(curve, np.arange(len(score.curve)) * score.span // span, score.curve)
        ends = np.minimum(span * np.arange(1, len(curve) + 1), summary["rounds"])
        write_table(plan.folder / "metrics.csv", {"round": ends, **_means(curve, saved.target)})
        saved.write(plan.folder)
        write_model(plan.folder, [served.models()])
        summary |= {key: value.item() for key, value in _means(curve.sum(axis=0), saved.target).items()}
        summary |= {"dimension": served.dimension, "loss": saved.target.loss}
    if intervals := sum(score.intervals for score in scores):
        summary["coverage"] = sum(score.covered for score in scores) / intervals
    finite = {key: None if value == math.inf else value for key, value in summary.items()}
    write_json(plan.folder / "summary.json", finite)


def _means(sums: Any, target: Target) -> dict[str, Any]:
    count, loss, error = sums.T
    quality = {"accuracy": 1 - error / count} if target.labels else {"rmse": np.sqrt(error / count)}
    return {"samples": count.astype(int), "mean_loss": loss / count, **quality}


@contextmanager
def _turn(plan: Plan, patience: float) -> Iterator[None]:
    """Ranks that end together take turns, but not for long, since one may have been stopped."""
    deadline = time.monotonic() + patience
    with (plan.folder / ".publishing").open("a") as file:
        with suppress(OSError):  # a file system without locks
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() >= deadline:
                    break
                time.sleep(0.01)
        yield
