"""Who may call what, with and without TLS."""

import re

import grpc
import pytest

from harness import ROOT, Cluster, fake_trainer, wait_until

TOKEN = "people-3f9a1c7e5b"
WORKER_TOKEN = "workers-8d2e6b4a0c"


def calls_of(service, file):
    """From the protocol itself, so that a new call is covered on the day that it is added."""
    text = (ROOT / "proto/geosweep/v1" / file).read_text()
    return [f"/geosweep.v1.{service}/{name}" for name in re.findall(r"^\s*rpc (\w+)", text, re.M)]


PEOPLE_CALLS = calls_of("SweepService", "sweep_service.proto")
WORKER_CALLS = calls_of("WorkerService", "worker_service.proto")


def make_certificate(cluster, name):
    certificate, key = cluster.dir / f"{name}.crt", cluster.dir / f"{name}.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    request += " -subj /CN=geosweep-test -addext subjectAltName=IP:127.0.0.1"
    cluster.run(*request.split(), "-keyout", key, "-out", certificate)
    return certificate, key


class Guarded(Cluster):
    def start_guarded_server(self, tls):
        # As an editor on Windows would save it.
        (self.dir / "token").write_bytes(b"\xef\xbb\xbf" + TOKEN.encode() + b"\r\n")
        flags = ["--token-file", "token", "--log-level", "debug"]
        self.certificate, self.tls_flags = None, []
        if tls:
            self.certificate, key = make_certificate(self, "server")
            flags += ["--tls-cert", self.certificate, "--tls-key", key]
            self.tls_flags = ["--tls-ca", self.certificate]
        self.start_server(*flags, env={"GEOSWEEP_WORKER_TOKEN": WORKER_TOKEN})

    def channel(self):
        options = [("grpc.enable_http_proxy", 0)]
        if not self.certificate:
            return grpc.insecure_channel(self.server.address, options)
        trust = grpc.ssl_channel_credentials(self.certificate.read_bytes())
        return grpc.secure_channel(self.server.address, trust, options)

    def statuses(self, calls, token):
        """Sends each call one empty message. On the wire, all four kinds of call look alike."""
        metadata = [] if token is None else [("authorization", f"Bearer {token}")]
        found = {}
        with self.channel() as channel:
            for name in calls:
                call = channel.stream_stream(name)(iter([b""]), metadata=metadata, timeout=120)
                try:
                    list(call)
                except grpc.RpcError as error:
                    assert TOKEN not in error.details() and WORKER_TOKEN not in error.details()
                found[name] = call.code()
        return found

    def as_person(self, *words, token=TOKEN, code=0):
        env = {"GEOSWEEP_TOKEN": token} if token else {}
        return self.geosweep(*words, *self.tls_flags, env=env, code=code)


@pytest.fixture(scope="module", params=["plain", "tls"])
def guarded(request, tmp_path_factory):
    with Guarded(tmp_path_factory.mktemp(request.param)) as cluster:
        cluster.start_guarded_server(tls=request.param == "tls")
        yield cluster


@pytest.mark.parametrize("token", [None, "", "wrong", TOKEN[:-1], TOKEN + "0", TOKEN.upper()])
def test_every_call_refuses_a_missing_or_wrong_token(guarded, token):
    calls = PEOPLE_CALLS + WORKER_CALLS
    assert len(calls) > 20
    assert guarded.statuses(calls, token) == dict.fromkeys(calls, grpc.StatusCode.UNAUTHENTICATED)


def test_the_worker_token_opens_none_of_the_calls_for_people(guarded):
    expected = dict.fromkeys(PEOPLE_CALLS, grpc.StatusCode.PERMISSION_DENIED)
    assert guarded.statuses(PEOPLE_CALLS, WORKER_TOKEN) == expected


@pytest.mark.parametrize(
    ("calls", "token"),
    [(PEOPLE_CALLS + WORKER_CALLS, TOKEN), (WORKER_CALLS, WORKER_TOKEN)],
    ids=["person", "worker"],
)
def test_the_right_token_gets_an_answer_to_every_call_even_an_empty_one(guarded, calls, token):
    answers = (grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND)
    found = guarded.statuses(calls, token)
    assert {name: code for name, code in found.items() if code not in answers} == {}


def test_a_health_probe_needs_no_token(guarded):
    health = "/grpc.health.v1.Health/Check"
    assert guarded.statuses([health], None) == {health: grpc.StatusCode.OK}


@pytest.mark.parametrize("token", [None, "wrong", WORKER_TOKEN])
def test_the_cli_exits_3_and_changes_nothing_without_the_right_token(guarded, token):
    sweep = guarded.write_sweep("refused", {"steps": 5}, trainer="fake")
    for words in (["submit", sweep], ["cancel", "refused"], ["query", "SELECT 1"]):
        assert "token" in guarded.as_person(*words, token=token, code=3).stderr
    assert guarded.states("refused") == {}


def test_a_sweep_runs_with_tokens_and_no_log_or_trainer_sees_them(guarded):
    script = guarded.dir / "show_environment.py"
    script.write_text(
        "import os\n"
        "print('settings:', {k: v for k, v in os.environ.items() if k.startswith('GEOSWEEP')})\n"
        "print('{\"step\": 1}')\n"
    )

    def start_worker(name, token):
        flags = [*guarded.tls_flags, "--log-level", "debug"]
        trainers, env = {"fake": fake_trainer(script)}, {"GEOSWEEP_TOKEN": token}
        return guarded.start_worker(*flags, name=name, trainers=trainers, env=env)

    stranger = start_worker("stranger", "wrong-5a5a5a")
    guarded.as_person("submit", guarded.write_sweep("s", {"steps": 1}, trainer="fake"))
    wait_until(lambda: "token" in stranger.log(), "the stranger to be told of its token")
    worker = start_worker("member", WORKER_TOKEN)
    guarded.as_person("wait", "s")
    assert guarded.column("SELECT worker FROM attempts") == ["member"]

    run_log = guarded.as_person("logs", guarded.value("SELECT run_id FROM runs")).stdout
    assert "settings:" in run_log
    for text in (run_log, guarded.server.log(), worker.log(), stranger.log()):
        assert not re.search(f"{TOKEN}|{WORKER_TOKEN}|wrong-5a5a5a", text)


def test_a_tls_server_is_refused_by_a_client_that_does_not_trust_it_or_speaks_plainly(tmp_path):
    with Guarded(tmp_path) as cluster:
        cluster.start_guarded_server(tls=True)
        cluster.as_person("status")
        for flags in ([], ["--tls-ca", make_certificate(cluster, "other")[0]]):
            cluster.tls_flags = flags
            assert cluster.server.address in cluster.as_person("status", code=3).stderr
