"""The cache of compiled code, as processes on a shared file system meet it."""

import errno
import importlib
import itertools
import os
import pkgutil
import runpy

import numba
import numpy as np
import pytest
from numba.core.codegen import JITCPUCodegen
from numba.extending import is_jitted

import mpidooco
from mpidooco import kernel_cache
from mpidooco.algorithms.reduction.bases import forecaster
from mpidooco.arrays import kernel

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """A kernel as a new process gets it, with a cache in `tmp_path`."""

    def load(factor=2):
        (tmp_path / "source.py").write_text(f"def times(x):\n    return {factor} * x\n")
        kernel_cache.sources.cache_clear()
        return kernel(runpy.run_path(str(tmp_path / "source.py"), run_name="math")["times"])

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return load


def loaded(function, x):
    """The result, and whether its code came from the cache."""
    hits = function.stats.cache_hits.total()
    return function(x), function.stats.cache_hits.total() > hits


def test_writers_that_cannot_see_each_others_files_do_not_swap_code(fresh, monkeypatch):
    renames = []
    with monkeypatch.context() as slow:
        slow.setattr(os, "replace", lambda *names: renames.append(names))
        fresh()(1)
        first = len(renames)
        fresh()(0.5)
    for names in [*renames[: first - 1], *renames[first:], renames[first - 1]]:
        os.replace(*names)
    times = fresh()
    assert (loaded(times, 0.25), loaded(times, 3)) == ((0.5, True), (6, True))


def test_each_cpu_has_its_own_code(fresh, monkeypatch):
    assert loaded(fresh(), 1) == (2, False)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(JITCPUCodegen, "magic_tuple", lambda self: ("another", "CPU", ""))
        assert [loaded(fresh(), 1) for _ in range(2)] == [(2, False), (2, True)]
    assert loaded(fresh(), 1) == (2, True)


def test_a_full_disk_neither_fails_the_call_nor_leaves_older_code_in_use(fresh, monkeypatch):
    def run_out(*names):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    assert fresh(2)(1) == 2
    with monkeypatch.context() as full:
        full.setattr(os, "replace", run_out)
        assert fresh(30)(1) == 30
    assert loaded(fresh(30), 1) == (30, False)


def test_a_changed_closure_renews_the_code(fresh):
    def adding(amount):
        return kernel(lambda x: x + amount)

    assert [loaded(adding(amount), 1) for amount in (1, 2, 2)] == [(2, False), (3, False), (3, True)]


def test_a_damaged_file_is_replaced(fresh, tmp_path):
    fresh()(1)
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:100])
    assert [loaded(fresh(), 1) for _ in range(2)] == [(2, False), (2, True)]


def test_a_change_anywhere_in_its_folder_renews_the_code(fresh, tmp_path):
    assert [loaded(fresh(), 1) for _ in range(2)] == [(2, False), (2, True)]
    (tmp_path / "below").mkdir()
    (tmp_path / "below" / "callee.py").write_text("CONSTANT = 1\n")
    assert [loaded(fresh(), 1) for _ in range(2)] == [(2, False), (2, True)]


def test_no_kernel_calls_one_from_outside_its_folder():
    """An upgrade would leave the old callee in cached code, unless the caller holds a checksum of it."""
    names = [found.name for found in pkgutil.walk_packages(mpidooco.__path__, "mpidooco.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    calls = {
        (caller.__module__, callee.__module__)
        for module in modules
        for caller in filter(is_jitted, vars(module).values())
        for callee in map(caller.py_func.__globals__.get, caller.py_func.__code__.co_names)
        if is_jitted(callee) and "checksum" not in caller.py_func.__code__.co_freevars
    }
    assert calls and all(callee.startswith(caller.rpartition(".")[0] + ".") for caller, callee in calls)


@pytest.mark.parametrize("d", [5, 10, 17, 33])
def test_a_kernels_sums_do_not_depend_on_where_its_arrays_lie(d):
    rng, results = np.random.default_rng(d), set()
    arrays = rng.normal(size=(1, 9, d)), rng.normal(size=d), rng.normal(size=(1, 3, d)), rng.random((1, d))
    for gap, order in itertools.product((0, 2, 64, 500), (1, -1)):
        memory, at, placed = np.zeros(5000), 0, []
        for array in arrays[::order]:
            placed.append(memory[at : at + array.size].reshape(array.shape))
            placed[-1][...], at = array, at + array.size + gap
        (levels, target, trends, h), errors = placed[::order], np.zeros(9)
        forecaster._smooth(0, levels, trends, errors, target, h, 5.0)
        results.add(errors.tobytes() + levels.tobytes())
    assert len(results) == 1
