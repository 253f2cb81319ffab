"""A bad machine or a bad script costs no more than it must, and says what happened."""

import signal

from harness import fake_trainer, program, wait_until


def attempts(cluster, sweep):
    query = "SELECT attempts.* FROM attempts JOIN sweep_runs USING (run_id) WHERE sweep = ?"
    return cluster.sql(query + " ORDER BY run_id, attempt", sweep)


def test_a_bad_worker_among_good_ones_is_quarantined_and_fails_no_run(cluster):
    cluster.start_server("--retry-backoff", "50ms", "--quarantine", "10m")
    gate = cluster.dir / "gate"
    trainers = {"fake": fake_trainer(crash_at=1), "other": fake_trainer()}
    cluster.start_worker(name="bad", trainers=trainers)
    cluster.start_worker(name="good", trainers={"fake": fake_trainer(gate_at=2, gate=gate)})
    cluster.wait_for_workers(2)
    cluster.submit("s", {"steps": 5, "seed": list(range(20))}, trainer="fake")

    def quarantined():
        return {w["name"]: w["quarantined"] for w in cluster.json("workers") if w["quarantined"]}

    # The good worker is slow, so the bad one has the whole queue to itself.
    assert wait_until(quarantined, "a quarantine") == {"bad": ["fake"]}
    gate.touch()
    cluster.geosweep("wait", "s")
    assert cluster.states("s") == {"succeeded": 20}
    assert sum(attempt["worker"] == "bad" for attempt in attempts(cluster, "s")) <= 10

    cluster.submit("unaffected", {"steps": 5}, trainer="other")
    cluster.wait_for_states("unaffected", succeeded=1)


def test_a_bad_script_fails_with_its_cause_and_leaves_a_good_sweep_alone(cluster):
    cluster.start_server("--retries", 2, "--retry-backoff", "50ms", "--quarantine", "1s")
    script = cluster.dir / "broken.py"
    script.write_text("import no_such_module\n")
    cluster.start_worker(trainers={"good": fake_trainer(), "broken": fake_trainer(script)})
    cluster.submit("bad", {"steps": 5, "seed": [1, 2, 3, 4]}, trainer="broken")
    cluster.submit("good", {"steps": 5, "seed": [1, 2, 3, 4]}, trainer="good")

    cluster.geosweep("wait", "good")
    assert [attempt["outcome"] for attempt in attempts(cluster, "good")] == ["succeeded"] * 4
    cluster.geosweep("wait", "bad", code=1)
    assert cluster.states("bad") == {"failed": 4}
    assert len(attempts(cluster, "bad")) == 4 * 3
    for error in cluster.column("SELECT error FROM runs WHERE state = 'failed'"):
        assert "No module named 'no_such_module'" in error

    script.write_text('print(\'{"step": 5, "val_loss": 1.5}\')\n')
    cluster.geosweep("retry", "bad")
    cluster.geosweep("wait", "bad")
    assert cluster.states("bad") == {"succeeded": 4}


def test_bad_settings_fail_their_own_runs_and_no_others_of_that_trainer(cluster):
    cluster.start_server("--retries", 1, "--retry-backoff", "50ms", "--quarantine", "1s")
    cluster.start_worker(trainers={"fake": fake_trainer()})
    cluster.submit("s", {"steps": 5, "crash_at": [3, 99], "seed": [1, 2, 3]}, trainer="fake")
    cluster.geosweep("wait", "s", code=1)
    rows = {row["arm"]["crash_at"]: row for row in cluster.json("compare", "s")}
    assert [(rows[at]["n"], rows[at]["missing"]) for at in (3, 99)] == [(0, 3), (3, 0)]


def test_a_crash_is_retried_on_another_worker_from_the_checkpoint(cluster):
    cluster.start_server("--retry-backoff", "50ms")
    for _ in range(2):
        cluster.start_worker(trainers={"fake": fake_trainer()})
    cluster.wait_for_workers(2)
    fault = {"crash_at": 26, "exit_code": -int(signal.SIGKILL), "faulty_attempts": 1}
    cluster.submit("s", {"steps": 40, "checkpoint_every": 10, **fault}, trainer="fake")
    cluster.geosweep("wait", "s")
    first, second = attempts(cluster, "s")
    assert first["worker"] != second["worker"]
    assert second["start_step"] == 20
    assert cluster.column("SELECT step FROM losses ORDER BY step") == list(range(1, 41))


def test_a_run_that_kills_its_machine_does_not_loop(cluster):
    cluster.start_server("--lease", "3s", "--retries", 1, "--retry-backoff", "50ms")
    cluster.submit("s", {"steps": 5, "gate_at": 3, "gate": "never"}, trainer="fake")
    for attempt in (1, 2):
        worker = cluster.start_worker(trainers={"fake": fake_trainer()})
        wait_until(lambda n=attempt: len(attempts(cluster, "s")) == n, "the run to start")
        worker.kill()
    cluster.wait_for_states("s", failed=1)
    assert [attempt["outcome"] for attempt in attempts(cluster, "s")] == ["expired"] * 2


def test_wait_says_why_when_no_worker_can_take_a_run(cluster):
    cluster.start_server()
    cluster.start_worker(trainers={"fake": fake_trainer()})
    cluster.wait_for_workers(1)
    cluster.submit("s", {"steps": 5}, trainer="absent")
    waiting = cluster.start(program("geosweep"), "wait", "s")
    wait_until(lambda: "absent" in waiting.log(), "wait to name the missing trainer")
    assert "absent" in cluster.geosweep("status", "s").stdout

    cluster.start_worker(trainers={"absent": fake_trainer()})
    assert waiting.wait() == 0


def test_run_exits_1_when_none_of_its_workers_can_take_what_is_left(cluster):
    sweep = cluster.write_sweep("s", {"steps": 5, "ranks": 64}, trainer="fake")
    flags = ["--workers", 1, "--trainer", f"fake={fake_trainer()}"]
    assert "64" in cluster.geosweep("run", sweep, *flags, code=1).stderr
    assert cluster.states("s") == {"queued": 1}
