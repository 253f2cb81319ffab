"""Checkpoints, outages, signals and the dataset cache, against a real coordinator."""

import json
import signal

import pytest
from agent_scripts import attempts, noted, outcomes, run_log, script, start_script

from harness import fake_trainer, is_alive, program, wait_until


def stored_checkpoints(folder):
    """The content of each, by step."""
    files = (folder / "checkpoints").glob("[0-9a-f]*")
    return {int(path.name.rpartition("-")[2]): path.read_bytes() for path in files}


def wait_for_step(cluster, step):
    wait_until(lambda: cluster.value("SELECT max(step) FROM losses") == step, f"step {step}")


def start_gated(cluster, *flags, **options):
    """A run of 20 steps whose first attempt waits before step 11."""
    trainers = {"fake": fake_trainer(gate_at=11, gate="gate", faulty_attempts=1, **options)}
    worker = cluster.start_worker(*flags, trainers=trainers)
    cluster.submit("sweep", {"steps": 20}, trainer="fake")
    wait_for_step(cluster, 10)
    return worker


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signalled_worker_hands_back_a_checkpoint_and_exits_0(cluster, number):
    cluster.start_server("--retries", 0, "--lease", "10m")
    worker = start_gated(cluster)
    worker.send(number)
    assert worker.wait() == 0
    assert outcomes(cluster) == ["stopped"]
    assert not list((worker.dir / "attempts").iterdir())

    cluster.start_worker(trainers={"fake": fake_trainer()})
    second = attempts(cluster, 2)[1]
    assert (second["start_step"], second["outcome"]) == (10, "succeeded")
    assert cluster.column("SELECT step FROM losses ORDER BY step") == list(range(1, 21))


@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "lambda *_: sys.exit(0)"])
def test_a_trainer_that_ignores_sigterm_or_exits_0_on_it_is_only_stopped(cluster, handler):
    cluster.start_server("--retries", 0, "--lease", "10m")
    body = f"""
        signal.signal(signal.SIGTERM, {handler})
        emit(step=steps, loss=1)
        note("pid", os.getpid())
        time.sleep(300)
    """
    worker = start_script(cluster, body, "--grace", "1s")
    trainer = int(noted(cluster, "pid"))
    assert worker.stop() == 0
    assert not is_alive(trainer)
    assert outcomes(cluster) == ["stopped"]


def test_a_worker_does_not_spend_its_grace_on_a_dead_coordinator(cluster):
    server = cluster.start_server()
    worker = start_gated(cluster, "--grace", "1h")
    server.kill()
    assert worker.stop() == 0


def test_a_restarted_worker_ends_its_old_leases_at_once(cluster):
    cluster.start_server("--lease", "1h", "--retry-backoff", "10ms")
    worker = start_gated(cluster)
    worker.kill()
    worker.restart()
    assert outcomes(cluster, 2) == ["expired", "succeeded"]
    wait_until(lambda: not list((worker.dir / "attempts").iterdir()), "the old folder to go")


def test_a_full_buffer_makes_the_trainer_wait_and_loses_nothing(cluster):
    server = cluster.start_server("--retries", 0)
    body = """
        import select
        note("started")
        step = 0
        while not os.path.exists("gate"):
            step += 1
            emit(step=step, loss=1 / step)
            time.sleep(0.05)
        for step in range(step + 1, steps + 1):
            # Longer than the stall timeout.
            if not select.select([], [1], [], 6)[1]:
                note("blocked", step)
            emit(step=step, loss=1 / step)
    """
    start_script(cluster, body, "--buffer-size", "16k", "--stall-timeout", "4s", steps=30_000)
    noted(cluster, "started")
    server.kill()
    (cluster.dir / "gate").touch()
    assert int(noted(cluster, "blocked")) < 10_000
    server.restart()

    assert outcomes(cluster) == ["succeeded"]
    assert cluster.value("SELECT count(*) FROM losses WHERE loss = 1.0 / step") == 30_000


def test_a_run_that_ends_during_an_outage_is_stored_afterwards(cluster):
    server = cluster.start_server("--retries", 0)
    worker = start_gated(cluster, checkpoint_every=3, journal="journal")
    server.kill()
    (cluster.dir / "gate").touch()
    trainer = json.loads((cluster.dir / "journal").read_text())["pid"]
    wait_until(lambda: not is_alive(trainer), "the trainer to finish")
    server.restart()
    assert outcomes(cluster) == ["succeeded"]
    assert cluster.value("SELECT count(*) FROM losses") == 20
    worker.assert_running()


@pytest.mark.parametrize("still_writing", [False, True])
def test_a_reused_path_that_is_read_late_is_never_stored_under_an_earlier_step(
    cluster, still_writing
):
    cluster.start_server()
    body = f"""
        note("started")
        wait_for("frozen")
        Path("latest").write_text("1")
        emit(step=1, checkpoint="latest")
        with open("latest", "w") as file:
            if {still_writing}:
                emit(step=2, loss=1)
                note("printed")
                wait_for("go")
            file.write("2")
        time.sleep(0.5 * {still_writing})  # long enough for the worker to find the file closed
        emit(step=2, checkpoint="latest")
        note("printed")
        time.sleep(300)
    """
    worker = start_script(cluster, body)
    noted(cluster, "started")
    worker.freeze()
    (cluster.dir / "frozen").touch()
    noted(cluster, "printed")
    worker.thaw()
    if still_writing:
        wait_for_step(cluster, 2)
        (cluster.dir / "go").touch()
    assert wait_until(lambda: stored_checkpoints(cluster.state_dir)) == {2: b"2"}
    assert not (cluster.dir / "latest").exists()


