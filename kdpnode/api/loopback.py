"""Serve on loopback, where every local user and every web page can reach the port."""

import hmac
import re
import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import trio

from kdpnode.api.http import Guard, Request
from kdpnode.api.problems import Unauthorized, WrongHost
from kdpnode.api.tokens import new_token
from kdpnode.errors import KdpError
from kdpnode.storage.private import read_file, write_private

HOST = "127.0.0.1"
_PORT = re.compile(r":\d+$")
_TOKEN = re.compile(rb"[\w.~+/=-]{16,}")  # RFC 6750's characters.


@contextmanager
def listen_on_loopback(port: int) -> Iterator[trio.SocketListener]:
    try:
        bound = socket.create_server((HOST, port), backlog=socket.SOMAXCONN)
    except OSError as error:
        raise KdpError(f"cannot serve HTTP: {error.strerror}. Choose another port") from error
    with trio.socket.from_stdlib_socket(bound) as listening:
        yield trio.SocketListener(listening)


def stored_token(path: Path) -> str:
    """Return the token in `path`, making one the first time."""
    if (stored := read_file(path)) is None:
        write_private(path, stored := f"{new_token()}\n".encode())
    token = stored.strip()
    if not _TOKEN.fullmatch(token):
        raise KdpError(f"{path} holds no token of 16 characters or more; delete it for a new one")
    return token.decode()


def check_host(request: Request, others: Collection[str] = ()) -> None:
    """Refuse a web page that has pointed its own name at 127.0.0.1 (DNS rebinding).

    `others` are the names of the user's reverse proxy, in lower case.
    """
    host = _PORT.sub("", request.headers.get(b"host", b"").decode("latin-1").lower())
    if host not in (HOST, "localhost") and host not in others:
        raise WrongHost(f"address the request to {HOST}, localhost or a name in --http-host")


def bearer_guard(token: str, hosts: Collection[str] = ()) -> Guard:
    def guard(request: Request) -> None:
        check_host(request, hosts)
        scheme, _, offered = request.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(offered.strip(), token.encode()):
            raise Unauthorized("send the token in the header Authorization: Bearer TOKEN")

    return guard
