"""Three depots predict delivery times. One dies, and the others carry on. It needs Open MPI 5."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SERVE = [sys.executable, "-m", "mpidooco", "serve", "--target", "minutes", "--follow", "--out", "service"]
SERVE += [
    "--input",
    "orders-{learner}.jsonl",
    "--output",
    "answers-{learner}.jsonl",
    "--checkpoint-every",
    "1",
]
MINUTES = {"bike": 5, "van": 12, "foot": 20}


def send(depot, records):
    with open(f"orders-{depot}.jsonl", "a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def deliver(service, depot, count=300):
    """Ask about some orders, and send their labels later. Returns the mean error."""
    orders = [
        {
            "id": f"{random.getrandbits(64):x}",
            "metres": random.uniform(0, 9000),
            "by": random.choice([*MINUTES]),
        }
        for _ in range(count)
    ]
    took = {order["id"]: MINUTES[order["by"]] + order["metres"] / 300 + random.gauss() for order in orders}
    send(depot, orders)
    answers, path = {}, Path(f"answers-{depot}.jsonl")
    while not took.keys() <= answers.keys():
        if service.poll() is not None:
            sys.exit("the service has ended")
        time.sleep(0.05)
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        answers = {answer["id"]: answer["prediction"] for answer in map(json.loads, lines)}
    send(depot, [{"id": id, "minutes": minutes} for id, minutes in took.items()])
    return sum(abs(answers[id] - minutes) for id, minutes in took.items()) / count


def stop(service):
    service.send_signal(signal.SIGINT)
    print("exit status", service.wait())


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for depot in range(3):
        send(depot, [])

    service = subprocess.Popen([*SERVE, "--ranks", "3"])
    deliver(service, 0)
    time.sleep(2)
    print(f"depot 1, which has had no label, is off by {deliver(service, 1):.2f} minutes")
    os.kill(json.loads(Path("service/status.json").read_text())["learners"][0]["pid"], signal.SIGKILL)
    print(f"with depot 0 dead, depot 2 is off by {deliver(service, 2):.2f} minutes")
    stop(service)  # 1, because it lost a rank

    service = subprocess.Popen([*SERVE, "--ranks", "2"])
    print(f"restarted on two ranks, depot 0 is off by {deliver(service, 0):.2f} minutes")
    stop(service)  # 75: stopped, and saved
