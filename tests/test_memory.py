"""A run that cannot fit in memory is refused before it takes any."""

import sys
import tracemalloc

import pytest

import mpidooco
from mpidooco import InputError, Learner
from mpidooco.algorithms import ALGORITHMS, algorithm_class
from mpidooco.messaging.exchange import Exchange
from mpidooco.parallel.world import World
from mpidooco.runtime import memory
from mpidooco.runtime.engine import Engine
from mpidooco.testing import small_experiment


def test_a_run_that_cannot_fit_is_refused_with_its_need(tmp_path, monkeypatch):
    (path := tmp_path / "wide.libsvm").write_text("1 1:1 1000000:1\n-1 2:1\n" * 20)
    monkeypatch.setattr(memory, "free_memory", lambda: 10**9)
    with pytest.raises(InputError, match=r"needs about [\d.]+ GB .* has 1.0 GB free: 20 learner"):
        mpidooco.run(data=path, learners=20, algorithm="bank", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match="and a delay of 1,000,000"):
        Learner(1000, algorithm="dogd", delay=10**6)


def test_free_memory_heeds_a_batch_jobs_limit(tmp_path, monkeypatch):
    assert memory.free_memory() > 10**7
    (tmp_path / "memory").mkdir()
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        (tmp_path / file).write_text("4096\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    if sys.platform == "linux":
        assert memory.free_memory() == 4096


@pytest.mark.parametrize("name", [name for name in ALGORITHMS if "consensus" in algorithm_class(name).kinds])
def test_the_stated_need_is_near_the_measured_peak(name):
    problem = small_experiment(name).settings.problem

    def peak():
        experiment = small_experiment(
            name, problem=problem, learners=4, rounds=10**4, set={"dimension": 2000}
        )
        engine = Engine(experiment.algorithm, Exchange(experiment.network, World()))
        engine.chunk = 1
        for _ in range(12):
            engine.play(engine.read(), 1)
        return tracemalloc.get_traced_memory()[1] / 4, memory.need(type(engine.algorithm), engine.problem)

    peak()  # so that compiling does not count
    tracemalloc.start()
    try:
        measured, stated = peak()
    finally:
        tracemalloc.stop()
    assert measured < 1.1 * stated < 4 * measured
