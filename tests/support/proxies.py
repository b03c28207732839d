"""A SOCKS5 and HTTP proxy on loopback. It alone knows the names in `hosts`."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

SOURCE = "127.0.0.7"  # Its connections come from here, so a server can tell them from direct ones.


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with suppress(ConnectionError):
            if (first := self.rfile.read(1)) == b"\x05":
                self._socks()
            elif first:
                self._http(first + self.rfile.readline())

    def _socks(self):  # RFC 1928.
        self.rfile.read(self.rfile.read(1)[0])
        self.wfile.write(b"\x05\x00")
        if self.rfile.read(4)[3] == 3:
            host = self.rfile.read(self.rfile.read(1)[0]).decode()
        else:
            host = socket.inet_ntoa(self.rfile.read(4))
        upstream = self._dial(host, int.from_bytes(self.rfile.read(2)))
        self.wfile.write(b"\x05%c\x00\x01" % (0 if upstream else 4) + bytes(6))
        if upstream:
            self._relay(upstream)

    def _http(self, line):
        url = urlsplit(line.split()[1].decode())
        if upstream := self._dial(url.hostname, url.port):
            upstream.sendall(line)
            self._relay(upstream)
        else:
            self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")

    def _dial(self, host, port):
        self.server.asked.append(host)
        if host not in self.server.hosts:
            return None
        return socket.create_connection(("127.0.0.1", port), source_address=(SOURCE, 0))

    def _relay(self, upstream):
        other = {upstream: self.request, self.request: upstream}
        with upstream:
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@contextmanager
def proxy_server(*hosts):
    """Yield the server. `address` is HOST:PORT, and `asked` lists the hosts asked of it."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads, server.hosts, server.asked = True, hosts, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
