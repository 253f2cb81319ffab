"""A long-lived server as an operator meets it."""

import json

from harness import fake_trainer


def test_a_restart_keeps_every_sweep_and_result_and_the_queue_goes_on(cluster):
    server = cluster.start_server()
    cluster.start_worker(trainers={"fake": fake_trainer()})
    cluster.geosweep("dataset", "add", "words", cluster.write_corpus())
    parameters = {"steps": 50, "offset": [0, 0.5], "seed": [1, 2], "spike_at": 30, "say": "hello"}
    cluster.submit("done", {**parameters, "dataset": "words"}, trainer="fake")
    cluster.submit("diverged", {"steps": 50, "nan_at": 20}, trainer="fake")
    cluster.submit("waiting", {"steps": 50, "seed": [1, 2]}, trainer="later")
    for sweep in ("done", "diverged"):
        cluster.geosweep("wait", sweep)
    run_id = cluster.value("SELECT run_id FROM sweep_runs WHERE sweep = 'done'")

    def everything():
        commands = [("runs", "done"), ("runs", "diverged"), ("compare", "done"), ("spikes", "done")]
        commands += [("curve", run_id), ("show", run_id), ("dataset", "list")]
        answers = [cluster.json(*command) for command in commands]
        return cluster.results(), answers, cluster.geosweep("logs", run_id).stdout

    before = everything()
    assert len(before[0]["losses"]) == 4 * 50 + 20
    assert "hello" in before[2]
    assert server.stop() == 0
    server.restart()
    assert everything() == before
    server.kill()
    server.restart()
    assert everything() == before

    assert cluster.states("waiting") == {"queued": 2}
    cluster.start_worker(trainers={"later": fake_trainer()})
    cluster.wait_for_states("waiting", succeeded=2)
    cluster.submit("more", {"steps": 5}, trainer="fake")
    cluster.wait_for_states("more", succeeded=1)  # so the first worker came back by itself


def test_the_results_can_be_read_with_no_server_running(cluster):
    server = cluster.start_server()
    cluster.start_worker(trainers={"fake": fake_trainer()})
    cluster.submit("s", {"steps": 10, "seed": [1, 2]}, trainer="fake")
    cluster.geosweep("wait", "s")
    live = cluster.json("compare", "s")
    server.kill()

    cluster.geosweep("compare", "s", code=3)
    del cluster.env["GEOSWEEP_SERVER"]
    assert cluster.json("compare", "s", "--dir", server.dir) == live


def test_grpcurl_finds_health_and_the_services_by_reflection(cluster):
    server = cluster.start_server()
    cluster.submit("s", {"steps": 10}, trainer="fake")

    def grpcurl(*words, request=None):
        data = ["-d", json.dumps(request)] if request else []
        return cluster.run("grpcurl", "-plaintext", *data, server.address, *words).stdout

    services = set(grpcurl("list").split())
    assert services >= {"geosweep.v1.SweepService", "geosweep.v1.WorkerService"}
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    answer = json.loads(grpcurl("geosweep.v1.SweepService/GetSweep", request={"sweep": "s"}))
    assert answer["sweep"]["queued"] == "1"
