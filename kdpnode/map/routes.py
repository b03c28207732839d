"""The page's files, and the requests that it makes."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import TypeAlias, TypeVar
from urllib.parse import parse_qs

import msgspec

from kdpnode.api.http import Handler, Request, Response, Routes
from kdpnode.api.parameters import from_json
from kdpnode.api.problems import NotFound
from kdpnode.api.requests import position_from_body
from kdpnode.client import AsyncClient, NodeUnreachable
from kdpnode.map.access import Access
from kdpnode.map.backdrop import View, landmarks
from kdpnode.map.device import describe, move
from kdpnode.map.search import Search, Typed, search, suggest
from kdpnode.map.watch import Watch
from kdpnode.storage.home import Home

MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
# With no Trusted Types policy allowed, the browser itself refuses to parse a string as markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = (
    ("Content-Security-Policy", POLICY),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
)

Action: TypeAlias = Callable[[Home, bytes], Awaitable[object]]
Body = TypeVar("Body")


def routes_for(subject: Home | Watch, access: Access) -> Routes:
    """What a user types or looks at travels in bodies, since a reverse proxy may log URLs."""

    def on_node(action: Action) -> Handler:
        async def handle(request: Request) -> Response:
            if isinstance(subject, Home):
                return _json(await action(subject, request.body))
            name = parse_qs(request.query.decode("latin-1")).get("node", [""])[0]
            if name not in subject.homes:
                raise NotFound("the swarm has no such node")
            try:
                return _json(await action(subject.homes[name], request.body))
            except NodeUnreachable:
                await subject.check_running()
                raise

        return handle

    async def get_swarm(_: Request) -> Response:
        return _json(await subject.snapshot() if isinstance(subject, Watch) else None)

    static = {
        "/" + file.name.removesuffix("index.html"): {"GET": _file(file.name, file.read_bytes())}
        for file in files("kdpnode.map").joinpath("static").iterdir()
        if file.name.rpartition(".")[2] in MEDIA_TYPES
    }
    return static | {
        "/ticket": {"POST": access.redeem},
        "/api/swarm": {"GET": get_swarm},
        "/api/device": {"GET": on_node(lambda home, _: describe(home))},
        "/api/position": {"PUT": on_node(lambda home, body: move(home, position_from_body(body)))},
        "/api/search": {"POST": on_node(_with_client(search, Search))},
        "/api/suggestions": {"POST": on_node(_from_atlas(_with_client(suggest, Typed)))},
        "/api/backdrop": {"POST": on_node(_from_atlas(_with_client(landmarks, View)))},
    }


def _with_client(ask: Callable[[AsyncClient, Body], Awaitable[object]], kind: type[Body]) -> Action:
    async def action(home: Home, body: bytes) -> object:
        async with AsyncClient(home) as client:
            return await ask(client, from_json(body, kind, "request"))

    return action


def _from_atlas(action: Action) -> Action:
    """Under `paper` every query is sent, so the page may make none that the user did not."""

    async def guarded(home: Home, body: bytes) -> object:
        async with AsyncClient(home) as client:
            has_atlas = (await client.status()).atlas is not None
        return await action(home, body) if has_atlas else []

    return guarded


def _file(name: str, content: bytes) -> Handler:
    media_type = f"{MEDIA_TYPES[name.rpartition('.')[2]]}; charset=utf-8"

    async def get(_: Request) -> Response:
        return Response(content, media_type, headers=HEADERS)

    return get


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), headers=HEADERS)
