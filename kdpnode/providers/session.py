"""The HTTP requests of one fetch: to the charter's URL alone, and bounded in size.

This uses httpx's transport without its client. The client is the part that keeps cookies,
follows redirects, reads proxies and netrc from the environment, and logs URLs.
"""

import logging
import ssl
import zlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urlencode

import httpx
import trio

from kdpnode.providers.keys import ApiKey
from kdpnode.providers.provider import TooLarge
from kdpnode.providers.replies import Reply
from kdpnode.providers.service import MAX_BYTES, Service

MAX_REDIRECTS = 3

# At DEBUG, httpcore logs reply headers, and a Location can repeat the API key.
logging.getLogger("httpcore").setLevel(logging.INFO)


@asynccontextmanager
async def open_session(service: Service) -> AsyncIterator["FetchSession"]:
    """Hold connections only while a fetch runs. With a proxy, the transport dials nothing else."""
    key = service.read_key()
    tls = _tls_context(service.root.scheme)
    transport = httpx.AsyncHTTPTransport(verify=tls, proxy=service.access.proxy)
    try:
        yield FetchSession(service, transport, key)
    finally:
        with trio.move_on_after(1, shield=True):
            await transport.aclose()


@dataclass(frozen=True, slots=True, repr=False)
class FetchSession:
    """Library errors are never chained here: they can quote the request."""

    service: Service
    transport: httpx.AsyncHTTPTransport
    key: ApiKey | None

    async def request(
        self,
        url: httpx.URL,
        *,
        form: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        raise_busy: bool = True,
    ) -> Reply:
        """GET `url`, or POST `form` to it, through redirects. Raise `Busy` if told to wait."""
        for _ in range(MAX_REDIRECTS + 1):
            response, body = await self._exchange(url, form, headers or {})
            if not response.has_redirect_location:
                reply = Reply(
                    self.service, url, response.status_code, response.headers, body, bool(self.key)
                )
                if raise_busy:  # Otherwise `decode` will.
                    reply.raise_if_busy()
                return reply
            url = self._redirected(url, response.headers["location"])
        raise self.service.failure("redirects too many times")

    def _redirected(self, base: httpx.URL, location: str) -> httpx.URL:
        with suppress(httpx.InvalidURL, ValueError):
            if self.service.covers(url := base.join(location)):
                return url
        raise self.service.failure(
            "sent a redirect that leads outside its URL in the charter; "
            "the charter must give the URL that the service uses for itself"
        )

    async def _exchange(
        self, url: httpx.URL, form: Mapping[str, str] | None, headers: Mapping[str, str]
    ) -> tuple[httpx.Response, bytes]:
        failure = self.service.failure
        unreachable = "cannot be reached" + (
            " through the proxy" if self.service.access.proxy else ""
        )
        try:
            response = await self._send(url, form, headers)
            try:
                return response, await _read(response, self.service)
            finally:
                await response.aclose()
        except (httpx.ConnectError, httpx.TimeoutException) as error:
            raise failure(f"{unreachable}: {_why_unreachable(error)}") from None
        except _proxy_errors(self.service):
            raise failure(f"{unreachable}: it refused, or is not that kind of proxy") from None
        except (httpx.TransportError, ssl.SSLError):
            raise failure("cut its reply short or broke the connection") from None
        except httpx.InvalidURL:  # An address may pass httpx's limit only once the key is added.
            raise failure("sent an address that is too long") from None
        except zlib.error:
            raise failure("sent a reply that does not decompress") from None

    async def _send(
        self, url: httpx.URL, form: Mapping[str, str] | None, extra: Mapping[str, str]
    ) -> httpx.Response:
        key, dialled = self.key, False

        async def trace(event: str, _: dict[str, Any]) -> None:
            nonlocal dialled
            dialled |= event.endswith(".connect_tcp.started")

        headers = {
            "User-Agent": self.service.access.user_agent,
            "Accept": self.service.policy.accept,
            "Accept-Encoding": "gzip",
            **extra,
        }
        if key and key.in_header:
            headers[key.name] = key.secret
        elif key and key.name not in url.params:  # A `next` link usually has it already.
            pair = urlencode({key.name: key.secret}).encode()
            url = url.copy_with(query=url.query + b"&" + pair if url.query else pair)
        request = httpx.Request(
            "POST" if form else "GET", url, headers=headers, data=form, extensions={"trace": trace}
        )
        while True:
            try:
                return await self.transport.handle_async_request(request)
            except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                # A server may close a kept connection just as we reuse it. Each try uses one up.
                if dialled:
                    raise


async def _read(response: httpx.Response, service: Service) -> bytes:
    # httpx would inflate each chunk whole, and a chunk can grow a thousandfold.
    gzipped = response.headers.get("content-encoding", "").lower() == "gzip"
    inflater = zlib.decompressobj(16 + zlib.MAX_WBITS) if gzipped else None
    chunks, room = [], MAX_BYTES
    async for chunk in response.aiter_raw():
        chunks.append(inflater.decompress(chunk, room + 1) if inflater else chunk)
        room -= max(len(chunk), len(chunks[-1]))
        if room < 0:
            raise _oversized(b"".join(chunks), service)
    if inflater and chunks and not inflater.eof:
        raise zlib.error("the stream has no end")
    return b"".join(chunks)


def _oversized(start: bytes, service: Service) -> Exception:
    """If one place fills most of a reply, each part of the box would download it again."""
    if all(start.find(member, len(start) // 4) < 0 for member in (b'"id"', b'"properties"')):
        return service.failure(f"sent a single place that does not fit in {MAX_BYTES >> 20} MiB")
    return TooLarge(f"the reply is over {MAX_BYTES >> 20} MiB")


def _proxy_errors(service: Service) -> tuple[type[Exception], ...]:
    if not service.access.proxy:
        return ()
    from socksio import SOCKSError  # httpx lets these through.

    return httpx.ProxyError, SOCKSError


@cache
def _tls_context(scheme: str) -> ssl.SSLContext:
    # Loading the authorities costs time and memory that a plain HTTP service does not need.
    if scheme == "https":
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _why_unreachable(error: BaseException) -> str:
    """Dig the operating system's or TLS's reason out from under the libraries' errors."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message})"
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror.rpartition(": ")[2]  # trio puts the address first.
        if isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        else:
            cause = cause.__cause__ or cause.__context__
    return "the connection failed"
