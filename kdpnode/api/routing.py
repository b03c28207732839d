"""Find a request's handler, and turn its failure into a problem document."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeAlias

import msgspec

from kdpnode.api import problems
from kdpnode.api.parser import Request
from kdpnode.errors import KdpError

log = logging.getLogger(__name__)

Send: TypeAlias = Callable[[bytes], Awaitable[None]]


class Response(msgspec.Struct):
    body: bytes = b""
    media_type: str = "application/json"
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()
    # Sends a body of unknown length. It is cancelled when the client hangs up.
    stream: Callable[[Send], Awaitable[None]] | None = None


Handler: TypeAlias = Callable[[Request], Awaitable[Response]]
# Path, then method. A path that ends in `*` stands for all that start with it.
# A handler refuses by raising a KdpError.
Routes: TypeAlias = Mapping[str, Mapping[str, Handler]]
# Sees each request before its body is read. It refuses in the same way, or answers for the handler.
Guard: TypeAlias = Callable[[Request], Response | None]


def json_response(value: object) -> Response:
    return Response(msgspec.json.encode(value))


async def dispatch(routes: Routes, request: Request) -> Response:
    methods = routes.get(request.path) or _by_prefix(routes, request.path)
    if methods is None:
        return problem_response(problems.NotFound(f"the paths are {', '.join(routes)}"))
    handler = methods.get("GET" if request.method == "HEAD" else request.method)
    if handler is None:
        allowed = ", ".join(methods)
        refusal = problems.MethodNotAllowed(f"this path takes {allowed}")
        return problem_response(refusal, ("Allow", allowed))
    try:
        return await handler(request)
    except KdpError as error:
        return problem_response(error)
    except Exception as bug:
        log_bug(bug)
        return problem_response(KdpError("the node hit a bug; its log says where"))


def problem_response(error: KdpError, *headers: tuple[str, str]) -> Response:
    if isinstance(error, problems.Unauthorized):
        headers += tuple(("WWW-Authenticate", challenge) for challenge in error.challenges)
    body = msgspec.json.encode(problems.problem_for(error))
    return Response(body, problems.MEDIA_TYPE, error.status, headers)


def log_bug(bug: BaseException) -> None:
    # The exception's own message is left out, since it may quote a coordinate.
    stack = "".join(traceback.format_tb(bug.__traceback__)).rstrip()
    log.error("a request failed with %s, which is a bug:\n%s", type(bug).__name__, stack)
    if isinstance(bug, BaseExceptionGroup):
        for inner in bug.exceptions:
            log_bug(inner)


def _by_prefix(routes: Routes, path: str) -> Mapping[str, Handler] | None:
    for pattern, methods in routes.items():
        if pattern.endswith("*") and path.startswith(pattern[:-1]):
            return methods
    return None
