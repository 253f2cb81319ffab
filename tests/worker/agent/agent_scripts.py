"""Trainers written in the test that needs them."""

import shlex
import sys
import textwrap
from typing import Any

from harness import Cluster, Worker, wait_until

PRELUDE = """\
import json, os, signal, subprocess, sys, time
from pathlib import Path

job = json.loads(Path(sys.argv[-1]).read_text())
steps = job["params"]["steps"]

def emit(**fields):
    print(json.dumps(fields))

def wait_for(name):
    deadline = time.monotonic() + 300
    while not os.path.exists(name):
        assert time.monotonic() < deadline
        time.sleep(0.01)

def note(name, text=""):
    Path(name + ".tmp").write_text(str(text))
    os.rename(name + ".tmp", name)

"""


def script(cluster: Cluster, body: str) -> dict[str, str]:
    """The `trainers` of a worker whose trainer "mine" is PRELUDE and then `body`."""
    path = cluster.dir / "mine.py"
    path.write_text(PRELUDE + textwrap.dedent(body))
    return {"mine": shlex.join([sys.executable, "-S", str(path)])}


def start_script(cluster: Cluster, body: str, *flags: object, **parameters: object) -> Worker:
    """Starts a worker on `body`, and submits the sweep "sweep" for it."""
    worker = cluster.start_worker(*flags, trainers=script(cluster, body))
    cluster.submit("sweep", {"steps": 3, **parameters}, trainer="mine")
    return worker


def noted(cluster: Cluster, name: str) -> str:
    """What the script wrote with `note`, once it has."""
    wait_until((cluster.dir / name).exists, f"the trainer to write {name}")
    return (cluster.dir / name).read_text()


def attempts(cluster: Cluster, count: int = 1) -> list[dict[str, Any]]:
    """The attempts that have ended, in order, once there are `count` of them."""

    def ended() -> list[dict[str, Any]]:
        rows = cluster.sql("SELECT * FROM attempts WHERE outcome NOT NULL ORDER BY started_ms")
        return rows if len(rows) >= count else []

    return wait_until(ended, f"{count} attempts to end")


def outcomes(cluster: Cluster, count: int = 1) -> list[str]:
    return [attempt["outcome"] for attempt in attempts(cluster, count)]


def run_log(cluster: Cluster) -> str:
    return cluster.geosweep("logs", cluster.value("SELECT run_id FROM runs")).stdout
