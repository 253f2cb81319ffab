"""What other tests take on trust from the harness."""

import pytest

from harness import Cluster, is_alive, wait_until


def test_the_children_of_a_killed_process_do_not_outlive_the_cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        parent = cluster.start("bash", "-c", "sleep 600 & wait")
        [child] = wait_until(parent.children)
        parent.kill()
        assert is_alive(child)
    wait_until(lambda: not is_alive(child), "the orphan to be ended")


@pytest.mark.parametrize(
    "report",
    [
        "==7==ERROR: AddressSanitizer: heap-use-after-free",
        "==7==ERROR: LeakSanitizer: detected memory leaks",
        "store.cpp:12:5: runtime error: signed integer overflow",
    ],
)
def test_a_sanitizer_report_fails_the_test_whatever_the_exit_code(tmp_path, report):
    command = ["bash", "-c", 'echo "$0" >&2', report]
    with pytest.raises(AssertionError, match=report), Cluster(tmp_path / "background") as cluster:
        assert cluster.start(*command).wait() == 0
    with Cluster(tmp_path / "foreground") as cluster, pytest.raises(AssertionError, match=report):
        cluster.run(*command, code=None)
