"""`kdp network create`: with `--join`, when it is interrupted, and with a provider's trial."""

import itertools
import os
import pty
import shlex
import signal
from pathlib import Path

import pytest

from kdpnode.geometry.features import Feature
from kdpnode.identity.device import load_identity
from kdpnode.storage.home import Home
from tests.support.faulty_provider import faulty_provider, status
from tests.support.owner import SHOPS, charter_of, facts, kdp, refused
from tests.support.programs import invoke, launched


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KDP_HOME", str(tmp_path / "default"))


def test_a_lone_user_needs_one_command_and_no_folder():
    made = facts(f"network create --join -k 1 {SHOPS}")

    assert made["next"].startswith("kdp run")
    assert load_identity(Home("default")).credential.id.hex() == made["id"]
    assert charter_of("default").k == 1
    assert [device["id"] for device in facts("network list")["devices"]] == [made["id"]]
    assert facts("network set -k 3")["charter"]["version"] == 2


def test_a_network_in_use_is_not_taken_for_an_interrupted_one():
    kdp(f"network create --dir net {SHOPS}")
    refused("network create --dir net --join -k 1", "already holds")
    kdp("network invite --dir net alice --out invite")
    refused(f"network create --dir net --join {SHOPS}", "already holds")
    Path("net/charter.json").unlink()
    refused("network create --dir net", "already holds")


def test_a_script_sends_nothing_unless_it_asks_and_a_failed_trial_signs_nothing():
    place = Feature(id=1, geometry={"type": "Point", "coordinates": [116.4, 39.9]}, properties={})
    with faulty_provider([place]) as mock:
        kdp(f"network create --dir net --provider shops=ogc:{mock.url}")
        kdp(f"network set --dir net --add-provider more=ogc:{mock.url}2")
        assert mock.requests == []

        assert "shops works" in kdp("network set --dir net --try-near 39.9,116.4").stderr
        mock.respond = status(404)
        refused(f"network set --dir net --add-provider bad=ogc:{mock.url}3 --try", "404")
        refused(f"network create --dir new --provider bad=ogc:{mock.url} --try", "--no-try")


@pytest.mark.parametrize(
    ("answers", "tried", "made"), [("n\n", False, True), ("y\nn\n", True, False)]
)
def test_a_terminal_is_offered_a_trial(answers, tried, made):
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with faulty_provider() as mock, os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal):
        mock.respond = status(404)
        keys.write(answers.encode())
        line = f"network create --dir net --provider shops=ogc:{mock.url}"
        with launched(*line.split(), **streams) as process:
            process.wait(60)
    assert (bool(mock.requests), Path("net/charter.json").exists()) == (tried, made)


def killed_at(syncs, line):
    """Run a command in a child that SIGKILL ends at that `fsync`. Return whether it did."""
    if pid := os.fork():
        return os.WIFSIGNALED(os.waitpid(pid, 0)[1])
    try:
        count = itertools.count()
        os.fsync = lambda _: next(count) == syncs and os.kill(os.getpid(), signal.SIGKILL)
        invoke(*shlex.split(line))
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_wherever_create_is_killed_the_same_command_finishes_it():
    for step in itertools.count():
        home, folder = f"home{step}", f"net{step}"
        line = f"--home {home} network create --dir {folder} --join -k 1 {SHOPS}"
        if not killed_at(step, line):
            break
        key_file = Path(folder, "network-key.json")
        key = key_file.read_bytes() if key_file.exists() else None
        if not Home(home).identity_file.exists():
            kdp(line)

        listed = facts(f"network list --dir {folder}")
        assert [d["id"] for d in listed["devices"]] == [
            load_identity(Home(home)).credential.id.hex()
        ]
        assert charter_of(home).network.hex() == listed["charter"]["network"]
        assert key in (None, key_file.read_bytes())
    assert step > 12  # Each file is synced before and after it gets its name.
