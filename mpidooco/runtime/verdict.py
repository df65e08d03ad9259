"""Whether a run learned: whether it beat every predictor that needs no learning, by more than chance."""

import math
from collections.abc import Mapping
from typing import Any

_CENTRAL_LOSSES = ("squared", "absolute", "huber")  # RMSE can judge these, but not a quantile's
_BASELINES = {
    "rmse_constant": "the best constant",
    "accuracy_constant": "the commonest class",
    "rmse_running_mean": "the running mean",
    "accuracy_majority": "the majority class so far",
    "rmse_previous_target": "the previous target",
    "accuracy_previous_target": "the previous target",
    "rmse_previous_row": "the previous row's target",
    "accuracy_previous_row": "the previous row's target",
}
# Chance alone passes either test about once in a hundred runs, at most.
_LIKELIHOOD_RATIO = 100
_DEVIATIONS = 2.33


def verdict(summary: Mapping[str, Any]) -> str:
    """The model's error beside that of the best such predictor, and what follows."""
    figures = summary.get("as_learned", summary)
    name = "accuracy" if figures.get("rmse") is None else "rmse"
    if figures.get(name) is None:
        return "these losses have no trivial baseline, so `mpidooco evaluate` says whether it learned"
    if name == "rmse" and summary["loss"] not in _CENTRAL_LOSSES:
        return "RMSE cannot judge this loss, so `mpidooco evaluate` says whether it learned"
    rivals = {key: figures[key] for key in _BASELINES if figures.get(key) is not None}
    best = (min if name == "rmse" else max)(rivals, key=rivals.__getitem__)
    beats, label, form = (_smaller, "RMSE", ".5g") if name == "rmse" else (_more_right, "accuracy", ".4f")
    ours, theirs, samples = figures[name], rivals[best], summary["samples"]
    line = f"{label} {ours:{form}}, against {theirs:{form}} for {_BASELINES[best]}"
    if figures is not summary:
        line = f"{label} {summary[name]:{form}}, but with the outlying targets limited {line}"
    if beats(ours, theirs, samples):
        return f"{line}: it learned"
    wins = theirs < ours if name == "rmse" else theirs > ours
    line += ": that does better" if wins else ": that is as good, or within chance"
    unordered = None if "ahead" in summary else figures.get(f"{name}_constant")
    if "previous" in best and unordered is not None and beats(theirs, unordered, samples):
        line += ". Rows resemble their neighbours: unless they are in order of time, use --shuffle"
    return line


def _smaller(ours: float, theirs: float, samples: int) -> bool:
    """By 1%, and by the likelihood ratio of normal errors."""
    return ours < theirs * min(0.99, _LIKELIHOOD_RATIO ** (-1 / samples))


def _more_right(ours: float, theirs: float, samples: int) -> bool:
    """By 3% of the errors, and by McNemar's test, as if the two disagreed on as many rows as they can."""
    disagreed = min(ours + theirs, 2 - ours - theirs)
    return ours - theirs > max(0.03 * (1 - theirs), _DEVIATIONS * math.sqrt(disagreed / samples))
