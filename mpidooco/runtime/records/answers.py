"""A model's scores as a prediction, with the columns of ``mpidooco predict``."""

import math
from typing import Any

import numpy as np

from mpidooco.arrays import Array
from mpidooco.data.encoding.targets import Target


def prediction(scores: Array, target: Target) -> Any:
    """A number in the target's units, or a label. None where classes are expected and none has come."""
    if target.loss == "squared":
        return scores.item() * target.scale + target.centre
    if target.labels:
        best = int(scores.argmax()) if len(scores) > 1 else int(scores[0] > 0)
        return label_at(target, min(best, len(target.labels) - 1))
    if target.linked:
        return float(target.predicted(scores)[0])
    return scores.item() * target.scale + target.centre if target.make_loss().target == "number" else None


def label_at(target: Target, place: int) -> Any:
    """A label as it was given: a number, a truth value or text."""
    code, text = target.codes[place], target.labels[place]
    if code < 2**52:
        return code if code % 1 else int(code)
    return {"true": True, "false": False}.get(text, text)


def probabilities(scores: Array, target: Target) -> list[float] | None:
    """Of the labels, under a loss that gives them."""
    if not target.labels or target.loss not in ("logistic", "softmax"):
        return None
    if len(target.labels) == 1:
        return [1.0]
    if len(scores) > 1:
        odds = np.exp(scores - scores.max())
        return (odds / odds.sum()).tolist()
    score = min(max(scores.item(), -700.0), 700.0)
    return [1 / (1 + math.exp(score)), 1 / (1 + math.exp(-score))]
