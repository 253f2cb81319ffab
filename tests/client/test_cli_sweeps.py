"""Submitting, waiting for and following a sweep on a server."""

import json

import pytest

from harness import fake_trainer, program, wait_until


@pytest.fixture
def held(cluster):
    """A sweep whose one run stands before step 4 until the file `gate` exists."""
    cluster.start_server()
    cluster.start_worker(trainers={"fake": fake_trainer(gate_at=4, gate=cluster.dir / "gate")})
    cluster.submit("a", {"steps": 8, "say": "begun"}, trainer="fake")
    cluster.wait_for_step(3)
    return cluster


def test_submitting_again_counts_what_is_added_reused_and_dropped(cluster):
    cluster.submit("a", {"steps": 5, "seed": [1, 2, 3]}, trainer="fake")
    path = cluster.write_sweep("a", {"steps": 5, "seed": [2, 3, 4, 5]}, trainer="fake")
    counts = cluster.json("submit", path, "--dry-run")
    assert (counts["added"], counts["reused"], counts["dropped"]) == (2, 2, 1)
    assert cluster.states("a") == {"queued": 3}
    assert (
        "2 added, 2 reused (0 of them done), 1 dropped" in cluster.geosweep("submit", path).stdout
    )
    assert cluster.states("a") == {"queued": 4}


def test_dropping_a_run_that_is_under_way_needs_yes(held):
    path = held.write_sweep("a", {"steps": 3}, trainer="fake")
    assert "--yes" in held.geosweep("submit", path, code=2).stderr
    held.geosweep("submit", path, "--yes", "--wait")


def test_wait_says_why_runs_wait_and_gives_up_at_its_timeout(cluster):
    cluster.start_server()
    cluster.submit("a", {"steps": 5}, trainer="fake")
    result = cluster.geosweep("wait", "a", "--timeout", "0.2s", code=1)
    assert "1 run waits: " in result.stderr
    assert "timed out" in result.stderr


@pytest.mark.parametrize("by_folder", [False, True])
def test_wait_survives_a_restart_of_the_server(held, by_folder):
    place = ["--dir", held.state_dir] if by_folder else []
    waiter = held.start(program("geosweep"), "wait", "a", *place)
    wait_until(lambda: "1 running" in waiter.log())
    held.server.kill()
    wait_until(lambda: "Lost the server" in waiter.log())
    held.server.restart()
    (held.dir / "gate").touch()
    assert waiter.wait() == 0


def test_wait_exits_3_when_the_server_stays_away(held):
    waiter = held.start(program("geosweep"), "wait", "a", "--reconnect", "0.3s")
    wait_until(lambda: "1 running" in waiter.log())
    held.server.kill()
    assert waiter.wait() == 3


def test_following_a_log_lasts_until_the_run_ends_and_repeats_nothing(held):
    run_id = held.value("SELECT run_id FROM runs")
    follower = held.start(program("geosweep"), "logs", run_id, "--follow")
    wait_until(lambda: "begun" in follower.log())
    assert follower.running()
    (held.dir / "gate").touch()
    assert follower.wait() == 0
    assert follower.log().count("begun") == 1


def test_a_registered_name_wins_over_a_file_of_that_name(cluster):
    added = cluster.json("dataset", "add", "books", cluster.write_corpus(seed=1))
    cluster.write_corpus("books", seed=2)
    cluster.submit("a", {"dataset": "books"})
    assert cluster.value("SELECT dataset_hash FROM runs") == added["hash"]


def test_adding_a_name_again_says_when_its_content_changed(cluster):
    def add(seed):
        return cluster.geosweep("dataset", "add", "books", cluster.write_corpus(seed=seed)).stderr

    add(1)
    assert "other content" not in add(1)
    assert "other content" in add(2)


def test_a_source_that_is_refused_leaves_nothing_behind(cluster):
    assert "absent.txt" in cluster.geosweep("dataset", "add", "x", "absent.txt", code=2).stderr
    assert [path.name for path in cluster.dir.iterdir()] == [".logs"]


def test_a_corpus_too_short_for_the_sequences_is_refused_before_it_is_stored(cluster):
    path = cluster.write_sweep("a", {"dataset": cluster.write_corpus(words=100), "seq_len": 4096})
    assert "seq_len" in cluster.geosweep("submit", path, code=2).stderr
    assert not cluster.state_dir.exists()


def test_a_corpus_larger_than_one_message_arrives_whole(cluster):
    corpus = cluster.dir / "large.txt"
    corpus.write_text("".join(f"line {number}\n" for number in range(400_000)))
    added = cluster.json("dataset", "add", "large", corpus)
    folder = cluster.state_dir / "datasets" / added["hash"]
    stored = (folder / "train.bin").read_bytes() + (folder / "val.bin").read_bytes()
    assert stored == corpus.read_bytes()


def test_dataset_show_decodes_the_start_of_each_split(cluster):
    train, val = cluster.write_corpus(), cluster.dir / "val.txt"
    val.write_text("held \x1b[31mout " * 50)
    cluster.geosweep("dataset", "add", "books", train, "--val", val)
    shown = cluster.json("dataset", "show", "books", "--tokens", 20)
    assert shown["train_sample"] == train.read_text()[:20]
    assert shown["val_sample"] == val.read_text()[:20]
    assert "held \\x1b[31mout" in cluster.geosweep("dataset", "show", shown["hash"][:6]).stdout
    assert 'did you mean "books"' in cluster.geosweep("dataset", "show", "boks", code=2).stderr


def test_the_importers_options_reach_it(cluster):
    records = [{"a": "kept " * 40, "b": "other", "set": name} for name in ["x", "y"] * 50]
    source = cluster.dir / "records.jsonl"
    source.write_text("".join(json.dumps(record) + "\n" for record in records) + "{broken\n")
    words = ["dataset", "add", "x", source, "--text-field", "a", "--filter", "set=x"]
    cluster.geosweep(*words, code=2)
    added = cluster.json(*words, "--skip-bad-records", "--threads", 1)
    assert (added["documents"], added["skipped_records"]) == (50, 1)
    capped = cluster.json(*words, "--skip-bad-records", "--max-tokens", "2k", "--quiet")
    assert capped["train_tokens"] + capped["val_tokens"] <= 2000


def test_an_import_that_may_work_later_exits_3(cluster):
    env = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "none", "GEOSWEEP_CACHE": "none"}
    words = ["dataset", "add", "x", cluster.write_corpus(), "--tokenizer", "gpt2"]
    assert "nothing was added" in cluster.geosweep(*words, env=env, code=3).stderr


@pytest.fixture
def two_cells(cluster):
    cluster.start_server()
    cluster.start_worker("--slots", 2, trainers={"fake": fake_trainer()})
    grid = {"offset": [0, 2e-5], "seq_len": [8, 16], "steps": 40, "spike_at": 30, "seed": 1}
    cluster.submit("a", grid, trainer="fake")
    cluster.geosweep("wait", "a")


def test_a_spike_shows_its_cell(cluster, two_cells):
    cells = sorted((spike["offset"], spike["seq_len"]) for spike in cluster.json("spikes", "a"))
    assert cells == [(0, 8), (0, 16), (2e-5, 8), (2e-5, 16)]
    assert ",seq_len," in cluster.geosweep("spikes", "a", "-o", "csv").stdout
    assert cluster.geosweep("spikes", "a").stdout.lower().split()[1:4] == ["arm", "seq_len", "seed"]


def test_a_small_overall_difference_keeps_its_digits(cluster, two_cells):
    assert "+0.0000200" in cluster.geosweep("compare", "a", "--overall").stdout