def test_only_a_regular_file_is_taken_as_a_checkpoint(cluster):
    cluster.start_server()
    (cluster.dir / "folder").mkdir()
    (cluster.dir / "folder" / "weights").write_text("mine")
    (cluster.dir / "link").symlink_to("folder/weights")
    body = """
        for step, path in enumerate(["folder", "link", "absent"], 1):
            emit(step=step, checkpoint=path)
    """
    start_script(cluster, body)
    assert outcomes(cluster) == ["succeeded"]
    assert (cluster.dir / "link").read_text() == "mine"
    assert run_log(cluster).count("was not stored") == 3


def test_a_checkpoint_at_the_last_step_is_stored_before_the_run_ends(cluster):
    cluster.start_server()
    body = """
        Path("weights").write_bytes(bytes(range(256)) * 20_000)
        emit(step=steps, val_loss=1, checkpoint="weights")
    """
    start_script(cluster, body)
    assert outcomes(cluster) == ["succeeded"]
    assert stored_checkpoints(cluster.state_dir) == {3: bytes(range(256)) * 20_000}


@pytest.mark.parametrize("damage", [lambda path: path.write_text("torn"), lambda p: p.unlink()])
def test_a_damaged_checkpoint_never_reaches_the_trainer(cluster, damage):
    cluster.start_server("--retries", 0)
    assert start_gated(cluster).stop() == 0
    (checkpoint,) = (cluster.state_dir / "checkpoints").iterdir()
    damage(checkpoint)
    cluster.start_worker(trainers={"fake": fake_trainer(journal="journal")})
    assert outcomes(cluster, 3) == ["stopped", "bad_checkpoint", "succeeded"]
    assert json.loads((cluster.dir / "journal").read_text())["start_step"] == 0


def test_a_shared_folder_carries_checkpoints_and_needs_no_copy_of_a_dataset(cluster):
    shared = cluster.dir / "shared"
    shared.mkdir()
    cluster.start_server("--shared-dir", shared)
    body = """
        if job["resume_from"]:
            note("resumed", Path(job["resume_from"]).read_text() + job["dataset"]["train"])
            sys.exit(emit(step=steps))
        Path("state").write_text("saved ")
        emit(step=1, checkpoint="state")
        sys.exit(143)
    """
    worker = start_script(cluster, body, "--shared-dir", shared, dataset=cluster.write_corpus())
    assert noted(cluster, "resumed").startswith(f"saved {shared}/datasets/")
    assert not list((worker.dir / "cache").iterdir())
    assert "--shared-dir" not in worker.log()


def test_a_shared_folder_that_the_coordinator_does_not_see_loses_nothing(cluster):
    cluster.start_server()
    (cluster.dir / "elsewhere" / "checkpoints").mkdir(parents=True)
    worker = start_gated(cluster, "--shared-dir", "elsewhere")
    assert worker.stop() == 0
    assert list(stored_checkpoints(cluster.state_dir)) == [10]
    assert not stored_checkpoints(cluster.dir / "elsewhere")
    assert "--shared-dir does not work" in worker.log()


READ_THE_DATASET = """
    train = Path(job["dataset"]["train"])
    note(job["params"]["name"] + ".path", train)
    if job["params"]["name"] == "held":
        wait_for("gate")
    emit(step=steps, val_loss=sum(train.read_bytes()))
"""


def train_on(cluster, name, corpus):
    """Starts a run of READ_THE_DATASET, and returns the path of its train.bin."""
    cluster.submit(name, {"steps": 1, "name": name, "dataset": corpus}, trainer="mine")
    path = cluster.dir / noted(cluster, f"{name}.path")
    if name != "held":
        cluster.geosweep("wait", name)
    return path


def test_the_cache_drops_the_longest_unused_dataset_but_none_in_use(cluster):
    cluster.start_server()
    corpora = [cluster.write_corpus(f"{seed}.txt", seed) for seed in range(4)]
    for corpus in corpora:
        corpus.write_text(corpus.read_text()[:30_000])
    trainers = script(cluster, READ_THE_DATASET)
    cluster.start_worker("--slots", 2, "--cache-size", 110_000, trainers=trainers)  # holds three

    train_on(cluster, "a", corpora[0])
    paths = [train_on(cluster, *run) for run in zip(["held", "b", "c"], corpora, strict=False)]
    train_on(cluster, "b-again", corpora[1])
    paths.append(train_on(cluster, "d", corpora[3]))
    assert [path.exists() for path in paths] == [True, True, False, True]


def test_a_dataset_is_fetched_once_and_again_only_if_it_is_damaged(cluster):
    cluster.start_server()
    corpus = cluster.write_corpus()
    worker = cluster.start_worker("--cache-size", 1, trainers=script(cluster, READ_THE_DATASET))
    train = train_on(cluster, "first", corpus)
    worker.restart()
    train_on(cluster, "second", corpus)
    assert worker.log().count("fetching train.bin") == 1

    train.chmod(0o644)
    train.write_bytes(b"?" * train.stat().st_size)
    train_on(cluster, "third", corpus)
    assert worker.log().count("fetching train.bin") == 2
    assert cluster.value("SELECT count(DISTINCT val_loss) FROM runs") == 1


@pytest.mark.parametrize("token", ["", "wrong-token"])
def test_a_refused_token_exits_3(cluster, token):
    server = cluster.start_server(env={"GEOSWEEP_TOKEN": "the-right-token-for-this-server"})
    flags = ["--server", server.address, "--dir", "w", "--no-builtin", "--device", "cpu"]
    result = cluster.run(
        program("geosweep-worker"),
        *flags,
        "--trainer=a=true",
        env={"GEOSWEEP_TOKEN": token},
        code=3,
    )
    assert "refused access" in result.stderr
    assert "wrong-token" not in result.stderr
