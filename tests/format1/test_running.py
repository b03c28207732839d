"""Homes and a swarm that kdpnode 0.1.0 left run again, and answer."""

import json
import re
import socket
from pathlib import Path

import httpx
import pytest

from kdpnode.client import Client
from kdpnode.storage.home import Home
from tests.format1.test_opening import IDS
from tests.support.owner import charter_of, facts, running, status_when
from tests.support.programs import launched
from tests.support.swarm import running_swarm

SHOPS = "lat,lon,name,category\n39.915,116.4,North Pharmacy,pharmacy\n39.9,116.4,Cafe,cafe\n"


@pytest.fixture(autouse=True)
def _reserve_the_ports_of_absent_peers(stored):
    """Old nodes dial the peers that they remember, and another program may have such a port now."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for path in stored.glob("homes/*/state.json"):
            path.write_text(path.read_text().replace(":27423", f":{unused.getsockname()[1]}"))
        for path in stored.glob("swarm/nodes/*/state.json"):
            path.write_text(re.sub(r':\d+"', f':{unused.getsockname()[1]}"', path.read_text()))
        yield


def pharmacies(home):
    with Client(Home(home)) as client:
        answer = client.query({"category": "pharmacy"}, within_m=1000)
    return [place.properties["name"] for place in answer.features]


def test_homes_run_with_their_stored_flags_position_peers_and_token():
    """The ports are those in the stored files, which lie below the ephemeral range."""
    Path("shops.csv").write_text(SHOPS)
    with (
        launched("provider", "serve", "shops.csv", "--listen", "127.0.0.1:27420"),
        running("homes/pi"),
        running("homes/laptop"),
    ):
        for name in ("pi", "laptop"):
            status = status_when(f"homes/{name}", lambda s: s.ready and s.hidden_among == 2)
            assert (status.id, status.privacy_radius_m) == (IDS[name], 1000)
            assert len(status.atlas.layers) == 5
            assert pharmacies(f"homes/{name}") == ["North Pharmacy"]

        token = Path(__file__).with_name("stored").joinpath("homes/pi/token").read_text().strip()
        with httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http:
            assert http.get("http://127.0.0.1:27429/v1/status").json()["id"] == IDS["pi"]


def test_a_swarm_comes_up_with_its_nodes_revocation_and_standing_filter(stored):
    before = facts("network list --dir swarm/network")["devices"]
    assert before[0]["id"] == "22d6e8a3cac5ccb0e089638ec3e28cb2"
    position = json.loads(Path("swarm/nodes/n0001/state.json").read_text())["position"]
    assert position == {"lat": 39.91, "lon": 116.4}

    with running_swarm(stored / "swarm") as swarm:
        assert [status.id for status in swarm.statuses()] == [each["id"] for each in before[:3]]
        assert pharmacies("swarm/nodes/n0001") == ["North Pharmacy"]

    charter = charter_of("swarm/nodes/n0002")
    assert [peer.hex() for peer in charter.revoked] == [before[3]["id"]]
    assert [layer.selection for layer in charter.layers()] == [(), (("category", "pharmacy"),)]
