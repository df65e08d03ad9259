"""Raw records with a known model: any units, gaps and categories."""

import json
import time

import numpy as np

NOISE = 150.0


def raw_records(count, seed=0, numbers=7, levels=(3, 8, 20)):
    """The model is the same for every seed. The target is `y`."""
    truth, draws = np.random.default_rng(1), np.random.default_rng(seed + 2)
    scales = 10.0 ** truth.uniform(-3, 5, numbers)
    offsets, slopes = 20 * scales * truth.normal(size=numbers), truth.normal(size=numbers)
    effects = [truth.normal(size=size) for size in levels]
    for _ in range(count):
        z, chosen = draws.normal(size=numbers), [draws.integers(size) for size in levels]
        record = {f"x{j}": value for j, value in enumerate((z * scales + offsets).tolist())}
        record |= {f"c{j}": f"Kind {level}" for j, level in enumerate(chosen)}
        if draws.random() < 0.05:
            record["x1"], z[1] = None, 0.0
        mean = z @ slopes + sum(effect[level] for effect, level in zip(effects, chosen, strict=True))
        yield record | {"y": float(5000 + 300 * mean + NOISE * draws.normal())}


def wide_records(count, seed=0, classes=0):
    """Most of the signal is in thousands of ids and in words. A last class comes late."""
    truth, draws = np.random.default_rng(1), np.random.default_rng(seed + 2)
    users, words = truth.normal(size=(2, 5000))
    for k in range(count):
        user, *said = ((draws.zipf(1.2, 7) - 1) % 5000).tolist()
        x = draws.normal()
        y = users[user] + words[said].sum() / 3 + x + 0.3 * draws.normal()
        label = f"c{int(np.clip(y, 0, classes - 1 - (k < count / 2)))}" if classes else float(10 * y)
        yield {"user_id": user, "note": " ".join(f"w{word}" for word in said), "x": 900 + 50 * x, "y": label}


def features(record):
    return {name: value for name, value in record.items() if name != "y"}


def errors(learner, records):
    """Test, then train."""
    found = []
    for record in records:
        found.append(learner.predict_one(features(record)) - record["y"])
        learner.learn_one(features(record), record["y"])
    return np.array(found)


def append(path, records):
    with open(path, "a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def read_lines(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]


def status(folder):
    path = folder / "status.json"
    return json.loads(path.read_text()) if path.exists() else {"status": None, "learners": []}


def wait_for(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found
