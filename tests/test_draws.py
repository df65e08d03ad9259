import numpy as np
import pytest
from scipy import stats

from mpidooco import Draws

DRAWS = Draws(3, "test", range(2000))


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda draws, t: draws.uniform(t, 1), stats.uniform()),
        (lambda draws, t: draws.normal(t, 1), stats.norm()),
        (lambda draws, t: draws.exponential(t, 1), stats.expon()),
        (lambda draws, t: draws.laplace(t, 1), stats.laplace()),
        (lambda draws, t: draws.sphere(t, 3)[:, :1], stats.uniform(-1, 2)),  # Archimedes
        (lambda draws, t: np.linalg.norm(draws.ball(t, 3), axis=1, keepdims=True) ** 3, stats.uniform()),
    ],
)
def test_draws_have_their_law_and_depend_on_the_round_and_the_learner_alone(draw, law):
    first, second = draw(DRAWS, 1)[:, 0], draw(DRAWS, 2)[:, 0]
    assert stats.kstest(first, law.cdf).pvalue > 0.001
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1
    np.testing.assert_array_equal(draw(Draws(3, "test", range(5, 9)), 1)[:, 0], first[5:9])


def test_discrete_draws():
    assert DRAWS.bernoulli(1, 5, 0.3).mean() == pytest.approx(0.3, abs=0.02)
    assert set(DRAWS.signs(1, 5).flat) == {-1, 1} and abs(DRAWS.signs(1, 5).mean()) < 0.04
    for drawn in (DRAWS.integers(1, 1, 4), DRAWS.permutation(1, 4)):
        np.testing.assert_allclose(np.bincount(drawn[:, 0]), [500] * 4, rtol=0.15)
    assert (np.sort(DRAWS.permutation(1, 4)) == range(4)).all()
