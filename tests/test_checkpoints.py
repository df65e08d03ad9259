"""Stopping and resuming, in one process."""

import errno
import json
import os
import signal
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from jobs import FAULTY, assert_same, flags
from numpy.testing import assert_array_equal

import mpidooco
from mpidooco import InputError, RunError, State
from mpidooco.algorithms import ALGORITHMS
from mpidooco.algorithms.dogd import DOGD
from mpidooco.runtime import engine, job, loop
from mpidooco.storage import checkpoint, claim
from mpidooco.storage.states import load_state, save_state
from mpidooco.testing import small_experiment

SMALL = FAULTY | {"rounds": 200}


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(engine, "_CHUNK_ROUNDS", 37)
    monkeypatch.setattr(loop, "_SLOW_SECONDS", 1000)  # or a busy machine would move the stops


@pytest.fixture
def stop_every_chunk(monkeypatch):
    """Call it, and from then on SIGUSR1 comes whenever rounds have been played."""
    play = engine.Engine.play

    def play_and_signal(self, *arguments):
        play(self, *arguments)
        if self.t > 3:  # past the warm-up
            signal.raise_signal(signal.SIGUSR1)

    return lambda: monkeypatch.setattr(engine.Engine, "play", play_and_signal)


@pytest.fixture(scope="module")
def whole():
    return mpidooco.run(**SMALL)


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    """The folder of a run that stopped after round 111, with an older checkpoint too."""
    with monkeypatch.context() as patch:
        patch.setenv("FAULT", "usr1 0 100")
        run = mpidooco.run(out=tmp_path / "run", checkpoint_every=1e-9, **SMALL)
    assert (run.summary["status"], run.summary["rounds"], run.summary["checkpoint"]) == ("stopped", 111, 111)
    return run.folder


def in_stages(folder, **settings):
    run, stops = mpidooco.run(out=folder, **settings), 0
    while run.summary["status"] == "stopped":
        run, stops = mpidooco.resume(folder), stops + 1
    assert stops >= 2
    return folder


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithm_resumes_bit_for_bit(name, tmp_path, stop_every_chunk):
    problem = small_experiment(name).settings.problem
    settings = {"problem": problem, "algorithm": name, "learners": 6, "rounds": 100, "record": "decisions"}
    uninterrupted = mpidooco.run(**settings)
    stop_every_chunk()
    assert_same(in_stages(tmp_path, **settings), uninterrupted)


@pytest.mark.parametrize("algorithm", ["dogd", "reduction"])
def test_a_slow_chunk_is_interrupted_and_no_bit_changes(algorithm, tmp_path, stop_every_chunk, monkeypatch):
    settings = SMALL | {"algorithm": algorithm, "learners": 6, "rounds": 60}
    uninterrupted = mpidooco.run(**settings)
    stop_every_chunk()
    monkeypatch.setattr(loop, "_SLOW_SECONDS", 0)
    run = mpidooco.run(out=tmp_path, **settings)
    assert 0 < run.summary["rounds"] < 37
    while run.summary["status"] == "stopped":
        run = mpidooco.resume(tmp_path)
    assert_same(tmp_path, uninterrupted)


@pytest.mark.parametrize("source", ["arrays", "csv", "libsvm"])
def test_data_resumes_and_changed_data_is_refused(source, tmp_path, stop_every_chunk):
    rows = np.random.default_rng(0).normal(size=(401, 3))
    settings = {"algorithm": "dogd", "learners": 4, "shuffle": True, "record": ["decisions", "predictions"]}
    path = tmp_path / "rows"
    if source == "arrays":
        settings["data"], path = (rows[:, 1:], rows[:, 0]), tmp_path / "b" / "data.npz"
    elif source == "csv":
        np.savetxt(path, rows, delimiter=",", header="y,a,b", comments="")
        settings |= {"data": path, "target": "y"}
    else:
        np.savetxt(path, rows, fmt="%f 1:%f 5:%f")
        settings["data"] = path
    uninterrupted = mpidooco.run(**settings)
    stop_every_chunk()
    assert_same(in_stages(tmp_path / "a", **settings), uninterrupted)

    mpidooco.run(out=tmp_path / "b", **settings)
    path.write_bytes(path.read_bytes().replace(b"1", b"2", 1))
    with pytest.raises(InputError, match="has changed"):
        mpidooco.resume(tmp_path / "b")
    assert mpidooco.load_run(tmp_path / "b").summary["status"] == "stopped"


