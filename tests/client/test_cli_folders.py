"""Commands on a folder, with and without a server running there."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import fake_trainer, program, wait_until

SWEEP = {"steps": 5, "seed": [1, 2]}


def test_a_command_starts_its_own_server_and_leaves_none_behind(cluster):
    cluster.submit("a", SWEEP, trainer="fake")
    assert cluster.json("status", "a")["queued"] == 2
    assert not (cluster.state_dir / "server.json").exists()


def test_waiting_exits_3_when_no_server_gives_out_work(cluster):
    cluster.submit("a", SWEEP, trainer="fake")
    assert "2 runs left" in cluster.geosweep("wait", "a", code=3).stderr
    cluster.geosweep("submit", "a.yaml", "--wait", code=3)


def test_a_folder_leads_to_the_server_that_runs_on_it(cluster):
    cluster.start_server()
    cluster.start_worker(trainers={"fake": fake_trainer()})
    del cluster.env["GEOSWEEP_SERVER"]
    cluster.geosweep("submit", cluster.write_sweep("a", SWEEP, trainer="fake"), "--wait")
    assert [worker["name"] for worker in cluster.json("workers")] == ["worker1"]


def test_the_address_that_a_killed_server_left_is_not_trusted(cluster):
    server = cluster.start_server()
    cluster.submit("a", SWEEP, trainer="fake")
    server.kill()
    assert cluster.json("--dir", cluster.state_dir, "status", "a")["runs"] == 2


def test_commands_that_race_for_a_folder_all_succeed(cluster):
    def submit_and_read(number):
        cluster.submit(f"s{number}", {"steps": number}, trainer="fake")
        return [len(cluster.json("runs", f"s{number}")) for _ in range(4)]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(submit_and_read, range(1, 7))) == [[1] * 4] * 6


def test_a_command_outlives_the_server_that_it_borrowed(cluster):
    path = cluster.write_sweep("a", {"steps": 3000, "seed": [1, 2]}, trainer="fake")
    cluster.geosweep("run", path, "--trainer", f"fake={fake_trainer()}")
    lender = cluster.start_server("--no-schedule")
    del cluster.env["GEOSWEEP_SERVER"]
    # The first run's curve overfills the pipe, so the second is asked for only after the stop.
    command = [program("geosweep"), "curve", "a", "-o", "json"]
    with subprocess.Popen(command, cwd=cluster.dir, env=cluster.env, stdout=subprocess.PIPE) as cli:
        first = cli.stdout.read(1)
        lender.stop()
        assert len(json.loads(first + cli.stdout.read())) == 6000
    assert cli.returncode == 0


def test_a_damaged_database_is_named_and_left_as_it_is(cluster):
    cluster.state_dir.mkdir()
    database = cluster.state_dir / "results.db"
    database.write_text("not a database, but long enough to be taken for one " * 200)
    before = database.read_bytes()
    result = cluster.geosweep("status", code=None)
    assert result.returncode in (1, 2)
    assert "results.db" in result.stderr
    assert database.read_bytes() == before


def test_waiting_ends_well_when_the_run_command_beside_it_finishes(cluster):
    gate = cluster.dir / "gate"
    path = cluster.write_sweep("a", {"steps": 5, "gate_at": 3, "gate": gate}, trainer="fake")
    run = cluster.start(program("geosweep"), "run", path, "--trainer", f"fake={fake_trainer()}")
    wait_until(lambda: "Starting" in run.log())
    waiter = cluster.start(program("geosweep"), "wait", "a")
    wait_until(lambda: "0/1 done" in waiter.log())
    waiter.freeze()
    gate.touch()
    assert run.wait() == 0
    waiter.thaw()
    assert waiter.wait() == 0
