"""The API of a real daemon with a real atlas, which has only 128 file descriptors."""

import resource
import socket
from contextlib import ExitStack, closing

import httpx
import pytest

from kdpnode.client import Client
from kdpnode.storage.home import Home
from tests.support.lone_node import PLACES, POSITION, ids_in, lone_node
from tests.support.programs import invoke, launched
from tests.support.waiting import wait_for

ITEMS = "/ogc/collections/places/items"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    def limit_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    with lone_node(tmp_path_factory.mktemp("lone"), preexec_fn=limit_descriptors) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="module")
def app(node):
    token = node.kdp("token", "create", "app", "--scope", "query", "--scope", "metrics")
    with httpx.Client(base_url=node.url, auth=("app", token), trust_env=False) as http:
        yield http


def every_id(app, url):
    ids = []
    while url:
        page = app.get(url).raise_for_status().json()
        ids += [place["id"] for place in page["features"]]
        url = next((link["href"] for link in page["links"] if link["rel"] == "next"), None)
    assert page["numberMatched"] == len(ids)
    return sorted(ids)


def test_the_atlas_reads_as_a_collection(app):
    assert every_id(app, ITEMS) == ids_in(-180, -90, 180, 90)
    inside = ids_in(116.38, 39.9, 116.42, 39.93)
    assert every_id(app, f"{ITEMS}?bbox=116.38,39.9,116.42,39.93&limit=70") == inside
    pharmacies = sorted(id for id, _, _, category in PLACES if category == "pharmacy")
    assert every_id(app, f"{ITEMS}?category=pharmacy&limit=100") == pharmacies
    assert app.get(f"{ITEMS}/p1599").json()["properties"]["name"] == "Place p1599"


@pytest.mark.parametrize("box", ["24,60,25,61", "116.38,39.9,120,39.93", "-180,-90,180,90"])
def test_a_box_that_leaves_the_atlas_is_an_error(app, box):
    assert app.get(f"{ITEMS}?bbox={box}").json()["type"].endswith(":beyond-atlas")


def test_a_watch_follows_the_device(node):
    with closing(node.client.watch("category=cafe", nearest=1)) as answers:
        next(answers)
        id, lat, lon, _ = PLACES[1]
        node.client.position(lat, lon)
        assert next(answer for answer in answers if answer[0].distance_m < 1)[0].id == id
    node.client.position(*POSITION)


def test_no_metric_shows_that_the_device_is_asked(node, app):
    def figures():
        lines = app.get("/metrics").text.splitlines()
        return {line for line in lines if "_age_seconds" not in line}

    def unchanged_by_asking():
        before = figures()
        with Client(node.home) as one, closing(one.watch()) as answers:
            next(answers)
            one.query("category=cafe")
            return figures() == before

    wait_for(unchanged_by_asking, 10)  # The rings may count something of their own in between.


def test_idle_connections_leave_room_for_peers_and_queries(node, tmp_path):
    other, invite = Home(tmp_path / "other"), tmp_path / "invite"
    address = node.client.status().network.address
    folder = node.home.path / "network"
    node.kdp("network", "invite", "--dir", folder, "other", "--peer", address, "--out", invite)
    assert invoke("--home", other.path, "join", invite).exit_code == 0
    with ExitStack() as held:
        for _ in range(200):
            held.enter_context(socket.socket(socket.AF_UNIX)).connect(str(node.home.socket))
            held.enter_context(socket.create_connection(("127.0.0.1", node.port)))
        flags = "--listen", "127.0.0.1:0", "--position", "39.92,116.41"
        held.enter_context(launched("--home", other.path, "run", *flags))
        wait_for(lambda: node.client.status().hidden_among == 2)
        assert len(node.client.query(nearest=3)) == 3
