"""What goes through the communicator in the loop, on any MPI library."""

import ctypes

import pytest

import mpidooco
from mpidooco.messaging import native
from mpidooco.messaging.fused import Fused
from mpidooco.runtime.engine import Engine

pytestmark = pytest.mark.mpi
STARTALL = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
ROUNDS = 3000
ALGORITHMS = {
    "dogd": {"algorithm": "dogd"},
    "bank": {"algorithm": "bank"},
    "adaptive reduction": {"algorithm": "reduction"},
    "printed reduction": {"algorithm": "reduction", "set": {"constants": "paper"}},
}


class Spy:
    """A communicator that logs every call, and every start of the requests that it made."""

    def __init__(self, comm):
        self.comm, self.log, self.requests, self.callbacks = comm, [], {}, []

    def Idup(self):
        """A job works on a duplicate, which writes to the same log."""
        comm, request = self.comm.Idup()
        duplicate = Spy(None)
        vars(duplicate).update(vars(self), comm=comm)
        return duplicate, request

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.comm, name)(*arguments)
            if name in ("Send_init", "Recv_init"):
                self.requests[result.handle % 2**32] = name, arguments[1]
            else:
                self.log.append((name, arguments[0].nbytes if name == "Iallreduce" else None))
            return result

        return call

    def tap(self, channel):
        """The kernels call MPI_Startall by its address: give them another."""
        real = STARTALL(int(channel.plan[native.STARTALL]))

        def start(count, handles):
            self.log.append(
                ("Startall", sorted(self.requests[int(h) % 2**32] for h in channel.handles[:count]))
            )
            return real(count, handles)

        self.callbacks.append(STARTALL(start))
        channel.plan[native.STARTALL] = ctypes.cast(self.callbacks[-1], ctypes.c_void_p).value
        return channel


@pytest.mark.parametrize("name", ALGORITHMS)
def test_only_neighbours_hear_and_at_most_once_a_round(name, monkeypatch):
    from mpi4py.MPI import COMM_WORLD as comm

    spy, open_channel, play = Spy(comm), Fused.open, Engine.play

    def logged_play(self, feedback, rounds, *rest):
        spy.log.append(("play", rounds))
        play(self, feedback, rounds, *rest)
        spy.log.append(("played", rounds))

    monkeypatch.setattr(Fused, "open", lambda self, width: spy.tap(open_channel(self, width)))
    monkeypatch.setattr("mpidooco.runtime.loop._SLOW_SECONDS", 1000)  # a busy machine must not add votes
    monkeypatch.setattr(Engine, "play", logged_play)
    summary = mpidooco.run(problem="drifting-regression", rounds=ROUNDS, comm=spy, **ALGORITHMS[name]).summary

    calls = [call for call, _ in spy.log]
    loop = spy.log[calls.index("Iallreduce") : len(calls) - calls[::-1].index("played")]
    neighbours = sorted({(comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size})
    one_each = [(kind, peer) for kind in ("Recv_init", "Send_init") for peer in neighbours]
    allowed = None  # the exchanges that the rounds being played may still make
    for call, detail in loop:
        if call in ("play", "played"):
            allowed = detail if call == "play" else None
        elif allowed is None:
            assert call == "Iallreduce" and detail < 8 * summary["dimension"]  # too small for a model
        else:
            assert (call, detail) == ("Startall", one_each) and allowed > 0
            allowed -= 1
    assert 0 < calls.count("Startall") == summary["exchanges"] <= ROUNDS
    assert calls.count("Iallreduce") < ROUNDS / 100
