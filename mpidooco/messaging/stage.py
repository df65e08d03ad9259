"""What a stage of the channel is: frozen settings and a state, like an algorithm."""

from typing import ClassVar, NamedTuple

from mpidooco.arrays import Array, State
from mpidooco.messaging.inbox import Delivery, Inbox
from mpidooco.messaging.message import Field
from mpidooco.messaging.neighbours import Neighbours


class Turn(NamedTuple):
    """One exchange, as a stage sees it."""

    round: int  # the number of the exchange, from 1
    fields: dict[str, Field]  # as the algorithm gave them, or as a stage proposed them
    neighbours: Neighbours
    telling: Array  # [m, K], the weight that each listener gives it; 0 if the link is down


class Stage:
    """Messages pass through each stage's ``send`` in order, and through each ``receive`` in reverse.

    A stage has a state for each kind of message, that is, for each set of names and shapes of fields. It is
    checkpointed, so its arrays lead with the learners' axis. Random draws are keyed by round and learner.
    """

    #: The setting that turns it on, and what it does to messages, for refusals.
    flag: ClassVar[str]
    effect: ClassVar[str]
    #: Whether, with it, a neighbour's message may be a lie.
    distrusts: ClassVar[bool] = False
    #: The most exchanges by which it holds a message back.
    lateness: int = 0

    def init(self, turn: Turn) -> State:
        return State()

    def propose(self, state: State, fields: dict[str, Field]) -> dict[str, Field]:
        """Before an average: what stands for the learners' own fields, in every stage and in the mean."""
        return fields

    def send(self, state: State, fields: dict[str, Field], turn: Turn) -> dict[str, Field]:
        """The fields to go on the wire, in any dtype. Those given must not be overwritten."""
        return fields

    def receive(self, state: State, delivery: Delivery, turn: Turn) -> Delivery:
        return delivery

    def screen(self, state: State, inbox: Inbox, turn: Turn) -> Inbox:
        """What to believe of the latest messages."""
        return inbox

    def aggregate(self, state: State, name: str, inbox: Inbox, turn: Turn) -> Array | None:
        """What to take for the average of a field, if not the weighted mean."""
        return None

    def conclude(self, state: State, means: dict[str, Array], turn: Turn) -> None:
        """After an average. The means are the algorithm's, so copy what is to be kept."""
