"""Who may use the page. A link holds a ticket, which the page trades once for the token.

The token is never in a URL, and the ticket that a browser's history keeps is already spent.
"""

import hmac
from collections.abc import Callable

import msgspec

from kdpnode.api.http import Request, Response
from kdpnode.api.loopback import bearer_guard, check_host
from kdpnode.api.problems import Unauthorized
from kdpnode.api.tokens import new_token

PRIVATE = "/api/"  # The page's own files hold no secret, and a browser asks for them bare.


class Access:
    def __init__(self, on_new_ticket: Callable[[str], None]) -> None:
        self.ticket = new_token()
        self._token = new_token()
        self._check_token = bearer_guard(self._token)
        self._on_new_ticket = on_new_ticket

    def guard(self, request: Request) -> None:
        check_host(request)
        if request.path.startswith(PRIVATE):
            self._check_token(request)

    async def redeem(self, request: Request) -> Response:
        if not hmac.compare_digest(request.body, self.ticket.encode()):
            raise Unauthorized("a link works once; open the last one that `kdp map` printed")
        self.ticket = new_token()
        self._on_new_ticket(self.ticket)
        return Response(msgspec.json.encode({"token": self._token}))
