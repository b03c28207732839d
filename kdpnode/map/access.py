"""Who may use the page: whoever opens a link first, or holds a named token for the page's origin.

A link holds a ticket, which the page trades once for this run's token. No token is ever in a URL,
and the ticket that a browser's history keeps is already spent.
"""

import hmac
from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from kdpnode.api.http import Request, Response
from kdpnode.api.loopback import check_host
from kdpnode.api.problems import Unauthorized, WrongOrigin, WrongScope
from kdpnode.api.routing import json_response
from kdpnode.api.tokens import Scope, digest, new_token, read_tokens
from kdpnode.storage.home import Home

PRIVATE = "/api/"  # The page's own files hold no secret, and a browser asks for them bare.


class Access:
    def __init__(
        self, home: Home | None, hosts: Collection[str], on_new_ticket: Callable[[str], None]
    ) -> None:
        """`home` holds the named tokens. A swarm has none."""
        self.ticket = new_token()
        self._token = new_token()
        self._home, self._hosts = home, hosts
        self._on_new_ticket = on_new_ticket

    def guard(self, request: Request) -> None:
        check_host(request, self._hosts)
        if not request.path.startswith(PRIVATE):
            return
        scheme, _, offered = request.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthorized("send the token in the header Authorization: Bearer TOKEN")
        if not hmac.compare_digest(offered.strip(), self._token.encode()):
            self._check_named(request, digest(offered.strip()))

    async def redeem(self, request: Request) -> Response:
        if not hmac.compare_digest(request.body, self.ticket.encode()):
            raise Unauthorized("a link works once; open the last one that `kdp map` printed")
        self.ticket = new_token()
        self._on_new_ticket(self.ticket)
        return json_response({"token": self._token})

    def _check_named(self, request: Request, offered: str) -> None:
        tokens = read_tokens(self._home) if self._home else []
        token = next((each for each in tokens if each.sha256 == offered), None)
        if token is None:
            raise Unauthorized("that token is unknown, revoked, or from an earlier run of kdp map")
        # A browser names no origin when a page reads from its own.
        host = request.headers.get(b"host", b"").decode("latin-1").lower()
        if not any(urlsplit(origin).netloc == host for origin in token.origins):
            raise WrongOrigin(
                "this page needs a token for its own address: "
                "kdp token create NAME --scope query --origin URL"
            )
        needed: Scope = "position" if request.path == f"{PRIVATE}position" else "query"
        if needed not in token.scopes:
            raise WrongScope(f"this needs a token with the scope {needed}")
