"""What a run's model says, in the data's own units. Tables are dicts of columns, as pandas takes them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from mpidooco.data.encoding.features import AsIs
from mpidooco.data.encoding.saved import Saved, read_saved
from mpidooco.data.encoding.targets import Target
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.problems.linear import LinearProblem
from mpidooco.problems.losses import LOSSES
from mpidooco.runtime.calibration import bounds
from mpidooco.runtime.experiment import prepare
from mpidooco.runtime.final.loaded import Model, Table, joined, outcomes, saved_weights
from mpidooco.settings import parse_settings
from mpidooco.storage.folder import Run, RunLike, load_run
from mpidooco.storage.origin import at_origin
from mpidooco.storage.records import read_records


def predict(
    run: RunLike, data: Any = None, learner: int | None = None, *, trust: bool = False, **spelling: Any
) -> Table:
    """Apply the saved model to files, arrays, a frame or one record: each row's site's, or one learner's.

    The columns are ``row`` (from 0) and ``prediction``. A classifier predicts a label, and adds its
    ``score`` or, under the logistic and softmax losses, each label's ``probability LABEL``.
    ``missing``, ``decimal`` and ``dates`` describe a file that is spelled unlike the run's.
    After ``--coverage`` there are ``lower`` and ``upper``. After ``--ahead`` it forecasts the rows that
    follow the run's, and past the end of all data, which needs no ``data``: see docs/forecasting.md.

    >>> from mpidooco import run
    >>> from pandas import DataFrame
    >>> hours = np.arange(400) * 7 % 40.5
    >>> fitted = run(data=DataFrame({"hours": hours, "pay": 20 + 15 * hours}), target="pay", learners=2)
    >>> predict(fitted, DataFrame({"hours": [10, 30]}))["prediction"].round(-1)
    array([170., 470.])
    >>> round(load_model(fitted).predict_one({"hours": 20}), -1)
    320.0
    >>> coefficients(fitted)["term"].tolist()
    ['hours', '(intercept)']
    """
    if spelling or not isinstance(run, Run):
        return load_model(run, learner, trust=trust, **spelling).predict(data)
    kept = vars(run).setdefault("_models", {})  # so that a call costs little more than on a loaded model
    if learner not in kept:
        kept[learner] = load_model(run, learner, trust=trust)
    return kept[learner].predict(data)


def load_model(run: RunLike, learner: int | None = None, *, trust: bool = False, **spelling: Any) -> Model:
    """The saved model, ready to be called again and again. The arguments are those of :func:`predict`."""
    run = load_run(run)
    saved = _saved(run, trust)
    if saved.target.name is None:
        raise InputError(
            f"this run has no target to predict: `mpidooco export {run.folder} coefficients` has its decision"
        )
    _with_link(run, saved.target, trust)
    settings = parse_settings({"decimal": run.settings.decimal, "dates": run.settings.dates}, spelling)
    settings = replace(settings, missing=run.settings.missing + settings.missing, hash=run.settings.hash)
    return Model(run, saved, settings, learner)


def coefficients(run: RunLike, learner: int | None = None, *, trust: bool = False) -> Table:
    """The saved model by ``term``, in the units of the input: ``coefficient``, or one column per class."""
    run = load_run(run)
    saved = _saved(run, trust)
    terms, values = saved.terms(saved_weights(run, saved, learner)[-1])
    names = (
        [f"coefficient {label}" for label in saved.target.labels] if values.shape[1] > 1 else ["coefficient"]
    )
    return {"term": np.array(terms), **dict(zip(names, values.T, strict=True))}


def saved_predictions(run: RunLike, *, trust: bool = False) -> Table:
    """Each row's test-then-train prediction, in the order of play, from a run with ``--record predictions``.

    The columns are ``row`` (of the input, from 0), ``round`` (from 1), ``learner``, ``target`` and those
    of :func:`predict`. Rows and targets come from reading the data again, so it must be unchanged.
    """
    return joined(saved_blocks(run, trust))


def predicted_blocks(
    run: RunLike, data: Any, learner: int | None = None, *, trust: bool = False, **spelling: Any
) -> Iterator[Table]:
    """:func:`predict`, in constant memory."""
    yield from load_model(run, learner, trust=trust, **spelling).blocks(data)


def saved_blocks(run: RunLike, trust: bool = False) -> Iterator[Table]:
    """:func:`saved_predictions`, in constant memory."""
    run = load_run(run)
    if "predictions" not in run.settings.record:
        raise InputError(f"the run in {run.folder} kept no predictions: run it with --record predictions")
    problem = _problem(run, trust)
    target = _with_link(run, _saved(run, trust).target, trust)
    learners, batch = range(problem.learners), problem.batch
    start, end, outputs = 0, run.summary["rounds"], problem.loss.outputs
    for samples in problem.chunks(learners):
        rounds = range(start, min(start + len(samples.targets), end))
        if not rounds:
            return
        scores = read_records(run.folder, "predictions", rounds, learners, batch * outputs)
        slots = t, learner, place = np.nonzero(~np.isnan(samples.targets[: len(rounds)]))
        in_turn = ((start + t) * len(learners) + learner) * batch + place
        table = {
            "row": in_turn if samples.rows is None else samples.rows[slots],
            "round": start + t + 1,
            "learner": learner,
            **({"target": target.restore(samples.scored()[slots])} if target.name else {}),
            **outcomes(scores.reshape(len(rounds), -1, batch, outputs)[slots], target),
        }
        if units := samples.units:
            table["target"] = units.truth[slots]
            table["prediction"] = units.offsets[slots] + units.scales[slots] * table["prediction"]
            table["last value"] = units.last[slots]
        if run.settings.coverage:
            margins = read_records(run.folder, "margins", rounds, learners, 2 * batch)
            table |= bounds(
                target.loss, table["prediction"], margins.reshape(len(rounds), -1, batch, 2)[slots]
            )
        yield table
        start = rounds.stop


def _with_link(run: Run, target: Target, trust: bool) -> Target:
    """The target, ready to predict. A user's own link is code, which needs the user's trust."""
    if target.linked and target.loss not in LOSSES:
        with at_origin(run.folder, trust):
            target.make_loss()
    return target


def _problem(run: Run, trust: bool) -> LinearProblem:
    if not (run.settings.problem or run.settings.data):
        raise InputError("this run's rows came from generators, which cannot be read again")
    with at_origin(run.folder, trust):
        problem = prepare(run.settings, World(), run.folder, plays=False).problem.unprotected.linear_model
    if problem is None:
        raise InputError(
            f"{run.settings.problem} is not a linear model of data. Its decisions are in model.npy"
        )
    return problem


def _saved(run: Run, trust: bool) -> Saved:
    """How the run read its data. A built-in problem's rows are as they are."""
    if saved := read_saved(run.folder):
        return saved
    if run.summary.get("served"):
        raise InputError(f"the service in {run.folder} has no model yet, since no label has come")
    problem = _problem(run, trust)
    loss = problem.loss
    target = Target(
        None if loss.target == "none" else "y", run.settings.loss or loss.name, linked=loss.linked
    )
    if loss.target in ("binary", "classes"):
        target.codes = [-1.0, 1.0] if loss.target == "binary" else [float(k) for k in range(loss.outputs)]
        target.labels = [f"{code:g}" for code in target.codes]
    return Saved(AsIs(problem.stream.width), target, [])
