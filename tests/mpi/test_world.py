"""On real ranks: the collectives of set-up and control, and the votes."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpidooco
from mpidooco.parallel.failures import Stalled
from mpidooco.parallel.world import World
from mpidooco.runtime.coordinator import Lockstep, Vote
from mpidooco.storage.checkpoint import Checkpoints

pytestmark = pytest.mark.mpi


class SmallCounts:
    """A communicator whose ints end at LIMIT, as MPI's do at 2^31."""

    LIMIT = 100

    def __init__(self, comm):
        self.comm = comm

    def __getattr__(self, name):
        def call(*arguments):
            for buffer in (given[0] if isinstance(given, tuple) else given for given in arguments):
                if isinstance(buffer, np.ndarray | bytearray | memoryview):
                    assert len(buffer) <= self.LIMIT
            return getattr(self.comm, name)(*arguments)

        return call


def test_no_collective_is_limited_by_the_size_of_a_count(comm, monkeypatch):
    monkeypatch.setattr("mpidooco.parallel.world._PIECE", SmallCounts.LIMIT)
    world, numbers = World(SmallCounts(comm)), np.arange(1001.0).reshape(7, 11, 13)
    values = [list(range(rank % 3 * 400)) for rank in range(world.size)]
    assert world.gather(values[world.rank]) == (values if world.rank == 0 else [])
    assert world.share(values[world.rank]) == values
    assert world.scatter(values if world.rank == 0 else None) == values[world.rank]
    assert_array_equal(world.join(numbers[world.hosted(7)], 7), numbers)
    assert_array_equal(world.reduce(numbers.T, "SUM"), numbers.T * world.size)
    assert_array_equal(world.reduce(numbers + world.rank, "MAX"), numbers + world.size - 1)


def test_a_sum_does_not_wait_for_ever(comm):
    world, ones, pending = World(comm), np.ones(3), []
    world.timeout = 0.02
    if comm.rank == 0:
        world.wait = lambda done, timeout: pending.append(done) or World.wait(world, done, timeout)
        with pytest.raises(Stalled) as stall:
            world.reduce(ones, "SUM")
        for rank in range(1, comm.size):
            comm.send(None, rank)
        while not pending[0]():
            time.sleep(0.001)
        assert stall.value.seconds == 0.02
    else:
        comm.recv(source=0)
        assert_array_equal(World(comm).reduce(ones, "SUM"), ones * comm.size)


def test_in_lockstep_one_rank_speaks_for_all_and_the_first_fault_wins(comm, tmp_path):
    lockstep, rank, last = Lockstep(World(comm), Checkpoints(tmp_path), 10), comm.rank, comm.size - 1
    assert lockstep.decide(Vote(rank, False, False, 5 + rank, None)) == Vote(last, False, False, 5, None)
    fault = (100 - rank, 9 - rank) if rank else None
    agreed = lockstep.decide(Vote(0, rank == last, rank == 0, 1, fault))
    assert agreed == Vote(0, True, True, 1, (100 - last, 9 - last))


def test_a_receive_that_the_user_has_pending_takes_none_of_our_messages(comm):
    letter = np.zeros(1000)
    pending = comm.Irecv(letter)  # from any rank, with any tag
    run = mpidooco.run(problem="drifting-regression", algorithm="dogd", rounds=20, stall_timeout=20)
    mpidooco.evaluate(run, comm=comm)
    assert not pending.Test()
    comm.Send(np.ones(1000), comm.rank)
    pending.Wait()
    assert letter.all()
