"""The server's folder: one owner, a full disk, a database that it must not touch, and backups."""

import contextlib
import resource
import shutil
import sqlite3

import pytest

from harness import Cluster, fake_trainer, is_alive, program, wait_until

SWEEP = {"steps": 200, "seed": [1, 2], "spike_at": 120, "checkpoint_every": 30}


def refused_server(cluster, folder, listen="127.0.0.1:0", http="off"):
    """What it printed. Were it to start after all, its empty stdin would make it exit 0."""
    flags = ["--dir", folder, "--listen", listen, "--http", http, "--exit-with-stdin"]
    return cluster.run(program("geosweep-server"), *flags, code=1).stderr


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folder of a server that ran SWEEP in peace and then exited."""
    with Cluster(tmp_path_factory.mktemp("finished")) as cluster:
        sweep = cluster.write_sweep("s", SWEEP, trainer="fake")
        cluster.start_server()
        worker = cluster.start_worker(trainers={"fake": fake_trainer()})
        cluster.geosweep("submit", sweep, "--wait")
        assert (worker.stop(), cluster.server.stop()) == (0, 0)
    return cluster


def test_a_second_server_on_the_same_folder_or_port_is_refused(cluster):
    first = cluster.start_server()
    assert str(first.dir) in refused_server(cluster, first.dir)
    assert first.address in refused_server(cluster, "second", listen=first.address)
    assert first.http in refused_server(cluster, "second", http=first.http)

    del cluster.env["GEOSWEEP_SERVER"]
    cluster.submit("s", {"steps": 5}, trainer="fake")  # the folder still leads to the first
    assert len(cluster.json("runs", "s", "--server", first.address)) == 1


def from_a_newer_release(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 9999")


def of_another_program(path):
    path.unlink()
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE studies (name TEXT)")


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwritten_in_the_middle(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        [page_size] = database.execute("PRAGMA page_size").fetchone()
        [page] = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = '_point'")
    with path.open("r+b") as file:
        file.seek((page[0] - 1) * page_size)
        file.write(b"\xff" * page_size)


def not_a_database(path):
    path.write_text("step,loss\n" * 1000)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (from_a_newer_release, "newer"),
        (of_another_program, "geosweep"),
        (cut_short, "damaged"),
        (overwritten_in_the_middle, "damaged"),
        (not_a_database, "database"),
    ],
)
def test_a_database_that_is_not_ours_to_change_is_refused_by_name(cluster, finished, spoil, cause):
    shutil.copytree(finished.state_dir, cluster.state_dir)
    path = cluster.state_dir / "results.db"
    spoil(path)
    before = path.read_bytes()

    for errors in (
        refused_server(cluster, cluster.state_dir),
        cluster.geosweep("status", code=None).stderr,
    ):
        assert "results.db" in errors and cause in errors
    assert path.read_bytes() == before


def test_a_full_disk_acknowledges_nothing_and_work_goes_on_once_there_is_room(cluster, finished):
    def limit_files(size):
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    server = cluster.start_server("--retries", 0)
    gate = cluster.dir / "gate"
    worker = cluster.start_worker(trainers={"fake": fake_trainer(gate_at=51, gate=gate)})
    cluster.submit("s", SWEEP, trainer="fake")
    cluster.wait_for_step(50)
    [trainer] = worker.trainers()

    limit_files(0)
    gate.touch()
    wait_until(lambda: not is_alive(trainer), "the trainer to finish")
    late = cluster.write_sweep("late", {"steps": 5}, trainer="absent")
    for words in (
        ["submit", late],
        ["cancel", "s"],
        ["dataset", "add", "d", cluster.write_corpus()],
    ):
        assert cluster.geosweep(*words, code=None).returncode in (1, 3)
    assert cluster.json("query", "SELECT max(step) AS step FROM losses") == [{"step": 50}]
    assert cluster.states("s") == {"running": 1, "queued": 1}

    limit_files(resource.RLIM_INFINITY)
    cluster.geosweep("wait", "s")
    assert cluster.results() == finished.results()
    assert cluster.value("SELECT count(*) FROM attempts") == 2
    assert (cluster.states("late"), cluster.json("dataset", "list")) == ({}, [])
    cluster.geosweep("submit", late)


def test_a_backup_taken_mid_sweep_restores_and_finishes_with_the_same_results(cluster, finished):
    cluster.start_server()
    gated = cluster.start_worker(trainers={"fake": fake_trainer(gate_at=101, gate="never")})
    cluster.submit("s", SWEEP, trainer="fake")
    cluster.wait_for_step(100)
    restored = cluster.dir / "restored"
    restored.mkdir()
    cluster.geosweep("backup", restored / "results.db")
    at_backup = cluster.results()
    gated.kill()
    cluster.server.kill()

    # The database alone: the checkpoints that it names are gone.
    cluster.start_server("--dir", restored, "--lease", "4s", "--retry-backoff", "50ms")
    assert cluster.results() == at_backup
    cluster.start_worker(trainers={"fake": fake_trainer()})
    cluster.wait_for_states("s", succeeded=2)
    assert cluster.results() == finished.results()
