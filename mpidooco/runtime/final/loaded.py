"""A run's saved model in memory."""

import csv
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from mpidooco.arrays import Array
from mpidooco.data.encoding.features import Tabular
from mpidooco.data.encoding.one_record import RecordEncoder
from mpidooco.data.encoding.saved import Saved
from mpidooco.data.encoding.targets import Target
from mpidooco.data.new_rows import encoded_rows
from mpidooco.data.readers.base import Reading
from mpidooco.data.readers.cells import code, label
from mpidooco.data.site_names import site_places
from mpidooco.errors import InputError
from mpidooco.runtime.calibration import bounds, read_calibration, spread_of
from mpidooco.runtime.forecasts import forecast_blocks
from mpidooco.settings import ReadSettings, Settings
from mpidooco.storage.folder import Run
from mpidooco.storage.saved_model import read_saved_model

Table = dict[str, Array]


class Model:
    """What :func:`mpidooco.load_model` gives. Unless the run has ``--ahead``, it needs the folder no more."""

    def __init__(self, run: Run, saved: Saved, settings: Settings, learner: int | None) -> None:
        self._run = run if saved.forecast else None
        self._saved, self._settings, self._weights = saved, settings, saved_weights(run, saved, learner)
        self._site = run.settings.site if len(self._weights) > 1 else None
        self._learner_of = lru_cache(2 * len(saved.sites))(partial(_learner_of, saved.sites))
        names = [name for name in saved.layout if name != saved.target.name]
        self._unnamed = names if saved.spilled == "data.npz" else []  # the columns of a matrix
        self._margins: Array | None = None
        if saved.served.margins if saved.served else run.settings.coverage and not saved.forecast:
            margins = (
                np.array(saved.served.margins) if saved.served else read_calibration(run.folder)["margins"]
            )
            self._margins = np.vstack(
                [margins, margins.mean(axis=0) if learner is None else margins[learner]]
            )
        self._encoder: RecordEncoder | None = None
        if isinstance(saved.encoding, Tabular):
            self._encoder, plain = RecordEncoder(saved, saved.encoding, settings.reading()), self._weights
            if saved.decorrelation:
                plain = np.array([saved.decorrelation.apply(each.T.copy()).T for each in plain])
            self._plain = np.ascontiguousarray(plain)

    def predict(self, data: Any = None) -> Table:
        """As :func:`mpidooco.predict`."""
        if isinstance(data, np.ndarray) and self._unnamed and data.shape == (1, len(self._unnamed)):
            data = dict(zip(self._unnamed, data[0].tolist(), strict=True))
        if not (isinstance(data, Mapping) and _is_record(data)):
            return joined(self.blocks(data))
        if found := self._scores(data):
            return self._table(np.zeros(1, int), found[0][None], [found[1]])
        with tempfile.TemporaryDirectory() as folder:  # the readers know every spelling, and name any fault
            with (path := Path(folder) / "record.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([data.keys(), data.values()])
            return joined(self._blocks(path, None if self._site == "file" else self._site))

    def predict_one(self, record: Mapping[str, Any]) -> Any:
        """The number or the label for one record, from column to cell."""
        target = self._saved.target
        if not (found := self._scores(record)):
            return self.predict(record)["prediction"][0].item()
        scores = found[0]
        if not target.labels:
            return target.predicted(scores).item()
        return target.decode(scores.argmax(0, keepdims=True) if len(scores) > 1 else scores > 0).item()

    def blocks(self, data: Any) -> Iterator[Table]:
        """:meth:`predict` of files, arrays or a frame, in constant memory."""
        if self._run:
            return forecast_blocks(self._run, self._saved, data, self._settings, self._weights)
        if data is None:
            raise InputError("say which rows to predict with --data. Only a run with --ahead needs none")
        return self._blocks(data, self._site)

    def _blocks(self, data: Any, site: str | None) -> Iterator[Table]:
        for numbers, features, learners in encoded_rows(data, self._saved, self._settings, site):
            scores = np.empty((len(numbers), self._weights.shape[2]))
            order = np.argsort(learners, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(learners[order])) + 1):
                scores[rows] = features[rows] @ self._weights[learners[rows[0]]]
            yield self._table(numbers, scores, learners)

    def _scores(self, record: Mapping[str, Any]) -> tuple[Array, int] | None:
        """A record's scores and its learner, if all its cells are plain."""
        if not self._encoder:
            return None
        try:
            places, values = self._encoder.encode(record)
            learner = self._learner_of(record[self._site]) if self._site and self._site != "file" else -1
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        return values @ self._plain[learner].take(places, axis=0), learner

    def _table(self, numbers: Array, scores: Array, learners: Any) -> Table:
        target = self._saved.target
        table = {"row": numbers, **outcomes(scores, target)}
        if self._margins is not None:
            spread = spread_of(target.loss, table["prediction"] / target.scale)
            table |= bounds(target.loss, table["prediction"], spread[:, None] * self._margins[learners])
        return table


def saved_weights(run: Run, saved: Saved, learner: int | None) -> Array:
    """``[models, width, outputs]``: any sites' own and then the shared one; or a learner's alone."""
    found: dict[str, Any] = read_saved_model(run.folder)
    if saved.served:
        found = {"shared": saved.served.models()}
    shared, own = found["shared"] if found else run.stored_model, found.get("personal")
    if learner is not None and not 0 <= learner < shared.shape[0]:
        raise InputError(f"there is no learner {learner}: this run has 0 to {shared.shape[0] - 1}")
    if learner is not None:
        shared, own = (shared if own is None else own)[[learner]], None
    models = shared.mean(axis=0)[None] if own is None else np.vstack([own, shared.mean(axis=0)])
    return models.reshape(len(models), -1, saved.encoding.width).mT


def _is_record(data: Mapping[str, Any]) -> bool:
    """A dict of arrays is an .npz."""
    return bool(data) and not isinstance(next(iter(data.values())), np.ndarray | list | tuple)


def _learner_of(sites: list[str], cell: Any) -> int:
    reading = Reading(ReadSettings())
    return site_places(sites, [label(code(str(cell), reading), reading.texts)])[0]


def outcomes(scores: Array, target: Target) -> Table:
    """The columns for the model's ``scores[rows, outputs]``."""
    if not target.labels:
        return {"prediction": target.predicted(scores[:, 0])}
    if scores.shape[1] > 1:
        guess, chances = scores.argmax(axis=1), softmax(scores, axis=1)
    else:
        guess, chances = np.where(scores[:, 0] > 0, 1, -1), expit(scores * [-1, 1])
    if target.loss not in ("logistic", "softmax"):
        return {"prediction": target.decode(guess), "score": scores.max(axis=1)}
    names = [f"probability {label}" for label in target.labels]
    return {"prediction": target.decode(guess), **dict(zip(names, chances.T, strict=True))}


def joined(blocks: Iterable[Table]) -> Table:
    parts = list(blocks)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else {}
