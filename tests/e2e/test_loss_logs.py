"""Loss curves that other people logged, replayed through a custom trainer and the whole service."""

import csv

import pytest

from harness import Cluster, fake_trainer


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("loss_logs")) as cluster:
        cluster.start_server()
        cluster.start_worker("--slots", 2, trainers={"replay": fake_trainer()})
        yield cluster


def read_log(path):
    with path.open() as file:
        return {int(row["step"]): float(row["loss"]) for row in csv.DictReader(file)}


def train(service, name, parameters, **keys):
    """The sweep's runs, each with its spikes."""
    service.submit(name, parameters, trainer="replay", **keys)
    service.geosweep("wait", name)
    runs = service.sql("SELECT runs.* FROM sweep_runs JOIN runs USING (run_id) WHERE sweep=?", name)
    for run in runs:
        query = "SELECT * FROM spikes WHERE run_id = ? ORDER BY start_step"
        run["spikes"] = service.sql(query, run["run_id"])
    return runs


def replay(service, path, **options):
    parameters = {"replay": path, "steps": max(read_log(path)), **options}
    [run] = train(service, "-".join([path.stem, *options]), parameters)
    return run


def ramp(start, end, amount):
    return {"value": [start, end, amount]}  # a bare list would be an axis


@pytest.mark.parametrize("name", ["healthy-gpt2", "healthy-small"])
def test_a_healthy_log_is_stored_whole_and_has_no_spike(service, shared_data, name):
    path = shared_data / f"loss-logs/{name}.csv"
    run = replay(service, path)
    assert (run["state"], run["spikes"]) == ("succeeded", [])
    stored = service.sql("SELECT step, loss FROM losses WHERE run_id = ?", run["run_id"])
    assert {row["step"]: row["loss"] for row in stored} == read_log(path)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_bad_batches_give_one_step_spikes(service, shared_data, optimizer):
    run = replay(service, shared_data / f"loss-logs/same-batches-{optimizer}.csv")
    assert run["state"] == "succeeded"
    spans = {(spike["start_step"], spike["end_step"]) for spike in run["spikes"]}
    assert spans >= {(919, 920), (947, 948), (1760, 1761)}
    assert len(spans) <= 12


def test_a_blow_up_is_caught_early_and_its_worst_losses_lie_inside_spikes(service, shared_data):
    path = shared_data / "loss-logs/blow-up.csv"
    spikes = replay(service, path, divergence_patience="never")["spikes"]
    assert spikes[0]["start_step"] <= 360
    worst = [step for step, loss in read_log(path).items() if loss > 20]
    assert worst
    for step in worst:
        assert any(s["start_step"] <= step < (s["end_step"] or step + 1) for s in spikes), step


@pytest.mark.parametrize("name", ["healthy-gpt2", "healthy-small"])
def test_a_healthy_log_that_collapses_slowly_ends_diverged(service, shared_data, name):
    run = replay(service, shared_data / f"loss-logs/{name}.csv", ramp=ramp(1000, 1400, 4))
    assert (run["state"], run["val_loss"]) == ("diverged", None)
    assert run["error"]


def test_planted_spikes_are_found_at_their_steps(service):
    [run] = train(service, "planted", {"steps": 300, "spike_at": {"value": [100, 200, 201, 202]}})
    assert run["state"] == "succeeded"
    assert [(s["start_step"], s["end_step"]) for s in run["spikes"]] == [(100, 101), (200, 203)]
    assert all(s["peak"] == pytest.approx(s["baseline"] + 5, abs=0.2) for s in run["spikes"])


def test_a_planted_slow_collapse_ends_diverged(service):
    [run] = train(service, "collapse", {"steps": 3000, "ramp": ramp(1000, 1400, 4)})
    assert run["state"] == "diverged"


def test_a_curve_stops_at_its_first_nan(service):
    [run] = train(service, "nan", {"steps": 100, "nan_at": 40})
    assert (run["state"], run["step"], run["val_loss"]) == ("diverged", 40, None)
    assert [spike["kind"] for spike in run["spikes"]] == ["divergence"]
    finite = service.column("SELECT finite FROM losses WHERE run_id=? ORDER BY step", run["run_id"])
    assert finite == [1] * 39 + [0]
