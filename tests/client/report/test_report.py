"""`geosweep report` as a command. test_report_page.py looks at what it writes."""

import json
import re

import pytest

from harness import Cluster, fake_trainer


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("report")) as cluster:
        grid = {"offset": [0, 0.5], "seed": [1, 2], "steps": 20}
        sweep = cluster.write_sweep("small", grid, trainer="fake")
        cluster.geosweep("run", sweep, "--trainer", f"fake={fake_trainer()}")
        yield cluster


def findings_in(html):
    return json.loads(re.search(r'id="findings">(.*?)</script>', html)[1])


def test_it_reads_a_folder_with_no_server_and_replaces_an_earlier_report(done):
    path = done.dir / "my report.html"
    path.write_text("earlier")
    result = done.geosweep("report", "small", "--out", path.name)
    assert result.stdout == ""
    assert "Wrote my report.html" in result.stderr
    assert findings_in(path.read_text())["states"] == "4 succeeded"


def test_the_file_has_the_verdict_without_scripts_and_the_licence_of_plotly(done):
    html = done.geosweep("report", "small", "--out", "-").stdout
    assert done.json("compare", "small")[0]["verdict"] in html.partition("</noscript>")[0]
    assert re.search(r"Copyright \(c\) [-\d]+ Plotly.*Permission is hereby granted", html, re.S)


def test_it_takes_the_options_of_compare_and_records_them(done):
    options = ["--baseline", "offset=0.5", "--metric", "loss", "--family", "table"]
    findings = findings_in(done.geosweep("report", "small", *options, "--out", "-").stdout)
    rows = findings["by_cell"]["cells"][0]["rows"]
    expected = done.json("compare", "small", *options)
    for field in ("n", "mean", "ci_low", "delta", "delta_ci_high", "p_holm"):
        assert [row[field] for row in rows] == [row[field] for row in expected]
    assert findings["command"] == f"geosweep report small {' '.join(options)} --out report.html"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["small"], "--out"),
        (["smal", "--out", "bad.html"], 'did you mean "small"'),
        (["small", "--out", "bad.html", "--by", "nothing"], "not an axis"),
        (["small", "--out", "bad.html", "--metric", "val_los"], 'did you mean "val_loss"'),
        (["small", "--out", "absent/bad.html"], "folder does not exist"),
        (["small", "--out", "."], "not a regular file"),
        (["small", "--out", ""], "--out"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(done, words, cause):
    assert cause in done.geosweep("report", *words, code=2).stderr
    assert not list(done.dir.glob("*bad.html*"))


def test_it_never_writes_over_a_sweep_file_or_the_database_even_through_a_link(done):
    (done.dir / "link.html").symlink_to("small.yaml")
    for name in ("small.yaml", ".geosweep/results.db", "link.html"):
        before = (done.dir / name).read_bytes()
        assert "it exists" in done.geosweep("report", "small", "--out", name, code=2).stderr
        assert (done.dir / name).read_bytes() == before


def test_a_flood_of_spikes_is_counted_whole_and_listed_in_part(cluster):
    grid = {"steps": 9000, "spike_at": [list(range(20, 9000, 4))]}
    sweep = cluster.write_sweep("flood", grid, trainer="fake")
    cluster.geosweep("run", sweep, "--trainer", f"fake={fake_trainer()}")
    findings = findings_in(cluster.geosweep("report", "flood", "--out", "-").stdout)
    total = cluster.value("SELECT count(*) FROM spikes")
    assert findings["spike_count"] == findings["stability"][0]["counts"]["unknown"] == total
    assert len(findings["spikes"]) == 2000 < total
