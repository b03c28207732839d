"""The page's files, and the requests that it makes."""

from importlib.resources import files
from urllib.parse import parse_qs

import msgspec

from kdpnode.api.http import Handler, Request, Response, Routes
from kdpnode.api.problems import NotFound
from kdpnode.api.requests import position_from_body, query_from_body
from kdpnode.client import AsyncClient
from kdpnode.map import device
from kdpnode.map.access import Access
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


def routes_for(subject: Home | Watch, access: Access) -> Routes:
    def home_for(request: Request) -> Home:
        if isinstance(subject, Home):
            return subject
        name = parse_qs(request.query.decode("latin-1")).get("node", [""])[0]
        if name not in subject.homes:
            raise NotFound("the swarm has no such node")
        return subject.homes[name]

    async def get_swarm(_: Request) -> Response:
        return _json(await subject.peers() if isinstance(subject, Watch) else None)

    async def get_device(request: Request) -> Response:
        return _json(await device.describe(home_for(request)))

    async def put_position(request: Request) -> Response:
        await device.move(home_for(request), position_from_body(request.body))
        return _json(None)

    async def post_query(request: Request) -> Response:
        query = query_from_body(request.body)
        async with AsyncClient(home_for(request)) as client:
            answer = await client.query(
                query.filter,
                within_m=query.within_m,
                nearest=query.nearest,
                provider=query.provider,
                explain=True,
            )
        return _json(answer)

    static = {
        "/" + file.name.removesuffix("index.html"): {"GET": _file(file.name, file.read_bytes())}
        for file in files("kdpnode.map").joinpath("static").iterdir()
        if file.name.rpartition(".")[2] in MEDIA_TYPES
    }
    return static | {
        "/ticket": {"POST": access.redeem},
        "/api/swarm": {"GET": get_swarm},
        "/api/device": {"GET": get_device},
        "/api/position": {"PUT": put_position},
        "/api/query": {"POST": post_query},
    }


def _file(name: str, content: bytes) -> Handler:
    media_type = f"{MEDIA_TYPES[name.rpartition('.')[2]]}; charset=utf-8"

    async def get(_: Request) -> Response:
        return Response(content, media_type, headers=HEADERS)

    return get


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), headers=HEADERS)