def test_a_stopped_run_has_its_results_so_far(stopped, whole):
    run = mpidooco.load_run(stopped)
    assert_array_equal(run.decisions, whole.decisions[:111])
    assert_array_equal(run.model, whole.decisions[111])
    assert_array_equal(run.metrics["mean_loss"], whole.metrics["mean_loss"][:111])
    assert run.summary["samples"] == 4 * 111


def test_the_commands_exit_with_75_then_0_and_leave_a_finished_run_alone(cli, tmp_path, monkeypatch, whole):
    monkeypatch.setenv("FAULT", "int 0 50")
    result = cli("run", *flags(out=tmp_path, **SMALL))
    assert result.exit_code == 75 and f"mpidooco resume {tmp_path}" in result.stdout
    monkeypatch.delenv("FAULT")
    assert cli("resume", tmp_path).exit_code == 0
    assert_same(tmp_path, whole)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert cli("resume", tmp_path).exit_code == 0
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


def test_ctrl_c_in_python_saves_then_interrupts_and_handlers_come_back(tmp_path, monkeypatch):
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
    monkeypatch.setenv("FAULT", "int 0 50")
    with pytest.raises(KeyboardInterrupt):
        mpidooco.run(out=tmp_path, **SMALL)
    assert mpidooco.load_run(tmp_path).summary["checkpoint"] == 74
    assert before == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]


def test_it_works_off_the_main_thread(stopped, whole):
    thread = threading.Thread(target=mpidooco.resume, args=[stopped])
    thread.start()
    thread.join()
    assert_same(stopped, whole)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise 2 100", r"learners 0 to 3 on \S+, round 100: ZeroDivisionError: planted"),
        ("raise 2 1", r"learners 0 to 3 on \S+, in a warm-up of round 1 to 3: ZeroDivisionError"),
        ("nan 2 100", r"learner 2 on \S+, round 101: .* not finite"),
    ],
)
@pytest.mark.parametrize("every", [0, 1e-9])
def test_a_fault_is_named_and_the_run_resumes(fault, message, every, tmp_path, monkeypatch, whole):
    monkeypatch.setenv("FAULT", fault)
    with pytest.raises(RunError, match=message) as raised:
        mpidooco.run(out=tmp_path, checkpoint_every=every, **SMALL)
    summary = mpidooco.load_run(tmp_path).summary
    assert (summary["status"], summary["error"]) == ("failed", str(raised.value))
    monkeypatch.delenv("FAULT")
    assert "error" not in mpidooco.resume(tmp_path).summary
    assert_same(tmp_path, whole)


def test_a_job_that_ends_in_set_up_resumes_from_the_start(tmp_path, monkeypatch, whole):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(job, "record_set_up", lambda *_: exit())
        mpidooco.run(out=tmp_path, **SMALL)
    (tmp_path / "network.npz").write_bytes(b"half")
    mpidooco.resume(tmp_path)
    assert_same(tmp_path, whole)


def test_a_signal_in_set_up_stops_before_round_1(tmp_path, monkeypatch, whole):
    with monkeypatch.context() as patch:
        patch.setenv("FAULT", "usr1 0 1")  # the warm-up gets there first
        run = mpidooco.run(out=tmp_path, **SMALL)
    assert (run.summary["status"], run.summary["checkpoint"], run.summary["mean_loss"]) == (
        "stopped",
        0,
        None,
    )
    assert len(run.metrics["round"]) == len(run.decisions) == 0
    mpidooco.resume(tmp_path)
    assert_same(tmp_path, whole)


