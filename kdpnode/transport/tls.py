"""Mutual TLS 1.3 on a TCP socket, trusting the network's key and nothing else."""

import socket
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio
from cryptography import x509
from OpenSSL import SSL, crypto

from kdpnode.errors import KdpError
from kdpnode.identity.certificates import Credential, read_credential
from kdpnode.identity.device import Identity
from kdpnode.tasks import Alarm
from kdpnode.transport.channel import Unreachable
from kdpnode.transport.limits import MAX_UNSENT_BYTES

_CHUNK_BYTES = 32 << 10  # Bounds OpenSSL's buffers, which grow and never shrink.
_RECORD_BYTES = 16 << 10
_NO_AUTO_CHAIN = 0x8  # SSL_MODE_NO_AUTO_CHAIN: every peer has the network's certificate already.

# X509_V_FLAG_NO_CHECK_TIME. The node checks a certificate's dates itself, before it reads a frame
# and for as long as the link is open, so that it can tell both sides what is wrong.
_NO_CHECK_TIME = 0x200000

_CAUSES = {
    "certificate verify failed": "its certificate is for another network",
    "unknown ca": "it refuses this device's certificate, which is for another network",
}


def make_context(identity: Identity) -> SSL.Context:
    context = SSL.Context(SSL.TLS_METHOD)
    context.set_min_proto_version(SSL.TLS1_3_VERSION)
    context.set_mode(SSL.MODE_RELEASE_BUFFERS | _NO_AUTO_CHAIN)
    # Without resumption, every link shows a certificate that is checked afresh.
    context.set_options(SSL.OP_NO_TICKET)
    context.set_session_cache_mode(SSL.SESS_CACHE_OFF)
    context.use_certificate(x509.load_der_x509_certificate(identity.certificate))
    context.use_privatekey(identity.signing_key)
    store = context.get_cert_store()
    assert store is not None
    authority = x509.load_der_x509_certificate(identity.authority)
    store.add_cert(crypto.X509.from_cryptography(authority))
    store.set_flags(_NO_CHECK_TIME)
    context.set_verify(SSL.VERIFY_PEER | SSL.VERIFY_FAIL_IF_NO_PEER_CERT)
    return context


def _explain(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error) or "it closed the connection"
    return next((cause for sign, cause in _CAUSES.items() if sign in text), text)


class TlsChannel:
    """Encrypts as `send` is called, and writes at once whatever the socket will take."""

    peer: Credential

    def __init__(self, sock: socket.socket, context: SSL.Context, host: str | None) -> None:
        self.host = host
        self._socket = sock
        self._tls = SSL.Connection(context)
        self._unsent: deque[memoryview] = deque()
        self.unsent_bytes = 0
        self._backlog = Alarm()
        self._scope = trio.CancelScope()
        self._ended = "the link was closed"

    async def shake_hands(self, *, server: bool) -> None:
        """Set `peer`, or close the socket and raise `Unreachable`."""
        (self._tls.set_accept_state if server else self._tls.set_connect_state)()
        try:
            while not self._advance_handshake():
                await self._read_ciphertext()
            certificate = self._tls.get_peer_certificate(as_cryptography=True)
            assert certificate is not None
            self.peer = read_credential(certificate)
        except BaseException as error:
            self.close()
            if isinstance(error, SSL.Error | OSError | KdpError):
                raise Unreachable(_explain(error)) from error
            raise

    def _advance_handshake(self) -> bool:
        try:
            self._tls.do_handshake()
        except SSL.WantReadError:
            return False
        finally:
            self._flush()  # An alert too, so that a refused peer learns why.
        return True

    def send(self, data: bytes) -> None:
        view = memoryview(data)
        try:
            for start in range(0, len(view), _CHUNK_BYTES):
                self._tls.sendall(view[start : start + _CHUNK_BYTES])
                self._flush()
        except SSL.Error as error:
            self._fail(_explain(error))

    def _flush(self) -> None:
        with suppress(SSL.WantReadError):
            ciphertext = self._tls.bio_read(_CHUNK_BYTES + _RECORD_BYTES)
            self._unsent.append(memoryview(ciphertext))
            self.unsent_bytes += len(ciphertext)
        self._write()
        if self.unsent_bytes > MAX_UNSENT_BYTES:
            self._fail("it reads too slowly")
        elif self._unsent:
            self._backlog.ring()

    def _write(self) -> None:
        try:
            while self._unsent:
                sent = self._socket.send(self._unsent[0])
                self.unsent_bytes -= sent
                rest = self._unsent.popleft()[sent:]
                if rest:
                    self._unsent.appendleft(rest)
        except BlockingIOError:
            pass
        except OSError:  # The reader finds out too, after any last words from the peer.
            self._unsent.clear()
            self.unsent_bytes = 0

    async def _drain(self) -> None:
        while True:
            await self._backlog.wait()
            while self._unsent:
                await self._until(trio.lowlevel.wait_writable)
                self._write()

    async def _until(self, ready: Callable[[socket.socket], Awaitable[None]]) -> None:
        # Any task may close the channel at any time, which cancels the waiting ones.
        if self._socket.fileno() >= 0:
            await ready(self._socket)
        if self._socket.fileno() < 0:
            await trio.sleep_forever()

    async def _read_ciphertext(self) -> None:
        await self._until(trio.lowlevel.wait_readable)
        with suppress(BlockingIOError):
            if not (ciphertext := self._socket.recv(_CHUNK_BYTES)):
                raise ConnectionError("it closed the connection")
            self._tls.bio_write(ciphertext)

    def _decrypt(self) -> bytes:
        records = []
        try:
            while True:
                records.append(self._tls.recv(_RECORD_BYTES))
        except SSL.WantReadError:
            pass
        except SSL.ZeroReturnError:  # Its last words come first; the next read raises again.
            if not records:
                raise
        return b"".join(records)

    async def pump(self, deliver: Callable[[bytes], None]) -> str:
        failure: Exception | None = None
        with self._scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._drain)
                try:
                    while True:
                        if data := self._decrypt():
                            deliver(data)
                        await self._read_ciphertext()
                except (SSL.Error, OSError) as error:
                    self._ended = _explain(error)
                except Exception as error:
                    failure = error  # Raised bare below, not in the nursery's group.
                nursery.cancel_scope.cancel()
        if failure:
            raise failure
        return self._ended

    def _fail(self, reason: str) -> None:
        self._ended = reason
        self.close()

    def close(self) -> None:
        self._scope.cancel()
        self._unsent.clear()
        if self._socket.fileno() >= 0:
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()
