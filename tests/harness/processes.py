"""Child processes that a test can signal, watch and be sure to be rid of."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

# Only a failing test waits this long, so it can be generous enough for a crowded machine.
TIMEOUT = 180.0


def wait_until[T](condition: Callable[[], T | None], what: str = "", timeout: float = TIMEOUT) -> T:
    """Polls `condition` until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat after the name: state, parent, ... Empty when it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def _start_time(pid: int) -> list[str]:
    return _stat(pid)[19:20]


def _command_line(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def is_alive(pid: int) -> bool:
    """False for a zombie too."""
    return _stat(pid)[:1] not in ([], ["Z"], ["X"])


def descendants(pid: int) -> list[int]:
    """The living children of a process, then their children, and so on."""
    children: dict[int, list[int]] = {}
    for other in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if stat := _stat(other):
            children.setdefault(int(stat[1]), []).append(other)
    found = list(children.get(pid, []))
    for child in found:
        found.extend(children.get(child, []))
    return list(filter(is_alive, found))


class Process:
    """A program in a session of its own. Its stdout and stderr are appended to one log file.

    Its stdin is a pipe that closes when the tests exit, for `--exit-with-stdin`.
    """

    def __init__(self, command: Sequence[object], log: Path, cwd: Path, env: Mapping[str, str]):
        self.command = [str(word) for word in command]
        self.log_path = log
        self._cwd = cwd
        self._env = env
        # Start times tell a process from a later one that was given the same id.
        self._offspring: dict[int, list[str]] = {}
        self._popen = self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes]:
        with self.log_path.open("ab") as log:
            return subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._cwd,
                env=self._env,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._popen.pid

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def running(self) -> bool:
        return self._popen.poll() is None

    def assert_running(self) -> None:
        code = self._popen.poll()
        assert code is None, f"{shlex.join(self.command)} exited {code}:\n{self.log()[-4000:]}"

    def children(self) -> list[int]:
        """Its living descendants. They are remembered, so that `close` ends any it orphans."""
        pids = descendants(self.pid) if self.running() else []
        self._offspring.update({pid: _start_time(pid) for pid in pids})
        return pids

    def trainers(self) -> list[int]:
        """Its descendants that were given a job file."""
        return [pid for pid in self.children() if _command_line(pid).endswith(b".json\0")]

    def send(self, number: int) -> None:
        self.children()
        self._popen.send_signal(number)

    def wait(self, timeout: float = TIMEOUT) -> int:
        return self._popen.wait(timeout)

    def stop(self) -> int:
        """SIGTERM. Returns the exit code."""
        self.send(signal.SIGTERM)
        return self.wait()

    def interrupt(self) -> int:
        """Ctrl-C: SIGINT to the whole process group, as a terminal sends it."""
        self.children()
        os.killpg(self.pid, signal.SIGINT)
        return self.wait()

    def kill(self) -> None:
        """`kill -9` of this process alone."""
        self.send(signal.SIGKILL)
        self.wait()

    def freeze(self) -> None:
        """Stops this process, but not its children, until `thaw`."""
        self.send(signal.SIGSTOP)
        wait_until(lambda: _stat(self.pid)[:1] == ["T"], "the process to freeze")

    def thaw(self) -> None:
        self.send(signal.SIGCONT)

    def restart(self) -> None:
        """Runs `command` again, after `stop` if it still runs."""
        self.stop()
        self._close_stdin()
        self._popen = self._spawn()

    def _close_stdin(self) -> None:
        assert self._popen.stdin
        self._popen.stdin.close()

    def close(self, grace: float = 0) -> None:
        """Ends it and all that it started. With `grace`, it first gets that long to exit."""
        if grace:
            self.thaw()
            self.send(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(grace)
        self.kill()
        self._close_stdin()
        for pid, started in self._offspring.items():
            if started and _start_time(pid) == started:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
