"""`mpidooco serve` in one process."""

import csv
import io
import json
import os
from contextlib import closing

import numpy as np
import pytest
from records import NOISE, append, features, raw_records, read_lines, status, wide_records

from mpidooco.serving.sink import Sink
from mpidooco.serving.source import MAX_LINE, Source

RECORDS = [{"id": k} | record for k, record in enumerate(raw_records(900, numbers=3, levels=(4,)))]


@pytest.fixture
def serve(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *more: cli(
        "serve", "--input", "in", "--output", "out", "--target", "y", "--out", "run", *more
    )


def error_of(answers, records):
    return np.sqrt(np.mean([(a["prediction"] - r["y"]) ** 2 for a, r in zip(answers, records, strict=True)]))


def test_late_labels_are_learned_and_bad_lines_skipped(serve, tmp_path):
    for k, record in enumerate(RECORDS):
        append(
            "in", [features(record), *([{"id": str(k - 20), "Y": RECORDS[k - 20]["y"]}] if k >= 20 else [])]
        )
    with open("in", "ab") as file:
        file.write(
            b'{"x0": \n[1]\n\n{"id": "never", "y": 1}\n{"x0": "\xff"}\n' + b"9" * (MAX_LINE + 1) + b"\n{}"
        )
    result, answers = serve("--coverage", 0.9), read_lines(tmp_path / "out")
    assert result.exit_code == 0 and [answer["id"] for answer in answers] == list(range(900))
    assert error_of(answers[500:], RECORDS[500:]) < 1.15 * NOISE
    assert (
        np.mean([a["lower"] <= r["y"] <= a["upper"] for a, r in zip(answers[99:], RECORDS[99:], strict=True)])
        > 0.8
    )
    assert result.stderr.count("is skipped") == 6 and "line 1,781 of in" in result.stderr
    own = status(tmp_path / "run")["learners"][0]
    assert (own["samples"], own["pending"], own["skipped"], own["status"]) == (880, 20, 6, "finished")


def test_half_an_emoji_and_nan_are_no_faults(serve, tmp_path):
    append("in", [record | {"c0": "\ud83d", "x0": float("nan")} for record in RECORDS[:5]])
    assert "skipped" not in serve().stderr and len(read_lines(tmp_path / "out")) == 5


def test_csv_as_people_save_it_gives_the_same(serve, tmp_path):
    append("in", RECORDS[:200])
    serve()
    lines = [
        ";".join("" if v is None else str(v).replace(".", ",") for v in r.values()) for r in RECORDS[:200]
    ]
    header = ";".join(RECORDS[0]).upper()
    (tmp_path / "in.csv").write_text("\r\n".join(["Loads", header, ";;", *lines]), encoding="utf-8-sig")
    assert serve("--input", "in.csv", "--output", "csv", "--out", "other").exit_code == 0
    plain, saved = ([a["prediction"] for a in read_lines(tmp_path / name)] for name in ("out", "csv"))
    assert saved == pytest.approx(plain)


def test_a_restart_from_an_older_checkpoint_repeats_nothing(serve, tmp_path):
    state = tmp_path / "run/learners/0/state.npz"
    append("in", RECORDS[:300])
    serve()
    earlier = state.read_bytes()
    append("in", RECORDS[300:600])
    serve()
    state.write_bytes(earlier)  # as if it had been killed before its last checkpoint
    append("in", RECORDS[600:])
    assert "from its checkpoint" in serve().stderr
    answers = read_lines(tmp_path / "out")
    assert [answer["id"] for answer in answers] == list(range(900))
    assert status(tmp_path / "run")["learners"][0]["samples"] == 900
    assert error_of(answers[600:650], RECORDS[600:650]) < 1.3 * NOISE
    refused = serve("--loss", "absolute")
    assert refused.exit_code == 2 and "had no --loss" in refused.stderr


def test_several_learners_share_and_the_folder_is_a_run(serve, cli, tmp_path):
    append("in0", RECORDS[:800])
    append("in1", RECORDS[800:810])
    assert serve("--input", "in{learner}", "--learners", 2).exit_code == 0
    assert [each["neighbours"] for each in status(tmp_path / "run")["learners"]] == [[1], [0]]
    append("new.jsonl", RECORDS[810:])
    table = list(
        csv.DictReader(io.StringIO(cli("predict", "run", "--data", "new.jsonl", "--learner", 1).stdout))
    )
    assert error_of([{"prediction": float(row["prediction"])} for row in table], RECORDS[810:]) < 1.3 * NOISE
    assert "c0=Kind 2," in cli("export", "run", "coefficients").stdout
    assert cli("report", "run", "--out", "report.html").exit_code == 0
    assert json.loads((tmp_path / "run/summary.json").read_text())["samples"] == 810


@pytest.mark.parametrize(
    "more", [["--coverage", 0.9], ["--text", "note"], []], ids=["intervals", "text", "guessed"]
)
def test_predict_gives_what_the_service_would(serve, cli, tmp_path, more):
    draws = np.random.default_rng(0)
    notes = [" ".join(draws.choice(["late", "wet", "far", "big", "old", "top"], 6)) for _ in range(400)]
    records = [
        r | {"y": r["y"] + 500 * n.count("late"), "note": n} for r, n in zip(RECORDS, notes, strict=False)
    ]
    append("in", [*records[:380], *map(features, records[380:])])
    append("new.jsonl", records[380:])
    serve(*more)
    live = read_lines(tmp_path / "out")[380:]
    table = list(csv.DictReader(io.StringIO(cli("predict", "run", "--data", "new.jsonl").stdout)))
    assert [float(row["prediction"]) for row in table] == pytest.approx([a["prediction"] for a in live])
    assert error_of(live, records[380:]) < 2.2 * NOISE and ("lower" in table[0]) == ("--coverage" in more)


def test_predict_takes_a_wild_value_as_the_service_does(serve, cli, tmp_path):
    wild = features(RECORDS[0]) | {"x0": 1e12}
    append("in", [*RECORDS[:200], wild])
    append("new.jsonl", [wild])
    serve()
    answer = cli("predict", "run", "--data", "new.jsonl").stdout.split(",")[-1]
    assert float(answer) == pytest.approx(read_lines(tmp_path / "out")[-1]["prediction"])


@pytest.mark.parametrize("classes", [0, 3])
def test_hashed_ids_and_words_are_kept_by_a_restart_and_by_predict(serve, cli, tmp_path, classes):
    records = list(wide_records(900, classes=classes))
    append("in", records[:880])
    serve()
    append("in", later := [features(r) | {"user_id": r["user_id"] or None} for r in records[880:]])
    append("new.jsonl", later)
    serve()
    assert status(tmp_path / "run")["learners"][0]["algorithm"] == "relay"
    column, live = "probability c1" if classes else "prediction", read_lines(tmp_path / "out")[880:]
    result = cli("predict", "run", "--data", "new.jsonl")
    assert "unseen" not in result.stderr
    table = csv.DictReader(io.StringIO(result.stdout))
    assert [float(row[column]) for row in table] == pytest.approx([a[column] for a in live], rel=1e-3)


def test_a_misspelled_target_is_pointed_out(serve):
    append("in", [features(record) | {"why": 1} for record in RECORDS[:30]])
    assert "Is --target y their field?" in serve().stderr


def test_commands_for_runs_say_what_the_folder_is(serve, cli):
    append("in", map(features, RECORDS[:3]))
    serve()
    assert "no label has come" in cli("predict", "run", "--data", "in").stderr
    for command in "resume", "evaluate":
        assert "the folder of a service" in cli(command, "run").stderr


@pytest.mark.parametrize("more", [[], ["--loss", "softmax"]])
def test_classes_come_with_probabilities(serve, cli, tmp_path, more):
    append("in", [record | {"y": "high" if record["y"] > 5000 else "low"} for record in RECORDS])
    serve(*more)
    last = read_lines(tmp_path / "out")[-1]
    assert last[f"probability {last['prediction']}"] >= 0.5
    assert json.loads((tmp_path / "run/summary.json").read_text())["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--output", "notes"], "does not hold predictions"),
        (["--output", "in"], "the same file"),
        (["--out", "."], "not the folder of a service"),
        (["--input", "absent"], "cannot read absent"),
        (["--input", "notes"], "no CSV header with the column 'y'"),
        (["--learners", 2], "put {learner} in --input"),
    ],
)
def test_refusals(serve, tmp_path, more, cause):
    append("in", RECORDS[:5])
    (tmp_path / "notes").write_text("a,b\n" * 30)
    result = serve(*more)
    assert result.exit_code == 2 and cause in result.stderr
    assert (tmp_path / "notes").read_text() == "a,b\n" * 30


def test_a_followed_file_may_grow_be_replaced_or_be_emptied(tmp_path):
    def taken():
        lines = []
        while source.fill():
            lines += [source.take() for _ in range(len(source.lines))]
        return lines

    (path := tmp_path / "in").write_text("one\ntw")
    with closing(Source(str(path), follow=True)) as source:
        assert taken() == [b"one"]
        with path.open("a") as file:
            file.write("o\n")
        path.rename(tmp_path / "old")
        path.write_text("three\n")
        assert taken() == [b"two", b"three"]
        path.write_text("four, which is longer\n")
        assert taken() == [b"four, which is longer"] and not source.ended


def test_a_named_pipe_need_not_have_a_reader_yet(tmp_path):
    os.mkfifo(path := tmp_path / "out")
    with closing(Sink(str(path))) as sink:
        sink.add(b"{}")
        sink.flush()
        reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        sink.flush()
        assert os.read(reader, 9) == b"{}\n"
        os.close(reader)
