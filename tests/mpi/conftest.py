import pytest


@pytest.fixture
def comm():
    from mpi4py import MPI

    return MPI.COMM_WORLD


@pytest.fixture
def folder(comm, tmp_path):
    """A path that is the same on all ranks."""
    yield comm.bcast(tmp_path) / "run"
    comm.Barrier()
