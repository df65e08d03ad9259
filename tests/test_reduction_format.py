"""States that release 0.1.0 saved in the middle of a block. Never make the file again."""

from pathlib import Path

import numpy as np
import pytest
from arena import play, regression
from numpy.testing import assert_allclose

from mpidooco.algorithms.baselines.ad_ftgl import ADFTGL
from mpidooco.messaging.exchange import Exchange
from mpidooco.parallel.world import World
from mpidooco.runtime.engine import Engine
from mpidooco.storage.states import load_state, save_state

FEATURES, TARGETS, WEIGHTS = regression(400, 5, dimension=2)
PRINTED = {"constants": "paper", "gossip_steps": 2}


def carried_on(name, stopped, tmp_path, **options):
    """The decisions from that round on: from the saved state, and of an unbroken run."""
    whole = play(FEATURES, TARGETS, "ball:4", **options)
    algorithm, played = whole.algorithm, []
    old = vars(load_state(Path(__file__).with_name("format-1-blocks") / "states.npz").engine.algorithm)[name]
    decision = old.x.copy()
    save_state(tmp_path / "state", algorithm.upgrade(old, 1))
    engine = Engine(algorithm, Exchange(algorithm.setup.network, World()))
    engine.t, engine.state = stopped, load_state(tmp_path / "state")
    engine.play(engine.read(), 400 - stopped, lambda t, rounds, x, state: played.extend([x.copy()] * rounds))
    assert (played[0] == decision).all()
    return np.array(played), whole.x[stopped:]


@pytest.mark.parametrize(
    ("name", "options"),
    [(f"paper-{base}", PRINTED | {"base": base}) for base in ("ader", "cbce", "ogd")]
    + [("ad-ftgl", {"kind": ADFTGL})],
)
def test_unchanged_methods_carry_on_exactly(name, options, tmp_path):
    assert_allclose(*carried_on(name, 203, tmp_path, **options), atol=1e-10)


@pytest.mark.parametrize("base", ["ader", "delayed-ader", "cbce", "eflh", "ogd"])
def test_adaptive_bases_keep_what_they_learned(base, tmp_path):
    resumed, whole = (np.square(x - WEIGHTS[0]).mean() for x in carried_on(base, 203, tmp_path, base=base))
    assert resumed < 2 * whole < 0.05 * np.square(WEIGHTS[0]).mean()


def test_a_state_from_before_the_first_move_learns(tmp_path):
    resumed, _ = carried_on("ader, early", 3, tmp_path)
    assert_allclose(resumed[-100:].mean(axis=(0, 1)), WEIGHTS[0], atol=0.03)
