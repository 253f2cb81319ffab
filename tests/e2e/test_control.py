"""Pause, resume, cancel, retry, drain, priorities and fair shares, on runs held at a gate."""

import pytest

from harness import fake_trainer

GATE_AT = 11


@pytest.fixture
def service(cluster):
    """With no retries, so anything that wrongly costs one fails its run."""
    cluster.start_server("--lease", "6s", "--retries", 0)
    return cluster


def start_worker(service, *flags):
    return service.start_worker(*flags, trainers={"fake": fake_trainer()})


def submit(service, name, seeds, **keys):
    parameters = {"steps": 20, "seed": list(seeds), "gate_at": GATE_AT, "gate": "gate"}
    service.submit(name, parameters, trainer="fake", **keys)


def open_gate(service):
    (service.dir / "gate").touch()


def history(service, seed):
    query = "SELECT start_step, outcome FROM attempts JOIN runs USING (run_id) WHERE seed = ?"
    return [tuple(row.values()) for row in service.sql(query + " ORDER BY attempt", seed)]


def test_pause_checkpoints_and_frees_the_slot_and_resume_repeats_no_step(service):
    start_worker(service)
    submit(service, "s", [1, 2])
    service.wait_for_step(GATE_AT - 1)
    service.geosweep("pause", "s")
    service.wait_for_states("s", paused=2)

    service.submit("meanwhile", {"steps": 5, "seed": 9}, trainer="fake")
    service.geosweep("wait", "meanwhile")
    service.server.restart()
    assert service.states("s") == {"paused": 2}

    open_gate(service)
    service.geosweep("resume", "s")
    service.wait_for_states("s", succeeded=2)
    assert history(service, 1) == [(0, "stopped"), (GATE_AT - 1, "succeeded")]
    assert history(service, 2) == [(0, "succeeded")]


def test_cancel_frees_the_slot_and_exits_1_until_a_retry(service):
    start_worker(service)
    submit(service, "s", [1, 2])
    service.wait_for_step(GATE_AT - 1)
    service.geosweep("cancel", "s")
    service.geosweep("wait", "s", code=1)
    assert service.states("s") == {"cancelled": 2}
    service.submit("meanwhile", {"steps": 5, "seed": 9}, trainer="fake")
    service.geosweep("wait", "meanwhile")

    open_gate(service)
    service.geosweep("retry", "s")
    service.geosweep("wait", "s")
    assert service.states("s") == {"succeeded": 2}
    assert service.value("SELECT count(*) FROM losses") == 2 * 20 + 5


@pytest.mark.parametrize("action", ["cancel", "pause"])
def test_a_run_that_another_sweep_wants_goes_on(service, action):
    start_worker(service)
    submit(service, "mine", [1, 2])
    service.wait_for_step(GATE_AT - 1)
    submit(service, "yours", [1, 3])
    service.geosweep(action, "mine")
    open_gate(service)
    service.geosweep("wait", "yours")
    assert history(service, 1) == [(0, "succeeded")]
    assert history(service, 2) == []


def test_dropping_a_running_run_needs_yes_and_keeps_its_losses(service):
    start_worker(service)
    submit(service, "s", [1])
    service.wait_for_step(GATE_AT - 1)
    smaller = service.write_sweep("s", {"steps": 5, "seed": 2}, trainer="fake")
    assert "--yes" in service.geosweep("submit", smaller, code=2).stderr
    assert service.states("s") == {"running": 1}

    service.geosweep("submit", smaller, "--yes", "--wait")
    assert service.states("s") == {"succeeded": 1}
    assert service.value("SELECT count(*) FROM losses") == GATE_AT - 1 + 5


def test_a_drained_worker_hands_its_run_over_and_takes_no_more(service):
    drained = start_worker(service)
    submit(service, "s", [1, 2])
    service.wait_for_step(GATE_AT - 1)
    service.geosweep("drain", drained.name)
    service.wait_for_states("s", queued=2)

    open_gate(service)
    start_worker(service)
    service.wait_for_states("s", succeeded=2)
    assert history(service, 1) == [(0, "stopped"), (GATE_AT - 1, "succeeded")]
    assert service.value("SELECT count(*) FROM attempts WHERE worker = ?", drained.name) == 1
    assert {w["name"]: w["state"] for w in service.json("workers")}[drained.name] == "drained"


def test_a_higher_priority_goes_first_however_late_it_came(service):
    submit(service, "low", [1, 2], priority=-1)
    submit(service, "plain", [3, 4])
    submit(service, "high", [5, 6], priority=5)
    start_worker(service, "--slots", 3)
    service.wait_for_step(GATE_AT - 1, runs=3)
    assert service.states("high") == {"running": 2}
    assert service.states("plain") == {"running": 1, "queued": 1}
    assert service.states("low") == {"queued": 2}


def test_sweeps_of_equal_priority_share_the_slots_whatever_their_size(service):
    submit(service, "large", range(100, 140))
    submit(service, "small", range(4))
    start_worker(service, "--slots", 4)
    service.wait_for_step(GATE_AT - 1, runs=4)
    assert [service.states(name)["running"] for name in ("large", "small")] == [2, 2]


def test_with_one_slot_a_late_small_sweep_does_not_wait_for_a_large_one(service):
    service.submit("large", {"steps": 5, "seed": list(range(100, 120))}, trainer="fake")
    submit(service, "small", [1])
    start_worker(service)
    service.wait_for_step(GATE_AT - 1)
    assert service.states("large")["succeeded"] <= 2
