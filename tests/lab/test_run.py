"""`kdp lab run`, as a researcher uses it."""

import csv
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from kdpnode.cli import lab as lab_command
from kdpnode.cli.main import main
from kdpnode.lab.settings import Settings, grid, varied
from tests.support.programs import KDP
from tests.support.waiting import wait_for

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SMALL = ["lab", "run", "--data", "synthetic", "--users", "14", "--hours", "2", "--set", "k=3"]
SWEEP = [*SMALL, "--mechanism", "grid_cloak:GridCloak", "--set", "side_degrees=0.01,0.1"]


def kdp(*args):
    return subprocess.run([*KDP, *args], cwd=EXAMPLES, capture_output=True, text=True)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("swept")
    done = kdp(*SWEEP, "--out", out, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == json.loads((out / "results.json").read_text())
    return out


def test_an_outside_mechanism_sweeps_its_own_parameter(swept):
    results = json.loads((swept / "results.json").read_text())
    fine, coarse = (system["score"]["dr_without_sender"][0] for system in results["systems"])
    assert results["swept"] == ["side_degrees"] and fine["value"] > coarse["value"]

    page = (swept / "report.html").read_text()
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    assert {path.stem for path in swept.glob("*.png")} == {"figure5", "figure6", "sweep"}


def test_an_interrupted_run_resumes_to_the_same_results(swept, tmp_path):
    command = [*KDP, *SWEEP, "--workers", "1", "--out", tmp_path]
    with subprocess.Popen(command, cwd=EXAMPLES, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: list(tmp_path.glob("runs/*.json")), 60)
        process.send_signal(signal.SIGINT)
        assert "--resume" in process.communicate()[1] and process.returncode == 130
    assert "unfinished" in run("lab", "report", tmp_path).stderr
    assert "already holds a run" in run(*SMALL, "--out", tmp_path).stderr
    assert "differs from this one in: --mech" in run(*SMALL, "--out", tmp_path, "--resume").stderr

    kept_at = (kept := tmp_path / "runs" / "lab-0.json").stat().st_mtime_ns
    done = kdp(*SWEEP, "--out", tmp_path, "--resume")
    assert done.returncode == 0 and kept.stat().st_mtime_ns == kept_at
    assert (tmp_path / "results.json").read_bytes() == (swept / "results.json").read_bytes()


def test_results_are_redrawn_and_exported_with_names_as_text(swept, tmp_path):
    shutil.copy(swept / "results.json", results := tmp_path / "results.json")
    results.write_text(results.read_text().replace('"grid"', '"=<b>$_$"'))
    assert run("lab", "report", tmp_path).exit_code == run("lab", "export", tmp_path).exit_code == 0

    assert "=&lt;b&gt;$_$" in (page := (tmp_path / "report.html").read_text()) and "<b>" not in page
    with (tmp_path / "export" / "hourly.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 4 and rows[0]["System"].startswith("'=<b>")
    assert float(rows[0]["DR low"]) <= float(rows[0]["DR"]) <= float(rows[0]["DR high"])
    assert r"=$<$b$>$\$\_\$ side\_degrees" in (tmp_path / "export" / "risks.tex").read_text()
    assert (tmp_path / "export" / "figure6.pdf").read_bytes().startswith(b"%PDF")


def run(*args):
    return CliRunner().invoke(main, list(map(str, args)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "colour=red"], "no setting 'colour'"),
        (["--set", "slots=two"], "bad value for slots"),
        (["--set", "slots=0"], "slots must be between 1 and 64"),
        (["--set", "K=4"], "k is set twice"),
        (["--set", "accuracy_m=nan"], "bad value for accuracy_m"),
        (["--set", "accuracy_m=5"], "accuracy_m must be between"),
        (["--users", "3"], "more than 3 users"),
        (["--mechanism", "vpn"], "unknown mechanism 'vpn'"),
        (["--mechanism", "no_such_module:X"], "No module named 'no_such_module'"),
        (["--mechanism", "json:loads"], "not a subclass"),
        (["--set", "r=50,100", "--experiment", "home"], "a sweep runs the comparison alone"),
    ],
)
def test_bad_options_are_refused_with_their_cause(tmp_path, options, cause):
    done = run(*SMALL, *options, "--out", tmp_path)
    assert done.exit_code == 1
    assert cause in done.stderr


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(lab_command, "find_spec", lambda name: name != "scipy")
    assert "needs scipy" in run(*SMALL, "--out", tmp_path).stderr


def test_a_sweep_is_every_combination():
    sweep = grid(["slots=1, 2", "R=50,100", "k=5"])
    assert varied(sweep) == ["privacy_radius_m", "slots"]
    assert len(sweep) == 4
    assert Settings(k=5, slots=2, privacy_radius_m=50) in sweep


def test_the_daemon_imports_nothing_of_the_lab():
    code = "import sys, kdpnode.daemon.run, kdpnode.cli.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "kdpnode.node.node" in loaded
    assert not [name for name in loaded if name.startswith(("kdpnode.lab", "scipy", "matplotlib"))]
