"""An .npz is read a part at a time, and a run ends with a message if it is rewritten meanwhile."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpidooco
from mpidooco.algorithms.dogd import DOGD
from mpidooco.data.readers.npz import open_archive

FEATURES = np.random.default_rng(0).normal(size=(3000, 2, 3))


@pytest.mark.parametrize("rounds", [3000, 10])
def test_a_file_rewritten_during_a_run_ends_it(rounds, tmp_path):
    class Rewriter(DOGD):
        def step(self, state, feedback, mix):
            if feedback.t == 500:
                np.savez(path, features=-FEATURES[:rounds], targets=FEATURES[:rounds, :, 0])
            super().step(state, feedback, mix)

    np.savez(path := tmp_path / "data.npz", features=FEATURES, targets=FEATURES[..., 0])
    os.utime(path, (0, 0))
    with pytest.raises(
        (mpidooco.InputError, mpidooco.RunError), match=r"data\.npz has changed since the run"
    ):
        mpidooco.run(data=path, algorithm=Rewriter)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda a: a.astype(">f4")])
@pytest.mark.parametrize("shape", [(7, 5, 3), (7, 90, 80), (3000, 5, 2)])
def test_parts_equal_the_arrays_slices(layout, shape, tmp_path):
    array = layout(np.arange(np.prod(shape), dtype=float).reshape(shape))
    np.savez(tmp_path / "data.npz", features=array)
    member = open_archive(tmp_path / "data.npz", legacy=False).features
    for part in (np.s_[...], np.s_[2:6, 1:3, None], np.s_[6:7, 4:5], np.s_[3:3], np.s_[5:]):
        assert_array_equal(member[part], array[part])
