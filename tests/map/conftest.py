import json

import pytest

from tests.map.browser import chromium, firefox, kdp_map
from tests.map.island import ATTRIBUTION, DEVICES, HOME, PLACES
from tests.support.swarm import running_swarm


@pytest.fixture(scope="package")
def swarm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map")
    (folder / "devices.csv").write_text("lat,lon\n" + "".join(f"{a},{o}\n" for a, o in DEVICES))
    (folder / "places.json").write_text(json.dumps(PLACES))
    files = "--devices", folder / "devices.csv", "--places", folder / "places.json"
    settings = "-k", 4, "--attribution", f"places={ATTRIBUTION}"
    with running_swarm(folder / "s", *files, *settings) as running:
        yield running


@pytest.fixture(scope="package")
def next_link(swarm):
    with kdp_map("map", "--dir", swarm.folder) as links:
        yield links


@pytest.fixture(scope="package")
def in_chromium(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as opened:
        yield opened


@pytest.fixture(scope="package")
def in_firefox(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as opened:
        yield opened


@pytest.fixture(params=["chromium", "firefox"])
def page(request):
    return request.getfixturevalue(f"in_{request.param}")


@pytest.fixture
def asked(page, swarm, next_link):
    """The first node's page, at home, with the island's sights on show."""
    with swarm.client(0) as client:
        client.position(*HOME)
    page.open(next_link())
    page.search("sight=yes")
    yield page
    assert page.errors() == []
    page.run("sessionStorage.clear()")
