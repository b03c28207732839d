"""`kdp map` without a browser: who is let in, what it costs a swarm, and how it starts."""

import os
import pty
import re
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import trio

from kdpnode.client import AsyncClient
from kdpnode.map import watch
from kdpnode.swarm.folder import SwarmFolder
from tests.map.browser import kdp_map
from tests.support.ports import free_port
from tests.support.programs import invoke, kdp, launched
from tests.support.waiting import PATIENCE_S, wait_for


@contextmanager
def signed_in(*args):
    with kdp_map(*args) as next_link:
        page, _, ticket = next_link().partition("#")
        with httpx.Client(base_url=page, trust_env=False) as http:
            token = http.post("/ticket", content=ticket).json()["token"]
            http.headers["Authorization"] = f"Bearer {token}"
            yield http


def test_only_the_holder_of_an_unused_link_gets_in(swarm):
    with kdp_map("map", "--dir", swarm.folder) as next_link:
        page, _, ticket = next_link().partition("#")
        assert urlsplit(page).hostname == "127.0.0.1"
        with httpx.Client(base_url=page, trust_env=False) as http:
            assert "default-src 'none'" in http.get("/").headers["content-security-policy"]
            assert http.post("/ticket", content="wrong").status_code == 401
            token = http.post("/ticket", content=ticket).json()["token"]
            assert http.post("/ticket", content=ticket).status_code == 401
            assert next_link() not in (f"{page}#{ticket}", f"{page}#{token}")

            for method, name in ("GET", "swarm"), ("POST", "search"), ("PUT", "position"):
                for headers in {}, {"Authorization": f"Bearer {ticket}"}:
                    reply = http.request(method, f"/api/{name}?node=n0001", headers=headers)
                    assert reply.status_code == 401
            http.headers["Authorization"] = f"Bearer {token}"
            assert http.get("/api/device?node=n0001").json()["position"]
            assert http.get("/api/device?node=../provider").status_code == 404
            for path in "/", "/api/swarm":
                assert http.get(path, headers={"Host": "other.example"}).status_code == 403


def test_a_head_shows_nothing_of_its_members(swarm):
    statuses = swarm.statuses()
    index, head = next((n, s) for n, s in enumerate(statuses) if s.rings.cohort.head == s.id)
    others = [status for status in statuses if status is not head]

    def text_of(point):
        return f'"lat":{point.lat},"lon":{point.lon}'

    anchors = {text_of(other.anchor) for other in others} - {text_of(head.anchor)}
    assert anchors & set(map(text_of, head.atlas.group))
    with signed_in("--home", swarm.nodes[index]["home"], "map") as http:
        replies = [
            http.get("/api/swarm"),
            http.get("/api/device"),
            http.post("/api/search", json={"text": "sight=yes", "nearest": 3}),
        ]
    shown = "".join(reply.raise_for_status().text for reply in replies)
    assert text_of(head.anchor) in shown
    assert not any(anchor in shown for anchor in anchors)
    for other in others:
        assert other.id not in shown
        assert other.network.address not in shown


def test_a_named_token_needs_the_origin_and_the_scope_and_can_be_revoked(swarm):
    home, host = swarm.nodes[3]["home"], "map.example:8443"

    def header(name, *options):
        token = invoke("--home", home, "token", "create", name, *options).stdout.strip()
        return {"Host": host, "Authorization": f"Bearer {token}"}

    origin = "--origin", f"https://{host}"
    reader = header("reader", "--scope", "query", *origin)
    mover = header("mover", "--scope", "position", *origin)
    for_an_app = header("app", "--scope", "query")
    options = "--port", free_port(), "--http-host", "Map.Example"
    with signed_in("--home", home, "map", *options) as http:

        def outcome(headers, method="GET", name="device", **body):
            reply = http.request(method, f"/api/{name}", headers=headers, **body)
            return "ok" if reply.is_success else reply.json()["type"].rpartition(":")[2]

        stay = http.get("/api/device").json()["position"]
        assert outcome(reader) == outcome(mover, "PUT", "position", json=stay) == "ok"
        assert outcome(mover) == outcome(reader, "PUT", "position", json=stay) == "wrong-scope"
        assert outcome(for_an_app) == outcome(reader | {"Host": "localhost"}) == "wrong-origin"
        assert outcome(reader | {"Host": "other.example"}) == "wrong-host"
        invoke("--home", home, "token", "revoke", "reader")
        assert outcome(reader) == "unauthorized"
    assert "needs --port" in invoke("--home", home, "map", "--http-host", "a").stderr


async def test_a_round_asks_the_heads_and_a_few_others_however_many_pages_poll(swarm, monkeypatch):
    asked, real_status = [], AsyncClient.status

    async def status(client):
        reply = await real_status(client)
        asked.append(reply.id)
        return reply

    monkeypatch.setattr(AsyncClient, "status", status)
    monkeypatch.setattr(watch, "ANSWER_WAIT_S", PATIENCE_S)
    monkeypatch.setattr(watch, "MEMBERS_A_ROUND", 2)
    monkeypatch.setattr(watch, "ROUND_INTERVAL_S", 1000)
    watching, statuses = watch.Watch(SwarmFolder(swarm.folder)), swarm.statuses()
    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(watching.snapshot)
    assert sorted(asked) == sorted(each.id for each in statuses)

    monkeypatch.setattr(watch, "ROUND_INTERVAL_S", 0)
    heads = {ring.head for each in statuses for ring in (each.rings.place, each.rings.cohort)}
    seen = set()
    for _ in range(4):
        asked.clear()
        peers = (await watching.snapshot()).peers
        assert heads <= set(asked)
        assert len(asked) == len(heads) + 2
        seen.update(asked)
    assert len(seen) == len(statuses)

    names = {each.id: node["name"] for each, node in zip(statuses, swarm.nodes, strict=True)}
    for peer, each in zip(peers, statuses, strict=True):
        assert peer.seats["place"].head == names[each.rings.place.head]
        assert peer.seats["cohort"].head == names[each.rings.cohort.head]
        assert bool(peer.probes) == (each.rings.cohort.head == each.id)


def test_at_a_terminal_it_opens_a_browser_with_no_secret_on_its_command_line(swarm, tmp_path):
    browser, told = tmp_path / "browser", tmp_path / "told"
    browser.write_text(f'#!/bin/sh\necho "$1" > {told}\n')
    browser.chmod(0o700)
    environment = os.environ | {"BROWSER": str(browser), "DISPLAY": "", "PATH": str(tmp_path)}
    ours, terminal = pty.openpty()
    with (
        os.fdopen(ours) as screen,
        launched("map", "--dir", swarm.folder, stdout=terminal, env=environment),
    ):
        os.close(terminal)
        link = screen.readline().strip()
        argument = wait_for(lambda: told.exists() and told.read_text().strip())
        opener = Path(argument.removeprefix("file://"))
        assert link.partition("#")[2] not in argument
        assert re.search(r'url=(.*)"', opener.read_text())[1] == link
        assert opener.parent.stat().st_mode & 0o077 == 0
    assert not opener.parent.exists()


def test_with_nothing_to_show_it_says_what_to_start(tmp_path):
    assert "kdp run" in kdp("--home", tmp_path, "map", check=False).stderr
    assert "kdp swarm up" in kdp("map", "--dir", tmp_path, check=False).stderr
