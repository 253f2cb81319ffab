"""What `watch`, `run` and `logs` send to a terminal, and `watch` to a pipe."""

import contextlib
import os
import pty
import re
import select
import subprocess
import termios

import pytest

from harness import fake_trainer, program, wait_until

COLOUR = re.compile(r"\x1b\[\d*m")
ESCAPE = re.compile(r"\x1b\[\d*[A-Za-z]")


class Terminal:
    """The CLI on a terminal of 80 by 24."""

    def __init__(self, cluster, words, env):
        self.master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, 80))
        self.process = subprocess.Popen(
            [program("geosweep"), *words],
            cwd=cluster.dir,
            env={**cluster.env, "TERM": "xterm", "NO_COLOR": "", **env},
            stdin=subprocess.DEVNULL,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self.received = b""

    def text(self):
        with contextlib.suppress(OSError):  # which is how a terminal reports its end
            while select.select([self.master], [], [], 0)[0] and (
                data := os.read(self.master, 4096)
            ):
                self.received += data
        return self.received.decode(errors="replace")

    def expect(self, pattern):
        wait_until(lambda: re.search(pattern, self.text()), pattern)

    def wait(self):
        wait_until(lambda: (self.text(), self.process.poll())[1] is not None, "the CLI to exit")
        return self.process.returncode


@pytest.fixture
def on_terminal(cluster):
    with contextlib.ExitStack() as stack:

        def start(*words, **env):
            terminal = Terminal(cluster, words, env)
            stack.callback(os.close, terminal.master)
            stack.callback(terminal.process.wait)
            stack.callback(terminal.process.kill)
            return terminal

        yield start


@pytest.fixture
def half_done(cluster):
    """One run has ended, and the other has spiked and waits for the file `gate`."""
    cluster.start_server()
    trainer = fake_trainer(gate=cluster.dir / "gate", spike_at=20, say="a\x1b[2Jb")
    cluster.start_worker("--slots", 2, trainers={"fake": trainer})
    cluster.submit("a", {"steps": 40, "gate_at": [99, 30]}, trainer="fake")
    cluster.wait_for_states("a", succeeded=1, running=1)
    cluster.wait_for_step(29, runs=2)
    return cluster


@pytest.mark.parametrize("no_color", ["", "1"])
def test_watch_draws_the_sweep_within_80_columns(half_done, on_terminal, no_color):
    terminal = on_terminal("watch", "a", NO_COLOR=no_color)
    for part in ("Workers: 1 ready", r"29/40 .*█", r"gate_at=99 +n=1 +2\.", "spike at 20"):
        terminal.expect(part)
    (half_done.dir / "gate").touch()
    assert terminal.wait() == 0
    assert "2 succeeded" in terminal.text()
    assert max(map(len, ESCAPE.sub("", terminal.text()).splitlines())) <= 80
    assert bool(COLOUR.search(terminal.text())) == (not no_color)


def test_watch_survives_a_restart_of_the_server(half_done, on_terminal):
    terminal = on_terminal("watch", "a")
    terminal.expect("Running")
    half_done.server.kill()
    terminal.expect("Lost the server")
    half_done.server.restart()
    (half_done.dir / "gate").touch()
    assert terminal.wait() == 0


def test_watch_prints_plain_lines_into_a_pipe(half_done):
    watch = half_done.start(program("geosweep"), "watch", "a")
    wait_until(lambda: "1/2 done" in watch.log())
    (half_done.dir / "gate").touch()
    assert watch.wait() == 0
    assert watch.log().count("spike at 20") == 2
    assert "baseline" in watch.log()
    assert "\x1b" not in watch.log()


def test_a_log_cannot_command_the_terminal(half_done, on_terminal):
    terminal = on_terminal("logs", half_done.value("SELECT run_id FROM runs"))
    assert terminal.wait() == 0
    assert "a\\x1b[2Jb" in terminal.text()


def test_run_redraws_one_line_with_the_time_left(cluster, on_terminal):
    path = cluster.write_sweep("a", {"steps": 2000, "step_seconds": 0.05}, trainer="fake")
    terminal = on_terminal("run", path, "--trainer", f"fake={fake_trainer()}")
    terminal.expect(r"\r\x1b\[K[█░]+ +\d+% .* about \w+ left")
    terminal.process.terminate()
    assert terminal.wait() == 143
