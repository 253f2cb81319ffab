"""Every GoogleTest case in build/tests/bin, as a pytest case of its own.

A program runs once, for all of its selected cases. A case whose name starts with `Slow`, or that
is in such a suite, is marked slow.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT

PROGRAMS = sorted(p for p in (BUILD / "tests" / "bin").glob("*") if os.access(p, os.X_OK))


def run(program, *flags):
    """Returns the process, and GoogleTest's record of each case, which a crash leaves empty."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        process = subprocess.run(
            [program, f"--gtest_output=json:{report}", *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            cwd=ROOT,
        )
        text = report.read_text(errors="replace") if report.exists() else "{}"
    suites = json.loads(text, strict=False).get("testsuites", [])
    return process, {f"{s['name']}.{c['name']}": c for s in suites for c in s["testsuite"]}


def cases():
    for program in PROGRAMS:
        process, listed = run(program, "--gtest_list_tests")
        assert process.returncode == 0, f"{program} cannot list its tests:\n{process.stdout}"
        for name in listed:
            marks = [pytest.mark.xdist_group(program.name), pytest.mark.timeout(3600)]
            if any(part.startswith("Slow") for part in name.split(".")):
                marks.append(pytest.mark.slow)
            yield pytest.param(program, name, id=f"{program.name}:{name}", marks=marks)


@pytest.fixture(scope="session")
def run_selected(request):
    """Runs the cases of a program that this session selected, the first time that it is asked."""
    selected, results = {}, {}
    for item in request.session.items:
        if getattr(item, "function", None) is test_case:
            params = item.callspec.params
            selected.setdefault(params["program"], []).append(params["name"])

    def result(program):
        if program not in results:
            results[program] = run(program, "--gtest_filter=" + ":".join(selected[program]))
        return results[program]

    return result


def test_the_unit_test_programs_are_built():
    assert PROGRAMS, f"{BUILD}/tests/bin is empty; run ./dev build"


@pytest.mark.parametrize(("program", "name"), list(cases()))
def test_case(program, name, run_selected):
    process, records = run_selected(program)
    explained = any("failures" in record for record in records.values())
    if process.returncode != 0 and not explained:
        # A crash or a leak. Alone, only the case at fault fails.
        together = process
        process, records = run(program, f"--gtest_filter={name}")
        if process.returncode == 0 and f"[ RUN      ] {name}\n" in last_case(together.stdout):
            pytest.fail(f"{program.name} exited {together.returncode}:\n{together.stdout[-8000:]}")
    record = records.get(name)
    if record and "failures" in record:
        pytest.fail("\n".join(f["failure"] for f in record["failures"]), pytrace=False)
    if not record or (process.returncode != 0 and not explained):
        pytest.fail(f"exited {process.returncode}:\n{process.stdout[-8000:]}", pytrace=False)
    if record["result"] != "COMPLETED":
        pytest.skip("".join(s["message"] for s in record.get("skipped", [])) or "disabled")


def last_case(output):
    """The output of the last case to start, which answers for a crash that needs company."""
    return output[output.rfind("[ RUN      ]") :]


@pytest.mark.slow
@pytest.mark.timeout(4 * 3600)
def test_the_simulation_holds_for_100_000_seeds(monkeypatch):
    monkeypatch.setenv("GEOSWEEP_SIM_SEEDS", "100000")
    process, records = run(BUILD / "tests/bin/sim_test")
    assert records and process.returncode == 0, process.stdout[-8000:]