def test_a_full_disk_leaves_the_last_checkpoint(stopped, monkeypatch, whole):
    def run_out(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(np, "savez", run_out)
        mpidooco.resume(stopped)
    assert load_state(stopped / "checkpoints/111/0-4.npz").t == 111
    mpidooco.resume(stopped)
    assert_same(stopped, whole)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_damaged_checkpoint_gives_way_to_the_older_one(damage, stopped, cli, whole):
    damage(stopped / "checkpoints/111/0-4.npz")
    result = cli("resume", stopped)
    assert "using an older checkpoint" in result.stderr and "after round 74" in result.stderr
    assert_same(stopped, whole)


def test_with_no_sound_checkpoint_it_refuses(stopped):
    for path in stopped.glob("checkpoints/*/*"):
        flip_a_bit(path)
    with pytest.raises(InputError, match="checksum"):
        mpidooco.resume(stopped)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("settings.json", {"seed": 1}, "'seed' .* changed from 0 to 1"),
        ("origin.json", {"format": 3}, "format 3"),
    ],
)
def test_changed_settings_and_later_formats_are_refused(stopped, name, change, message):
    (stopped / name).write_text(json.dumps(json.loads((stopped / name).read_text()) | change))
    with pytest.raises(InputError, match=message):
        mpidooco.resume(stopped)


def test_a_checkpoint_of_another_version_of_the_algorithm_is_refused(stopped, monkeypatch):
    init = DOGD.init
    monkeypatch.setattr(DOGD, "init", lambda self: State(**vars(init(self)), momentum=0))
    with pytest.raises(InputError, match="no 'momentum'"):
        mpidooco.resume(stopped)


def test_two_jobs_cannot_write_one_folder(stopped, monkeypatch):
    monkeypatch.setattr(claim, "_LOCK_SECONDS", 0)
    with ExitStack() as held, pytest.raises(InputError, match=f"another job .*process {os.getpid()} on "):
        claim.lock(stopped, held)
        mpidooco.resume(stopped)
    with pytest.raises(InputError, match="mpidooco resume"):
        mpidooco.run(out=stopped, **SMALL)


def test_the_way_out_of_a_lock_that_outlived_its_job_works(stopped, monkeypatch, whole):
    monkeypatch.setattr(claim, "_LOCK_SECONDS", 0)
    monkeypatch.setenv("SLURM_JOB_ID", "4711")
    with ExitStack() as held:
        claim.lock(stopped, held)
        with pytest.raises(InputError, match="in job 4711") as refusal:
            mpidooco.resume(stopped)
        Path(str(refusal.value).rpartition("delete ")[2]).unlink()
        mpidooco.resume(stopped)
    assert_same(stopped, whole)


def test_a_folder_with_no_run_is_refused_untouched(cli, tmp_path):
    assert cli("resume", tmp_path).exit_code == 2
    assert not list(tmp_path.iterdir())


def test_generators_stop_without_a_checkpoint_and_cannot_resume(tmp_path, stop_every_chunk):
    stop_every_chunk()
    streams = [(([1.0, t], t) for t in range(200)) for _ in range(2)]
    run = mpidooco.run(data=streams, algorithm="dogd", out=tmp_path)
    assert (run.summary["status"], run.summary["checkpoint"]) == ("stopped", None)
    with pytest.raises(InputError, match="cannot seek"):
        mpidooco.resume(tmp_path)


def test_a_state_that_cannot_be_saved_is_refused_before_the_run():
    class Hoarder(DOGD):
        def init(self):
            return State(**vars(super().init()), extra={})

    with pytest.raises(InputError, match=r"state\.extra is a dict"):
        mpidooco.run(**SMALL | {"algorithm": Hoarder})


def test_states_round_trip_and_never_unpickle(tmp_path):
    state = State(x=np.eye(2, dtype=np.int8), inner=[State(far=np.inf, name="é", clock=np.int64(3)), None])
    save_state(tmp_path / "state", state)
    loaded = load_state(tmp_path / "state")
    assert loaded.x.dtype == np.int8 and (loaded.x == state.x).all() and loaded.inner == state.inner
    np.savez(tmp_path / "pickled", tree=np.array([print], object))
    with pytest.raises(InputError, match="allow_pickle"):
        load_state(tmp_path / "pickled.npz")


def test_a_state_that_is_not_by_learner_cannot_be_dealt_to_other_ranks():
    parts = {range(2): State(x=np.zeros(2), clock=1), range(2, 4): State(x=np.ones(2), clock=1)}
    assert checkpoint._deal(parts, range(1, 3)).x.tolist() == [0, 1]
    parts[range(2)].clock = 2
    with pytest.raises(InputError, match=r"state\.clock"):
        checkpoint._deal(parts, range(1, 3))
