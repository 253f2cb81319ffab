"""Times `compare` on a sweep of long runs against one of short runs, and sizes their report.

The curves reach the database the ordinary way, from a trainer through a worker and a server.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import Cluster, fake_trainer, wait_until

SHORT_STEPS = 500
TIMINGS = 21
MAX_RATIO = 2
MAX_REPORT_BYTES = 10_000_000

# Copies a prepared curve, so that filling the database waits for the server and not for Python.
TRAINER = """
import json, random, sys
params = json.load(open(sys.argv[-1]))["params"]
with open(f"curve-{params['steps']}-{params['seed']}.jsonl") as curve:
    sys.stdout.write(curve.read())
value = random.Random(str(params)).gauss(3, 0.01)
print(json.dumps({"step": params["steps"], "val_loss": value}))
"""


def write_curve(folder: Path, steps: int, seed: int) -> None:
    draw = random.Random(seed)
    with (folder / f"curve-{steps}-{seed}.jsonl").open("w") as file:
        for step in range(1, steps + 1):
            loss = 3 + 8 / step**0.5 + draw.gauss(0, 0.03) + 4 * (step == steps // 2)
            fields = f'"loss": {loss}, "grad_norm": {draw.lognormvariate(0, 0.2)}, "lr": 0.0006'
            if step % (steps // 50) == 0 and step < steps:
                fields += f', "val_loss": {loss + 0.05}'
            file.write(f'{{"step": {step}, {fields}}}\n')


def fill(cluster: Cluster, name: str, steps: int, cells: int) -> None:
    seeds = [1, 2, 3]
    for seed in seeds:
        write_curve(cluster.dir, steps, seed)
    parameters = {"arm": list("abcdefg"), "cell": list(range(cells)), "seed": seeds, "steps": steps}
    started = time.monotonic()
    cluster.submit(name, parameters, trainer="copy", same_batches=True, compare={"by": ["arm"]})
    left = "SELECT count(*) FROM sweep_runs WHERE sweep = ? AND state IN ('queued', 'running')"
    wait_until(lambda: cluster.value(left, name) == 0, f"the {name} sweep", timeout=3600)
    cluster.geosweep("wait", name)
    print(f"{21 * cells} runs of {steps:,} steps stored in {time.monotonic() - started:.0f} s")


def seconds(cluster: Cluster, *words: str) -> float:
    started = time.perf_counter()
    cluster.geosweep(*words)
    return time.perf_counter() - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000, help="of the long runs")
    parser.add_argument("--cells", type=int, default=18, help="each of 7 arms and 3 seeds")
    options = parser.parse_args()

    # A database each, so that a cost that grows with the whole file would show too.
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder, "short")) as short,
        Cluster(Path(folder, "long")) as long,
    ):
        for cluster, steps in ((short, SHORT_STEPS), (long, options.steps)):
            (cluster.dir / "trainer.py").write_text(TRAINER)
            cluster.start_server()
            trainers = {"copy": fake_trainer(cluster.dir / "trainer.py")}
            cluster.start_worker("--slots", 2, trainers=trainers)
            fill(cluster, "bench", steps, options.cells)

        timings = [
            [seconds(cluster, "compare", "bench") for cluster in (short, long)]
            for _ in range(TIMINGS)
        ]
        report_seconds = seconds(long, "report", "bench", "--out", "report.html")
        report_bytes = (long.dir / "report.html").stat().st_size

    short_ms, long_ms = (1000 * statistics.median(side) for side in zip(*timings, strict=True))
    ratio = long_ms / short_ms
    print(f"compare, median of {TIMINGS}: {short_ms:.1f} ms short, {long_ms:.1f} ms long")
    print(f"long / short: {ratio:.2f} (target: under {MAX_RATIO})")
    print(f"report of the long runs: {report_bytes / 1e6:.1f} MB in {report_seconds:.1f} s", end="")
    print(f" (target: under {MAX_REPORT_BYTES / 1e6:.0f} MB)")
    return 0 if ratio < MAX_RATIO and report_bytes < MAX_REPORT_BYTES else 1


if __name__ == "__main__":
    sys.exit(main())
