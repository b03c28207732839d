"""What kdpnode 0.1.0 stored opens whole."""

import json
from base64 import b64decode
from pathlib import Path

import pytest

from kdpnode.identity.device import load_identity
from kdpnode.identity.layers import Layer
from kdpnode.storage.home import Home
from tests.support.owner import charter_of, facts, files, kdp, refused

NETWORK = "7d4daeae87c2f1adbc6715938638d0cd"
IDS = {
    "pi": "63f54c5cfa84eb3818927f9999909fc2",
    "laptop": "f7a6911d1834a29d10932b94a79f9675",
    "stolen": "e0578d73b05dc094108e6263f737d051",
    "phone": "c2d6c8cb4bcd3623d7a7e41782415c31",
    "watch": "77f2667b517cd5cb32721e5248686077",
}
LAYERS = (
    Layer("shops", (), 50_000, 3600),
    Layer("osm", (), 10_000, 86_400),
    Layer("shops", (("category", "pharmacy"),), 1000, 3600),
    Layer("shops", (("category", "hospital"),), 50_000, 3600),
    Layer("osm", (("amenity", "cafe"), ("cuisine", "coffee_shop")), 2000, 86_400),
)


def assert_whole(charter, version=5):
    assert (charter.network.hex(), charter.version) == (NETWORK, version)
    assert (charter.privacy_radius_m, charter.layers()) == (1000, LAYERS)
    assert charter.revoked == {bytes.fromhex(IDS["stolen"])}
    assert charter.provider(None).attribution == "© The club"


def listed():
    return {each["name"]: each["id"] for each in facts("network list --dir network")["devices"]}


def test_a_networks_folder_is_read_without_being_rewritten():
    before = files()
    assert listed() == IDS
    assert "says this already" in kdp("network set --dir network -k 2").stdout
    refused("network renew --dir network stolen --out x", "revoked")
    assert files() == before


@pytest.mark.parametrize("name", ["pi", "laptop", "stolen"])
def test_a_home_keeps_its_id_secret_and_charter(name):
    home = Home(f"homes/{name}")
    identity = load_identity(home)
    assert identity.credential.id.hex() == IDS[name]
    assert identity.secret == b64decode(json.loads(home.secret_file.read_text())["secret"])
    assert_whole(charter_of(home))


def test_the_next_charter_and_renewal_are_of_format_2_and_lose_nothing():
    kdp("network set --dir network -k 3")
    kdp("network renew --dir network pi --days 3650 --out renewal")
    assert facts("--home homes/pi join renewal")["id"] == IDS["pi"]

    assert_whole(charter_of("homes/pi"), version=6)
    assert listed() == IDS
    for path in ["network/charter.json", "network/devices.json", "homes/pi/identity.json"]:
        assert json.loads(Path(path).read_text())["format"] == 2


@pytest.mark.parametrize(
    ("name", "file"),
    [("phone", "phone.invite"), ("watch", "watch.invite"), ("laptop", "laptop.renewal")],
)
def test_invites_and_renewals_still_work(name, file):
    joined = facts(f"--home homes/{name} join files/{file}")
    assert (joined["id"], joined["peers"]) == (IDS[name], ["127.0.0.1:27421"])
    assert charter_of(f"homes/{name}").layers() == LAYERS


def test_a_request_can_still_be_answered():
    made = facts("network invite --dir network tablet --request files/tablet.request --out answer")
    assert facts("--home homes/tablet join answer")["id"] == made["id"]
    assert_whole(charter_of("homes/tablet"))


def test_a_standing_filter_is_removed_by_the_words_that_made_it():
    left = facts("network stand --dir network category=hospital --nearest 3 --remove")
    assert [layer["filter"] for layer in left["charter"]["standing"]] == [
        {"category": "pharmacy"},
        {"amenity": "cafe", "cuisine": "coffee_shop"},
    ]
