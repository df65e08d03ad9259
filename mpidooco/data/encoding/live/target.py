"""The target of records: which loss its values call for so far, and how they reach that loss."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from mpidooco.data.encoding.live.numbers import Number
from mpidooco.data.encoding.live.values import Values
from mpidooco.data.encoding.targets import Target
from mpidooco.data.encoding.whole_numbers import are_classes
from mpidooco.data.readers import cells
from mpidooco.data.readers.base import MAX_CLASSES, Reading, listed
from mpidooco.errors import InputError
from mpidooco.problems.losses import make_loss
from mpidooco.settings import ReadSettings, Settings

Label = float | str


class Misfit(InputError):
    """A target that the loss in use cannot take."""


class Targets:
    """Reads the values of the target, and makes the :class:`Target` that they need."""

    def __init__(self, settings: Settings) -> None:
        self.name, self.loss = settings.target or "target", settings.loss
        self.values = Values(self.name, settings)
        #: What the loss that the user named takes, if there is one.
        self.kind = make_loss(self.loss).target if self.loss else None
        if self.kind == "none":
            raise InputError(f"records need a loss with a target, and the {self.loss} loss has none")

    def read(self, given: Any) -> Label | None:
        """None is no target."""
        if type(given) is float and self.values.plain and -1e100 <= given <= 1e100:
            return given
        if isinstance(given, bool) and self.kind != "number":
            return "true" if given else "false"
        value = self.values.read(given, self.kind == "number")
        if value is None and isinstance(given, list | dict):
            raise InputError(f"the target is a {type(given).__name__}, not a number or a label")
        if isinstance(value, str) and self.kind == "number":
            raise InputError(f"the {self.loss} loss needs numbers, but the target is {value[:60]!r}")
        return value if isinstance(value, float | None) else str(given).strip()[:200] if value else None

    def choose(self, labels: Sequence[Label]) -> Target:
        """For the first labels. Words are classes, unless they are a few among many numbers."""
        numbers = Counter(label for label in labels if isinstance(label, float))
        words = 2 * numbers.total() < len(labels)
        flags = bool(numbers) and (numbers.keys() <= {0, 1} or numbers.keys() <= {-1, 1})
        classes = words or flags
        if not classes and len(numbers) > 2 and numbers.total() >= 4 * len(numbers):
            with suppress(InputError):
                classes = are_classes(self.name, numbers, "")
        if self.kind == "number" or not (self.kind or classes):
            return Target(self.name, self.loss or "squared", linked=make_loss(self.loss or "squared").linked)
        target = Target(self.name, self._class_loss(0))
        for label in [-1.0 if -1 in numbers else 0.0, 1.0] if flags and not words else labels:
            with suppress(Misfit):
                target = self.with_label(target, label)
        return target

    def with_label(self, target: Target, label: Label) -> Target:
        """The same classes and this one, in order."""
        reading = Reading(ReadSettings(), texts=dict(zip(target.codes, target.labels, strict=True)))
        texts = reading.texts = {code: text for code, text in reading.texts.items() if code >= 2**52}
        code = cells.code(label, reading) if isinstance(label, str) else label
        if code in target.codes:
            return target
        if len(target.codes) >= (2 if self.kind == "binary" else MAX_CLASSES):
            raise Misfit(f"the target {cells.label(code, texts)!r} is none of {listed(target.labels, 6)}")
        codes = cells.in_order({*target.codes, code}, texts)
        loss = self._class_loss(len(codes))
        return replace(target, loss=loss, codes=codes, labels=[cells.label(each, texts) for each in codes])

    def extended(self, target: Target, label: Label) -> Target:
        """:meth:`with_label`, unless the label casts doubt on a loss that was only guessed."""
        if not self.loss and isinstance(label, float) and label not in target.codes:
            numeric = max(target.codes) < 2**52
            if label % 1 or (numeric and len(target.codes) == 2):
                known = listed(target.labels, 6)
                raise Misfit(f"the target {label:g} is none of {known}. A --loss would settle its kind")
        return self.with_label(target, label)

    def _class_loss(self, classes: int) -> str:
        """One with a score for each class has to wait for two of them."""
        if self.loss and (self.kind == "binary" or classes > 1):
            return self.loss
        return "softmax" if classes > 2 else "logistic"


def place_of(target: Target, label: Label) -> int | None:
    code = cells.code(label, Reading(ReadSettings())) if isinstance(label, str) else label
    return target.codes.index(code) if code in target.codes else None


def scaled(target: Target, stats: Number) -> Target:
    centre, scale = target.make_loss().scaling(stats.centre, stats.scale)
    return replace(target, centre=centre, scale=scale)
