"""Mishaps on real devices, with real processes: a copied home, a backup, a disk, a clock."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from kdpnode.geometry.features import Feature
from tests.support.faulty_provider import faulty_provider
from tests.support.owner import admit, charter_of, facts, finding, kdp, running, status_when
from tests.support.programs import KDP, invoke, require
from tests.support.proxies import SOURCE, proxy_server

ROOT = Path(__file__).parents[2]
ANY_PORT = "--listen", "127.0.0.1:0"
HERE = "--position", "39.91,116.40"


@pytest.fixture(autouse=True)
def network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with faulty_provider() as mock:
        kdp(f"--home pi network create --dir net --join -k 1 --provider shops=ogc:{mock.url}")
        yield


def address_of(name):
    return status_when(name, lambda status: status.network.address).network.address


def test_a_lone_user_is_told_what_the_provider_learns_and_that_it_has_no_data():
    with running("pi", *ANY_PORT, *HERE):
        status_when("pi", lambda status: status.atlas.layers[0].state == "complete")
        shown = kdp("--home pi status").stdout
        assert facts("--home pi doctor")["ok"]
    assert "the provider learns this device's address and region, never a query" in shown
    assert "the provider has no data here" in shown
    assert "Other members can learn" in shown
    assert "Protected" not in shown


def test_a_lone_node_with_no_address_of_its_own_fetches_through_its_proxy():
    cafe = Feature(id=1, geometry={"type": "Point", "coordinates": [116.4, 39.911]}, properties={})
    with faulty_provider([cafe]) as mock, proxy_server("places.test") as proxy:
        url = mock.url.replace("127.0.0.1", "places.test")
        kdp(f"--home solo network create --join -k 1 --provider places=ogc:{url}")
        # As by default, it listens on every interface, so only a peer could tell it its address.
        with running("solo", "--listen", ":0", "--proxy", f"socks5://{proxy.address}", *HERE):
            assert status_when("solo", lambda status: status.ready).network.address is None
            assert [place["id"] for place in facts("--home solo query")["features"]] == [1]
    assert {seen.source for seen in mock.requests} == {SOURCE}


def test_a_home_and_its_copy_both_say_what_is_wrong_and_the_first_keeps_its_place():
    with running("pi", *ANY_PORT, *HERE):
        admit("laptop", f"--peer {address_of('pi')}")
        shutil.copytree("laptop", "copy")
        with running("laptop", *ANY_PORT, *HERE):
            address = address_of("laptop")
            status_when("laptop", lambda status: status.ready)
            with running("copy", *ANY_PORT, "--position", "48.2,16.4"):
                for name in ("laptop", "copy"):
                    status_when(name, lambda status: status.network.duplicate)
                    assert kdp(f"--home {name} status").stdout.startswith("Another device is")
                    assert "its own invite" in finding(name, "identity")["remedy"]

                kdp("--home laptop position 35.68,139.76")
                assert status_when("laptop", lambda s: s.ready).network.address == address
                assert not status_when("copy", lambda s: s.network.isolated).ready


def test_a_restored_backup_lets_no_revoked_device_back_in_and_is_recovered():
    with running("pi", *ANY_PORT, *HERE):
        thief = admit("thief", f"--peer {address_of('pi')}").credential.id
        shutil.copytree("net", "backup")
        kdp("network revoke --dir net thief")
        kdp("--home pi charter apply net/charter.json")
        for k in (2, 3):
            kdp(f"network set --dir backup -k {k}")

        assert "network recover" in kdp("--home pi charter apply backup/charter.json").stderr
        assert (charter_of("pi").k, charter_of("pi").revoked) == (3, {thief})
        with running("thief", *ANY_PORT):
            status_when("pi", lambda status: "revoked" in (status.network.last_error or ""))

        recovered = facts("--home pi network recover --dir backup")["charter"]
        assert (recovered["version"], recovered["k"]) == (4, 3)
        assert recovered["revoked"] == [thief.hex()]
        assert kdp("--home pi charter apply backup/charter.json").stderr == ""


def test_a_clock_at_1970_is_named_as_the_node_starts():
    program = "import time; time.time = lambda: 60.0; from kdpnode.cli.main import main; main()"
    command = [sys.executable, "-c", program, "--home", "pi", "run", *ANY_PORT, *HERE]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as node:
        try:
            status = status_when("pi", lambda status: status.warnings)
        finally:
            node.terminate()
        assert "WARNING This device's clock says 1970-01-01" in node.stderr.read()
    assert not status.ready
    assert "set-ntp" in status.warnings[0]


def test_a_full_disk_and_a_read_only_home_are_seen():
    unshare = [*require("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    program = (
        f"import sys; sys.path[0] = {str(ROOT)!r}; "
        "from tests.device.test_mishaps import on_a_small_disk; on_a_small_disk()"
    )
    done = subprocess.run([*unshare, sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def on_a_small_disk():
    """This runs with mounts of its own."""
    Path("disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", "disk"], check=True)
    home, filler = shutil.copytree("pi", "disk/pi"), Path("disk/filler")
    with running(home, *ANY_PORT, *HERE):
        anchor = status_when(home, lambda status: status.ready).anchor
        with suppress(OSError):
            filler.write_bytes(bytes(2 << 20))

        move = invoke("--home", home, "position", "48.2,16.4")
        assert move.exit_code == 1 and "No space left" in move.stderr, move.output
        assert status_when(home, lambda status: status.storage_error).anchor == anchor
        assert "No space left" in finding(home, "disk")["detail"]
        kdp(f"--home {home} query")

        filler.unlink()
        kdp(f"--home {home} position 48.2,16.4")
        assert status_when(home, lambda status: not status.storage_error).anchor != anchor

    subprocess.run(["mount", "-o", "remount,ro,bind", "disk"], check=True)
    assert "Read-only" in finding(home, "disk")["detail"]
    refused = subprocess.run([*KDP, "--home", home, "run"], capture_output=True, text=True)
    assert "Read-only" in refused.stderr and "Traceback" not in refused.stderr, refused.stderr
