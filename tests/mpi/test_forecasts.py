"""On real ranks: forecasts and their intervals depend neither on the placement nor on a stop."""

import signal

import numpy as np
import pytest

import mpidooco
from mpidooco.runtime import engine

pytestmark = pytest.mark.mpi


@pytest.mark.parametrize("site", ["site", "file"])
def test_forecasts_resume_and_do_not_depend_on_placement(site, comm, folder, monkeypatch):
    data, rng = folder.with_name(f"{folder.name}-data"), np.random.default_rng(0)
    if comm.rank == 0:
        data.mkdir()
        for k in range(5):
            times = np.flatnonzero(rng.random(120 - 9 * k) > 0.1)
            rows = (f"{k},{t},{k},{k % 2},{np.sin(t) + 0.1 * rng.normal()}" for t in times)
            (data / f"{k}.csv").write_text("\n".join(["site,t,lat,lon,y", *rows]))
    comm.Barrier()
    settings = {"data": data, "site": site, "time": "t", "target": "y", "ahead": 3, "coverage": 0.9}
    settings["graph"] = "nearest:2"
    monkeypatch.setattr(engine, "_CHUNK_ROUNDS", 37)
    whole = mpidooco.run(**settings)
    stop(monkeypatch)
    assert mpidooco.run(out=folder, **settings).summary["status"] == "stopped"
    monkeypatch.undo()
    monkeypatch.setattr(engine, "_CHUNK_ROUNDS", 37)
    resumed = mpidooco.resume(folder)
    assert resumed.summary["coverage"] == whole.summary["coverage"]
    own = comm.Split(comm.rank)
    if comm.rank == 0:
        alone = mpidooco.run(comm=own, **settings)
        for read in mpidooco.saved_predictions, mpidooco.predict:
            first, second, third = map(read, (whole, resumed, alone))
            for name in "prediction", "lower", "upper":
                assert (first[name] == second[name]).all()
                np.testing.assert_allclose(first[name], third[name], atol=1e-6)
    own.Free()
    comm.Barrier()


def stop(monkeypatch):
    play = engine.Engine.play

    def play_and_signal(self, *arguments):
        play(self, *arguments)
        if self.t >= 50:
            signal.raise_signal(signal.SIGUSR1)

    monkeypatch.setattr(engine.Engine, "play", play_and_signal)
