"""What is known when data is opened."""

from dataclasses import dataclass

from mpidooco.data.encoding.saved import Saved
from mpidooco.errors import InputError
from mpidooco.parallel.world import World
from mpidooco.settings import Settings


@dataclass(frozen=True)
class Opening:
    settings: Settings
    world: World
    #: How the run read its data before, if this is a resume or a replay.
    earlier: Saved | None
    #: The number of learners that the user or the graph file gave, and the one for when nobody says.
    asked: int | None
    fallback: int
    #: How the run of --start-from read its data, while this one is set up.
    inherited: Saved | None = None

    def learners(self, stated: int | None = None, why: str = "") -> int:
        """The number of learners, where the data has ``stated`` one for the reason ``why``, or has not."""
        if stated and self.asked not in (None, stated):
            raise InputError(
                f"{why}, which makes {stated:,}, but --learners or the graph says {self.asked:,}"
            )
        return stated or self.asked or self.fallback
