"""Real swarms, through the commands."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from kdpnode.address import parse_address
from kdpnode.files.city import make_city
from kdpnode.geometry.shapes import distance_to_m
from kdpnode.geometry.sphere import Point, distance_m
from kdpnode.identity.device import load_identity
from kdpnode.storage.home import Home
from kdpnode.swarm.folder import SwarmFolder
from kdpnode.swarm.processes import is_alive, running
from tests.support.programs import KDP, invoke, kdp
from tests.support.swarm import running_swarm
from tests.support.waiting import wait_for


def write(path, *lines):
    path.write_text("\n".join(lines))
    return path


def test_a_swarm_comes_up_answers_moves_and_comes_back(tmp_path):
    folder = tmp_path / ("deep" * 25)
    rows = [f"{48 + n / 1000},2" for n in range(9)]
    devices = write(tmp_path / "devices.csv", "lat,lon", *rows)
    places = write(tmp_path / "places.csv", "id,lat,lon", "near,48,2.001", "far,48.2,2")
    options = ["--nodes", 8, "-k", 3, "--devices", devices, "--places", places]
    with running_swarm(folder, *options) as swarm:
        # Each node is a daemon of its own, and was told one earlier node's address.
        first = swarm.nodes
        for index, node in enumerate(first):
            assert os.getsid(node["pid"]) == node["pid"]
            peers = load_identity(Home(node["home"])).peers
            assert len(peers) == min(index, 1)
            assert set(peers) <= {earlier["address"] for earlier in first[:index]}
        assert "Started" in swarm.up.stderr
        report = json.loads(invoke("swarm", "status", "--dir", folder, "--json").stdout)
        assert (report["ok"], report["ready"]) == (True, 8)
        assert "already running" in invoke("swarm", "up", "--dir", folder).stderr

        with swarm.client(0) as client:
            assert [place.id for place in client.query(within_m=500).features] == ["near"]
            assert swarm.provider_requests()
            tracks = write(
                tmp_path / "tracks.csv",
                "user,time,lat,lon",
                "u,2020-01-01 00:00:00,48.1,2",
                "u,2020-01-01 00:01:00,48.2,2",
            )
            moved = invoke("swarm", "move", "--dir", folder, "--tracks", tracks, "--speed", 600)
            assert moved.exit_code == 0
            assert [place.id for place in client.query(within_m=500).features] == ["far"]
        before = [(status.id, status.anchor) for status in swarm.statuses()]
        processes = running(SwarmFolder(folder)).values()
        assert len(processes) == 9
    assert not any(map(is_alive, processes))
    assert "is stopped" in invoke("swarm", "status", "--dir", folder).stderr
    assert "cannot change" in invoke("swarm", "up", "--dir", folder, "--mechanism", "paper").stderr

    # The same nodes return where they were, with one more, though the provider's port is taken.
    provider = swarm.manifest["provider"]["url"].split("/")[2]
    with (
        socket.create_server(parse_address(provider)),
        running_swarm(folder, "--nodes", 9) as swarm,
        swarm.client(0) as client,
    ):
        *old, new = swarm.statuses()
        assert [(status.id, status.anchor) for status in old] == before
        assert distance_m(new.anchor, Point(48.008, 2)) <= new.margin_m
        assert swarm.nodes[0]["address"] == first[0]["address"]
        assert [place.id for place in client.query(within_m=500).features] == ["far"]


def test_down_ends_the_swarms_processes_and_no_others(tmp_path):
    with running_swarm(tmp_path, "--nodes", 4, "--mechanism", "paper") as swarm:
        assert "queries will be refused" in swarm.up.stderr
        assert "for experiments" in swarm.up.stderr
        _, crashed, revived, frozen = swarm.nodes
        for node in (crashed, revived):
            process = psutil.Process(node["pid"])
            process.kill()
            wait_for(lambda process=process: not is_alive(process))
        status = invoke("swarm", "status", "--dir", tmp_path, "--wait", 0, "--json")
        assert status.exit_code == 1
        assert json.loads(status.stdout)["dead"] == [crashed["name"], revived["name"]]

        # A bystander gets the crashed node's pid, and even reads its lock.
        with Home(crashed["home"]).lock.open() as lock:
            script = "import signal; signal.pause()  # kdp"
            bystander = subprocess.Popen([sys.executable, "-c", script], stdin=lock)
        daemon = subprocess.Popen([*KDP, "--home", revived["home"], "run"])
        try:
            manifest = swarm.manifest
            manifest["nodes"][1]["pid"] = bystander.pid
            (tmp_path / "swarm.json").write_text(json.dumps(manifest))
            wait_for(lambda: invoke("--home", revived["home"], "status", "--json").stdout)
            asleep = psutil.Process(frozen["pid"])
            asleep.suspend()
            assert "Stopped 4 processes" in invoke("swarm", "down", "--dir", tmp_path).stdout
            assert not is_alive(asleep)
            assert daemon.poll() is not None
            assert bystander.poll() is None
        finally:
            for process in (bystander, daemon):
                process.kill()
                process.wait()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's threads")
def test_a_process_is_alive_until_its_last_thread_ends():
    script = """
