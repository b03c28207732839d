"""Serve on loopback, where every local user and every web page can reach the port."""

import hmac
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trio

from kdpnode.api.http import Guard, Request
from kdpnode.api.problems import Unauthorized, WrongHost
from kdpnode.errors import KdpError
from kdpnode.storage.private import read_file, write_private

HOST = "127.0.0.1"
_LOOPBACK_HOST = re.compile(rb"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_TOKEN = re.compile(rb"[\w.~+/=-]{16,}")  # RFC 6750's characters.


@contextmanager
def listen_on_loopback(port: int) -> Iterator[trio.SocketListener]:
    try:
        bound = socket.create_server((HOST, port), backlog=socket.SOMAXCONN)
    except OSError as error:
        raise KdpError(f"cannot serve HTTP: {error.strerror}. Choose another port") from error
    with trio.socket.from_stdlib_socket(bound) as listening:
        yield trio.SocketListener(listening)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def stored_token(path: Path) -> str:
    """Return the token in `path`, making one the first time."""
    if (stored := read_file(path)) is None:
        write_private(path, stored := f"{new_token()}\n".encode())
    token = stored.strip()
    if not _TOKEN.fullmatch(token):
        raise KdpError(f"{path} holds no token of 16 characters or more; delete it for a new one")
    return token.decode()


def check_host(request: Request) -> None:
    """Refuse a web page that has pointed its own name at 127.0.0.1 (DNS rebinding)."""
    if not _LOOPBACK_HOST.fullmatch(request.headers.get(b"host", b"")):
        raise WrongHost(f"address the request to {HOST} or localhost")


def bearer_guard(token: str, metrics_token: str | None = None) -> Guard:
    """`metrics_token` opens `/metrics` alone, so that a scraper cannot read the position."""

    def guard(request: Request) -> None:
        check_host(request)
        scheme, _, offered = request.headers.get(b"authorization", b"").partition(b" ")
        valid = [token, metrics_token] if metrics_token and request.path == "/metrics" else [token]
        known = any(hmac.compare_digest(offered.strip(), each.encode()) for each in valid)
        if scheme.lower() != b"bearer" or not known:
            raise Unauthorized("send the node's token in the header Authorization: Bearer TOKEN")

    return guard
