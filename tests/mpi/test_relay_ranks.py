"""On real ranks: relayed updates and hashed features do not depend on where the learners are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mpidooco

pytestmark = pytest.mark.mpi


def test_text_over_failing_links(comm):
    from mpi4py import MPI

    words = np.random.default_rng(0).integers(40, size=(300, 5))
    table = pd.DataFrame({"note": [" ".join(f"w{k}" for k in row) for row in words], "y": words[:, 0] % 2})
    learners = 2 * comm.size + 1  # the hub shares its rank, so not all bytes travel between ranks
    settings = {"data": table, "target": "y", "learners": learners, "link_failure": 0.3, "graph": "star"}
    spread, alone = (mpidooco.run(comm=each, **settings) for each in (comm, MPI.COMM_SELF))
    assert spread.summary["algorithm"] == "relay" and spread.stored_model.nnz
    assert (spread.stored_model != alone.stored_model).nnz == 0
    assert (
        spread.summary["bytes_sent"]
        == alone.summary["bytes_sent"]
        > spread.summary["bytes_between_ranks"]
        > 0
    )
    regrets = (
        mpidooco.evaluate(alone, comm=MPI.COMM_SELF, effort=0.01),
        mpidooco.evaluate(spread, comm=comm, effort=0.01),
    )
    assert_array_equal(*(found["static_regret"] for found in regrets))
