"""A provider on loopback that misbehaves on demand, and remembers what it was asked.

with faulty_provider(features) as mock:  # Healthy until told otherwise.
    mock.respond = FAULTS["cuts_short"]  # Or any function of a `Request`.
    mock.heal()
"""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import msgspec

from kdpnode.geometry.shapes import touches
from kdpnode.geometry.sphere import Box


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(threading.Event())
        self.closed = self.server.connections[-1]

    def handle(self):
        with suppress(ConnectionError):
            super().handle()
        self.closed.set()

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        form = self.body.decode()
        self.params = dict(parse_qsl(form or self.path.partition("?")[2], keep_blank_values=True))
        self.server.requests.append(
            Seen(self.path, self.params, dict(self.headers), self.client_address[0])
        )
        self.server.respond(self)

    do_POST = do_GET

    def log_message(self, *args):
        pass

    def send(self, body=b"", status=200, headers=None):
        """Send bytes, or anything else as JSON. A header whose value is None is left out."""
        body = body if isinstance(body, bytes) else msgspec.json.encode(body)
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def page(self):
        """Return the right answer to an OGC request, as one page."""
        box = Box(*map(float, self.params.get("bbox", "-180,-90,180,90").split(",")))
        found = [place for place in self.server.places if touches(place.geometry, box)]
        rest = found[int(self.params.get("offset", 0)) :]
        return {"type": "FeatureCollection", "features": rest, "numberMatched": len(found)}


class Seen(msgspec.Struct):
    path: str
    params: dict[str, str]
    headers: dict[str, str]
    source: str


class Mock(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, features):
        super().__init__(("127.0.0.1", 0), Request)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/collections/places"
        self.places = list(features)
        self.requests = []
        self.connections = []  # For each, an event that is set once it has closed.
        self.heal()

    def heal(self):
        self.respond = lambda request: request.send(request.page())

    def script(self, *replies):
        """Send these in turn, and the last for ever. Each is a body or a function of a request."""
        queue = list(replies)

        def respond(request):
            reply = queue.pop(0) if len(queue) > 1 else queue[0]
            reply(request) if callable(reply) else request.send(reply)

        self.respond = respond


@contextmanager
def faulty_provider(features=()):
    with Mock(features) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield mock
        finally:
            mock.shutdown()


def status(code, body=b"", **headers):
    """Make a reply, such as `status(429, Retry_After=60)`."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda request: request.send(body, code, headers)


def hangs_up(request):
    request.close_connection = True


def stalls(request):
    request.rfile.read()  # Until the client gives up.
    hangs_up(request)


def cuts_short(request):
    body = msgspec.json.encode(request.page())
    request.send(body[:-20], headers={"Content-Length": len(body)})
    hangs_up(request)


def cuts_short_without_length(request):
    request.send(msgspec.json.encode(request.page())[:-20], headers={"Content-Length": None})
    hangs_up(request)


def leaves_one_out(request):
    page = request.page()
    request.send(page | {"numberMatched": page["numberMatched"] + 1})


def fails_on_second_page(request):
    if "offset" in request.params:
        request.send(status=502)
    else:
        link = {"rel": "next", "href": f"{request.path}&offset=1"}
        request.send({"features": request.page()["features"][:1], "links": [link]})


FAULTS = {
    "fails": status(500, b"<h1>Internal Server Error</h1>"),
    "sends_html": status(200, b"<html>Please log in</html>"),
    **{
        fault.__name__: fault
        for fault in (
            hangs_up,
            stalls,
            cuts_short,
            cuts_short_without_length,
            leaves_one_out,
            fails_on_second_page,
        )
    },
}
