"""What the page says as nodes move, wait, die and stop, and as a phone signs in."""

import os
import signal

import pytest
from selenium.common import JavascriptException

from kdpnode.geometry.sphere import Point
from kdpnode.schema import PAPER_WARNING
from tests.map.browser import PROXY_HOST, kdp_map
from tests.map.island import FAR_AWAY, HOME
from tests.map.proxy import nginx
from tests.support.ports import free_port
from tests.support.programs import invoke, kdp, launched
from tests.support.swarm import running_swarm
from tests.support.waiting import wait_for


@pytest.fixture
def page(in_chromium):
    """These take longer, and rest on nothing that differs between browsers."""
    return in_chromium


def test_an_old_answer_never_passes_for_current_and_the_atlas_shows_its_progress(asked, swarm):
    asked.run("state.asked.at -= 600e3; render()")
    assert "10 min ago" in asked.text("#age")
    assert asked.texts("body.outdated") == []

    provider = swarm.manifest["provider"]["pid"]
    os.kill(provider, signal.SIGSTOP)
    try:
        with swarm.client(0) as client:
            client.position(*FAR_AWAY)
        wait_for(lambda: "has moved 7" in asked.text("#outdated"))
        assert asked.texts("body.outdated")
        wait_for(lambda: "Loading: 0%, reaches 0 m of 50 km" in asked.text("#atlas"))
        asked.find("#outdated button").click()
        assert asked.text("#found") == "Waiting for tiles…"
        assert asked.texts("body.outdated")
    finally:
        os.kill(provider, signal.SIGCONT)
    wait_for(lambda: "Complete" in asked.text("#atlas"))
    asked.search("sight=yes")
    assert asked.text("#found") == "No places within 1 km"
    assert asked.texts("body.outdated") == []


def test_a_used_link_says_what_to_do_but_its_own_tab_may_reload(page, next_link):
    page.open(link := next_link())
    page.open(link)
    assert page.text("#standing").startswith("Queries stay on this device")
    with pytest.raises(JavascriptException, match="TrustedHTML"):
        page.run("document.body.innerHTML = '<b>'")
    page.run("sessionStorage.clear()")
    page.open(link)
    assert "Open the last link" in page.text("#sign-in")
    assert page.texts("main") == []
    page.find("#secret").send_keys(next_link(), "\n")
    wait_for(lambda: page.text("#ask"))


def test_a_phone_signs_in_and_searches_through_nginx(page, swarm, tmp_path):
    home, port, map_port = swarm.nodes[0]["home"], free_port(), free_port()
    origin = f"http://{PROXY_HOST}:{port}"
    create = "token", "create", "phone", "--scope", "query", "--origin", origin
    token = invoke("--home", home, *create).stdout.strip()
    with swarm.client(0) as client:
        client.position(*HOME)
    with nginx(tmp_path, port, map_port) as log:
        with kdp_map("--home", home, "map", "--port", map_port, "--http-host", PROXY_HOST) as link:
            link()
            page.open(f"{origin}/map/", 360, 700)
            page.find("#secret").send_keys("wröng\n")
            wait_for(lambda: "token is unknown" in page.text("#trouble"))
            page.find("#secret").send_keys(token, "\n")
            wait_for(lambda: page.text("#ask"))
            page.open(f"{origin}/map/", 360, 700)
            page.search("trail")
            assert page.texts("#places bdi") == ["Trail"]
            assert page.texts("figure, #chooser") == []
            assert "Only the squares under your atlas" in page.text("#theirs .story")
            page.click("mine", -16.803, 179.994)
            page.find("#move").click()
            wait_for(lambda: "scope position" in page.text("#refusal"))
            page.search("trail")
        wait_for(lambda: "kdp map has stopped" in page.text("#trouble"))
        assert page.texts("#places bdi") == ["Trail"]
        assert page.texts("body.outdated")
    assert "POST /map/api/search" in log.read_text()
    assert not any(private in log.read_text() for private in (token, "trail", "179.9"))


def test_the_paper_mechanism_a_dead_head_a_receiver_and_a_stopped_swarm(page, tmp_path):
    track = tmp_path / "track.gpx"
    track.write_text('<gpx><trk><trkseg><trkpt lat="36.5" lon="-41.5"/></trkseg></trk></gpx>')
    settings = "--nodes", 4, "--mechanism", "paper", "-k", 2
    with (
        running_swarm(tmp_path / "s", *settings) as swarm,
        kdp_map("map", "--dir", swarm.folder) as next_link,
    ):
        first, before = swarm.nodes[0], len(swarm.provider_requests())

        def call(method, name, body):
            script = "return import('/api.js').then(api => api.call(...arguments))"
            return page.run(script, method, name, first["name"], body)

        page.open(next_link())
        view = {"centre": {"lat": 36.5, "lon": -41.5}, "radius_m": 500}
        assert call("POST", "suggestions", {"text": "caf"}) == [[], None]
        assert call("POST", "backdrop", view) == [[], None]
        assert len(swarm.provider_requests()) == before
        page.search("category=cafe")
        assert PAPER_WARNING in page.text("#standing")
        assert "Every search is sent" in page.text("#mine .story")
        assert "Your exact position" in page.text("#heads .story")
        sent = [request for request in swarm.provider_requests()[before:] if request["bbox"]]
        assert not any(request["filter"] for request in sent)
        squares = {tuple(request["bbox"]) for request in sent}
        assert f"everything in {len(squares)} square" in page.text("#theirs .story")
        assert page.texts("#cohort-ring, #atlas") == []

        heads = "return [...document.querySelectorAll('svg .head')].map(e => e.dataset.node)"
        assert wait_for(lambda: page.run(heads)) == [first["name"]]
        os.kill(first["pid"], signal.SIGKILL)
        wait_for(lambda: page.run(heads) not in ([], [first["name"]]))
        assert page.text("svg .silent") == f"{first['name']} does not answer"
        assert "1 not answering" in page.text("#place-ring .seat")
        wait_for(lambda: "stopped answering" in page.text("#outdated"))

        with launched("--home", first["home"], "run", "--gpx", track):
            wait_for(lambda: page.text("#standing").startswith("Not protected"))
            wait_for(lambda: page.run("return state.device.position"))
            refusal = call("PUT", "position", {"lat": 1, "lon": 1})[1]
            assert refusal["kind"] == "bad-request"
            with swarm.client(0) as client:
                assert client.where() == Point(36.5, -41.5)

        kdp("swarm", "down", "--dir", swarm.folder)
        assert call("POST", "search", {"text": "a"})[1]["kind"] == "swarm-stopped"
        wait_for(lambda: "kdp swarm up" in page.text("#trouble"))
        assert page.texts("main, #standing") == []
