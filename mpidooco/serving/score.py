"""How a learner's predictions have done, in constant memory."""

import math

import msgspec

_BINS = 256
_RECENT = 1000  # labels


class Score(msgspec.Struct):
    """Each bin of the ``curve`` holds ``span`` labels: their count, summed loss, and summed error."""

    predictions: int = 0
    samples: int = 0
    skipped: int = 0
    recent_loss: float = 0.0
    intervals: int = 0
    covered: int = 0
    span: int = 1
    curve: list[list[float]] = []

    def add(self, loss: float, error: float) -> None:
        """``error`` is squared for a number, and 0 or 1 for a label."""
        if not math.isfinite(loss + error):
            return
        if not self.samples % self.span:
            if len(self.curve) == _BINS:
                pairs = zip(self.curve[::2], self.curve[1::2], strict=True)
                self.curve = [[a + b for a, b in zip(*pair, strict=True)] for pair in pairs]
                self.span *= 2
            self.curve.append([0.0, 0.0, 0.0])
        self.samples += 1
        self.recent_loss += (loss - self.recent_loss) / min(self.samples, _RECENT)
        last = self.curve[-1]
        last[0] += 1
        last[1] += loss
        last[2] += error
