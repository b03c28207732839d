"""`kdp provider serve`, over real sockets."""

import json
import shlex
import socket
import subprocess
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
import trio

from kdpnode.server import places_file
from kdpnode.server.places_file import COLLECTION_PATH, PlacesFile, read_any_places
from kdpnode.server.request_log import read_log
from kdpnode.server.serve import serve_places
from tests.support.programs import KDP, invoke
from tests.support.waiting import until

TOWN, ISLANDS = "20,9,21,11", "179,9,-179,11"
ROWS = [
    "id,lon,lat,odd",
    "east,179.5,10,0",
    "west,-179.5,10,0",
    *(f"{n},{20 + n / 1000},10,{n % 2}" for n in range(250)),
]


@pytest.fixture
async def served(tmp_path, nursery, monkeypatch):
    monkeypatch.setattr(places_file, "POLL_S", 0.01)
    path, log = tmp_path / "places.csv", tmp_path / "requests.log"
    path.write_text("\n".join(ROWS))
    places = PlacesFile(path, partial(read_any_places, path))
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}{COLLECTION_PATH}/items"
    nursery.start_soon(partial(serve_places, places, listener, log=log))
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        yield SimpleNamespace(path=path, log=log, places=places, url=url, get=client.get)


async def test_pages_add_up_and_each_is_logged(served):
    url, ids = f"{served.url}?bbox={TOWN}&odd=1&limit=100", []
    while url:
        reply = await served.get(url)
        page = reply.json()
        assert page["numberMatched"] == 125
        assert (reply.headers.get("content-encoding") == "gzip") == (len(reply.content) > 4096)
        ids += [feature["id"] for feature in page["features"]]
        url = {link["rel"]: link["href"] for link in page["links"]}.get("next")
    assert ids == [str(n) for n in range(1, 250, 2)]
    assert (await served.get(f"{served.url}?bbox=1,2")).status_code == 400
    assert [(r.bbox, r.filter, r.offset, r.count, r.status) for r in read_log(served.log)] == [
        ([20, 9, 21, 11], {"odd": "1"}, 0, 100, 200),
        ([20, 9, 21, 11], {"odd": "1"}, 100, 25, 200),
        ([1, 2], {}, 0, 0, 400),
    ]


async def test_a_box_across_the_antimeridian_and_one_place_by_its_id(served):
    page = (await served.get(f"{served.url}?bbox={ISLANDS}")).json()
    assert [feature["id"] for feature in page["features"]] == ["east", "west"]
    assert (await served.get(f"{served.url}/west")).json()["geometry"]["coordinates"][0] == -179.5


async def test_an_edit_changes_only_the_boxes_that_hold_it(served):
    urls = [f"{served.url}?bbox={box}" for box in (TOWN, ISLANDS)]
    tags = {url: (await served.get(url)).headers["etag"] for url in urls}

    async def statuses():
        replies = [await served.get(url, headers={"If-None-Match": tags[url]}) for url in urls]
        return [reply.status_code for reply in replies]

    assert await statuses() == [304, 304]
    before = served.places.snapshot
    await trio.Path(served.path).write_text("\n".join(ROWS).replace("179.5,10,0", "179.5,10,1"))
    await until(lambda: served.places.snapshot is not before)
    assert await statuses() == [304, 200]


async def test_a_broken_or_missing_file_leaves_the_earlier_places(served, caplog):
    await trio.Path(served.path).write_text("id,lon,lat\na,1,north")
    await until(lambda: "line 2" in caplog.text)
    await trio.Path(served.path).unlink()
    await until(lambda: "No such file" in caplog.text)
    assert (await served.get(served.url)).json()["numberMatched"] == 252


def test_the_command_serves_on_loopback_and_names_a_next_step_that_works(tmp_path):
    (file := tmp_path / "places.csv").write_text("\n".join(ROWS))
    home = ["--home", str(tmp_path / "home")]
    command = [*KDP, *home, "provider", "serve", file, "--listen", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            serving, _, step = (server.stdout.readline() for _ in range(3))
            url = serving.split()[-1]
            assert serving.startswith("Serving 252 places")
            assert url.startswith("http://127.0.0.1:")
            made = invoke(*home, *shlex.split(step.partition(" kdp ")[2]), "--json")
            assert json.loads(made.stdout)["charter"]["providers"][0]["url"] == url
            get = partial(httpx.get, url, trust_env=False, verify=False)
            assert get().json()["extent"]["spatial"]["bbox"] == [[-179.5, 10, 179.5, 10]]
            assert get(headers={"Host": "rebound.example"}).status_code == 403
            taken = subprocess.run([*command[:-1], url.split("/")[2]], capture_output=True)
            assert b"Choose another with --listen" in taken.stderr
        finally:
            server.terminate()
    assert server.returncode == 0
