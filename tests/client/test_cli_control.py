"""pause, resume, cancel, retry, drain, backup, export and access."""

import contextlib
import sqlite3

import pytest

from harness import fake_trainer, wait_until


def test_a_sweep_can_be_paused_resumed_cancelled_and_retried(cluster):
    cluster.submit("a", {"steps": 5, "seed": [1, 2]}, trainer="fake")
    for command, state in [
        ("pause", "paused"),
        ("resume", "queued"),
        ("cancel", "cancelled"),
        ("retry", "queued"),
    ]:
        assert cluster.json(command, "a")["changed"] == 2
        assert cluster.states("a") == {state: 2}
    assert "0 runs queued again; it has 2 queued" in cluster.geosweep("retry", "a").stdout


def test_cancelling_says_what_goes_on_for_another_sweep_and_makes_wait_exit_1(cluster):
    cluster.submit("a", {"steps": 5, "seed": [1, 2]}, trainer="fake")
    cluster.submit("b", {"steps": 5, "seed": [2, 3]}, trainer="fake")
    assert "1 of them will go on" in cluster.geosweep("cancel", "a").stdout
    assert "2 cancelled" in cluster.geosweep("wait", "a", code=1).stderr


def test_a_drained_worker_takes_work_again_after_undo(cluster):
    cluster.start_server()
    cluster.start_worker(trainers={"fake": fake_trainer()})
    cluster.wait_for_workers(1)
    cluster.geosweep("drain", "worker1")
    wait_until(lambda: cluster.json("workers")[0]["state"] == "drained")
    cluster.submit("a", {"steps": 5}, trainer="fake")
    assert cluster.json("status", "a")["waits"][0]["runs"] == 1
    cluster.geosweep("drain", "worker1", "--undo")
    cluster.geosweep("wait", "a")
    cluster.geosweep("drain", "nobody", code=2)


def test_a_backup_opens_as_a_folder_of_its_own(cluster):
    cluster.start_server()
    cluster.submit("a", {"steps": 5, "seed": [1, 2]}, trainer="fake")
    (cluster.dir / "restored").mkdir()
    cluster.geosweep("backup", "restored/results.db")
    with contextlib.closing(sqlite3.connect(cluster.dir / "restored/results.db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert cluster.json("status", "a", "--dir", "restored")["runs"] == 2


def test_a_backup_replaces_a_file_only_by_force_and_never_the_database(cluster):
    cluster.submit("a", {"steps": 5}, trainer="fake")
    copy = cluster.dir / "copy.db"
    copy.write_text("precious")
    assert "--force" in cluster.geosweep("backup", copy, code=2).stderr
    assert copy.read_text() == "precious"
    cluster.geosweep("backup", copy, "--force")
    assert copy.read_bytes().startswith(b"SQLite")
    cluster.geosweep("backup", cluster.state_dir / "results.db", "--force", code=2)
    cluster.geosweep("backup", "absent/copy.db", code=2)


def test_export_saves_the_last_checkpoint_or_else_nothing(cluster):
    script = cluster.dir / "train.py"
    script.write_text(
        "import json, pathlib, sys\n"
        "job = json.load(open(sys.argv[1]))\n"
        "path = pathlib.Path(job['checkpoint_dir'], 'last')\n"
        "path.write_bytes(bytes(range(256)) * 10_000)\n"
        "kept = {'checkpoint': str(path)} if job['params']['keep_weights'] else {}\n"
        "print(json.dumps({'step': 4, **kept}))\n"
    )
    path = cluster.write_sweep("a", {"steps": 4, "keep_weights": [True, False]}, trainer="mine")
    cluster.geosweep("run", path, "--trainer", f"mine={fake_trainer(script)}")
    kept, lacking = (run["run_id"] for run in cluster.json("runs", "a"))
    cluster.geosweep("export", kept[:8], "--out", "kept.bin")
    assert (cluster.dir / "kept.bin").read_bytes() == bytes(range(256)) * 10_000
    cluster.geosweep("export", lacking, "--out", "lacking.bin", code=2)
    assert not list(cluster.dir.glob("*lacking*"))


def test_a_token_comes_from_the_environment_or_a_file(cluster):
    token = "a-token-for-this-test"
    cluster.start_server(env={"GEOSWEEP_TOKEN": token})
    assert "GEOSWEEP_TOKEN" in cluster.geosweep("status", code=3).stderr
    wrong = cluster.geosweep("status", code=3, env={"GEOSWEEP_TOKEN": "not-the-right-token"})
    assert "not-the-right-token" not in wrong.stderr
    cluster.geosweep("status", env={"GEOSWEEP_TOKEN": token})
    (cluster.dir / "token").write_text(f"\ufeff{token}\r\n")
    cluster.geosweep("status", "--token-file", "token", "--dir", cluster.state_dir)
    cluster.geosweep("status", "--dir", cluster.state_dir, code=3)


@pytest.mark.parametrize("variable", ["GEOSWEEP_TOKEN", "GEOSWEEP_WORKER_TOKEN"])
def test_a_token_meant_for_another_server_does_not_hinder_local_work(cluster, variable):
    cluster.env[variable] = "a-token-for-elsewhere"
    path = cluster.write_sweep("a", {"steps": 3}, trainer="fake")
    cluster.geosweep("run", path, "--trainer", f"fake={fake_trainer()}")
    assert cluster.json("status", "a")["succeeded"] == 1


def test_tls_needs_the_certificate_to_be_trusted(cluster):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    cluster.run(*request.split(), *names, "-keyout", "key.pem", "-out", "cert.pem")
    cluster.start_server("--tls-cert", "cert.pem", "--tls-key", "key.pem")
    assert cluster.json("status", "--tls-ca", "cert.pem") == []
    assert cluster.json("status", "--tls-ca", "cert.pem", "--dir", cluster.state_dir) == []
    assert "--tls" in cluster.geosweep("status", code=3).stderr
    cluster.geosweep("status", "--tls", code=3)
