"""`kdp run` as a real process with a real node, set up by the commands that a user types."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

from kdpnode.cli import doctor
from kdpnode.client import Client
from kdpnode.daemon.process import DESCRIPTORS, ungrouped
from kdpnode.daemon.settings import Settings, load_settings
from kdpnode.errors import NoPosition
from kdpnode.storage.home import Home
from kdpnode.storage.private import load
from tests.support.programs import invoke, launched
from tests.support.waiting import PATIENCE_S

GPX = '<gpx><wpt lat="48.2123" lon="16.3789"/></gpx>'


def kdp(home, *words):
    return invoke("--home", home.path, *words)


@pytest.fixture
def provider():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


@pytest.fixture
def home(tmp_path, provider):
    home, network, invite = Home(tmp_path / "home"), tmp_path / "network", tmp_path / "invite"
    url = f"http://127.0.0.1:{provider.getsockname()[1]}/places"
    for words in (
        ["network", "create", "--dir", network, "--provider", f"places=ogc:{url}"],
        ["network", "invite", "--dir", network, "pi", "--out", invite],
        ["join", invite],
    ):
        assert kdp(home, *words).exit_code == 0
    return home


def run(home, *flags):
    """The node is killed at the end, as in a crash."""
    options = {"stderr": subprocess.PIPE, "cwd": home.path.parent, "ends": subprocess.Popen.kill}
    return launched("--home", home.path, "run", *flags, **options)


@contextmanager
def running(home, *flags):
    with run(home, *flags) as node:
        node.log = ""
        while "listening for peers" not in node.log:
            line = node.stderr.readline()
            assert line, node.log
            node.log += line
        yield node


def findings(home):
    result = kdp(home, "doctor", "--json")
    assert result.exit_code == 1
    return {finding["check"]: finding for finding in json.loads(result.stdout)["findings"]}


def test_a_node_comes_back_from_a_crash_with_no_flags(home):
    flags = ["--listen", "127.0.0.1:0", "--http", "0", "--position", "-33.8712,", "151.2134"]
    with running(home, *flags) as first, Client(home) as client:
        before = client.status()
        assert before.position.source == "fixed"
        assert "33.87" not in " ".join(psutil.Process(first.pid).cmdline())
        with run(home) as second:
            assert "already running" in second.stderr.read()
            assert second.wait() == 1
        assert client.status().id == before.id
    assert home.socket.exists()  # SIGKILL left it behind.

    stored = load_settings(home)
    url, token = f"http://127.0.0.1:{stored.http}", home.token_file.read_text()
    with running(home) as again, Client(url=url, token=token) as client:
        assert client.status().anchor == before.anchor
        scraper = {"Authorization": f"Bearer {home.metrics_token_file.read_text().strip()}"}
        with httpx.Client(base_url=url, headers=scraper, trust_env=False) as http:
            assert [http.get(path).status_code for path in ("/metrics", "/v1/position")] == [
                200,
                401,
            ]
        assert f"peers on {stored.listen}," in first.log and stored.listen in again.log
        again.send_signal(signal.SIGTERM)
        log = first.log + again.log + again.stderr.read()
        assert again.wait() == 0
    assert not home.socket.exists()
    assert "33.87" not in log and token.strip() not in log


def test_flags_are_stored_only_once_they_have_worked(home):
    track = home.path.parent / "track.gpx"
    track.write_text(GPX)
    with running(home, "--listen", "127.0.0.1:0", "--http", "0", "--gpx", "track.gpx") as node:
        assert "(source: gpx)" in kdp(home, "status").stdout
        node.send_signal(signal.SIGINT)
        assert node.wait() == 0
    stored = load_settings(home)
    assert stored.gpx == str(track)

    track.write_text("not a track")
    with run(home, "--unset", "http") as node:
        said = node.stderr.read()
    assert "--unset gpx" in said and "Traceback" not in said
    assert load_settings(home) == stored

    with running(home, "--unset", "http", "--position", "1,2"):
        now = load_settings(home)
    assert (now.listen, now.http, now.gpx) == (stored.listen, None, None)

    os.mkfifo(home.path.parent / "receiver")
    with running(home, "--nmea", "receiver"), Client(home) as client:
        assert client.status().position is None  # The fixed one does not stand in for a fix.


def test_settings_of_format_1_gain_the_new_flags(home):
    home.settings_file.write_text('{"listen": "127.0.0.1:0", "http": 0, "gpx": null, "format": 1}')
    flags = ["--metered", "--atlas-budget", "1.5MiB", "--http-host", "Kdp.example.org:8443"]
    with running(home, *flags, "--proxy", "socks5://jane:hunter2@127.0.0.1:9") as node:
        assert "hunter2" not in " ".join(psutil.Process(node.pid).cmdline()) + node.log
    with running(home, "--unset", "proxy"), Client(home) as client:
        assert (client.atlas().budget_bytes, client.atlas().keeper.willing) == (3 << 19, False)
    stored = load(home.settings_file, Settings)
    assert (stored.http_host, stored.proxy, stored.format) == (("kdp.example.org",), None, 2)


def test_a_lone_node_is_examined_and_handed_a_charter(home, provider, monkeypatch):
    monkeypatch.setattr(doctor, "TIMEOUT_S", PATIENCE_S)
    assert "kdp run" in findings(home)["node"]["detail"]
    assert findings(home)["certificate"]["state"] == "ok"
    with running(home, "--listen", "127.0.0.1:0") as node:
        failed = {check for check, found in findings(home).items() if found["state"] == "fail"}
        assert failed >= {"node", "peers", "position"}
        with Client(home) as client, pytest.raises(NoPosition):
            client.query(within_m=1000)

        changed = kdp(
            home, "network", "set", "--dir", home.path.parent / "network", "-k", 5, "--json"
        )
        applied = kdp(
            home, "charter", "apply", json.loads(changed.stdout)["charter_file"], "--json"
        )
        assert json.loads(applied.stdout) == {"charter_version": 2}
        assert "k = 5" in kdp(home, "status").stdout

        if sys.platform == "linux":
            soft, hard = psutil.Process(node.pid).rlimit(psutil.RLIMIT_NOFILE)
            assert soft >= min(hard, DESCRIPTORS)
    with pytest.raises(BlockingIOError):  # Nobody has called the provider.
        provider.accept()


def test_a_home_that_has_not_joined_is_told_to(tmp_path):
    for home in Home(tmp_path), Home(tmp_path / "missing"):
        assert "kdp join" in findings(home)["home"]["detail"]
    with run(home, "--listen", "127.0.0.1:0") as node:
        assert "kdp join" in node.stderr.read()
    assert not home.path.exists()


def test_expected_failures_are_ungrouped_and_bugs_are_not():
    with pytest.raises(NoPosition), ungrouped():
        raise ExceptionGroup("", [ExceptionGroup("", [NoPosition()])])
    with pytest.raises(ExceptionGroup), ungrouped():
        raise ExceptionGroup("", [NoPosition(), ZeroDivisionError()])