import ctypes, os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
ctypes.CDLL(None).pthread_exit(None)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as child:
        process = psutil.Process(child.pid)
        wait_for(lambda: process.status() == psutil.STATUS_ZOMBIE)
        assert is_alive(process)
        child.stdin.close()
        wait_for(lambda: not is_alive(process))


def test_even_a_killed_up_stops_what_it_started(tmp_path):
    folder = SwarmFolder(tmp_path)
    try:
        with subprocess.Popen([*KDP, "swarm", "up", "--dir", tmp_path, "--nodes", "40"]) as up:
            wait_for(folder.home("n0003").lock.exists)
            started = psutil.Process(up.pid).children(recursive=True)
            up.kill()
        assert len(started) >= 5  # The fork server, the provider and three nodes.
        wait_for(lambda: not any(map(is_alive, started)))
        assert not running(folder)
    finally:
        invoke("swarm", "down", "--dir", tmp_path)


def test_forks_share_no_random_state():
    script = """
import os, random, psutil
from kdpnode.swarm.fork_server import prepare_to_fork
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
own = random.Random(1)
prepare_to_fork()
assert psutil.Process().num_threads() == 1
for _ in range(2):
    if os.fork() == 0:
        key = X25519PrivateKey.generate().private_bytes_raw().hex()
        print(key, own.random(), random.random(), flush=True)
        os._exit(0)
    os.wait()
"""
    draws = subprocess.check_output([sys.executable, "-c", script]).split()
    assert len(set(draws)) == 6


def test_a_node_that_cannot_start_fails_the_swarm(tmp_path):
    home = SwarmFolder(tmp_path).home("n0003")
    home.path.mkdir(parents=True)
    home.settings_file.write_text("{")
    result = invoke("swarm", "up", "--dir", tmp_path, "--nodes", 5)
    assert result.exit_code == 1
    assert "n0003 did not start" in result.stderr
    assert "settings.json is damaged" in result.stderr
    assert "not running" in invoke("swarm", "down", "--dir", tmp_path).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["up", "--nodes", 0], "1 to 9999"),
        (["up", "--nodes", 2, "--devices", "one.csv"], "too few for 2 nodes"),
        (["up", "--devices", "missing.csv"], "missing.csv"),
        (["up", "--nodes", 2, "-k", 0], "between 1 and 200"),
        (["status"], "no swarm"),
        (["down"], "no swarm"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    write(Path("one.csv"), "lat,lon", "1,2")
    result = invoke("swarm", *options, "--dir", "swarm")
    assert result.exit_code == 1
    assert cause in result.stderr
    assert not list(Path("swarm").glob("*"))


def test_the_demo_gets_the_exact_answer_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    demo = json.loads(kdp("demo", "--nodes", 20, "--json").stdout)
    position = Point(**demo["position"])
    expected = {
        place.id
        for place in make_city().places
        if place.properties["category"] == "pharmacy"
        and distance_to_m(position, place.geometry) <= 1000
    }
    assert {place["id"] for place in demo["answer"]["features"]} == expected != set()
    assert demo["answer"]["receipt"]["hidden_among"] == 20
    assert demo["cell"] and demo["slot"] in range(4)
    assert len(demo["group"]) == demo["cohort"]["members"] == 20
    assert demo["provider_saw"] and not any(request["filter"] for request in demo["provider_saw"])
    assert demo["requests_for_query"] == 0
    assert not list(tmp_path.iterdir())


def test_the_demo_tells_the_papers_way():
    text = kdp("demo", "--nodes", 21, "--mechanism", "paper").stdout
    for part in "(UTPP)", "A group of 20 probes", "Pharmacy", "from the asker's head":
        assert part in " ".join(text.split())
