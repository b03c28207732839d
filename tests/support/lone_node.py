"""A network of one, as a newcomer sets it up: `kdp provider serve`, then `kdp run --http`."""

import json
import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from kdpnode.client import Client, NodeUnreachable
from kdpnode.daemon.settings import load_settings
from kdpnode.storage.home import Home
from tests.support.programs import invoke, launched
from tests.support.waiting import wait_for

POSITION = 39.91, 116.4
HOST = "kdp.example.org"
# An id, a latitude, a longitude and a category, on a grid some 200 m apart.
PLACES = [
    (
        f"p{40 * row + column}",
        round(39.8703 + row / 500, 4),
        round(116.3503 + column / 400, 4),
        "cafe" if (row + column) % 7 else "pharmacy",
    )
    for row in range(40)
    for column in range(40)
]


def ids_in(west, south, east, north):
    return sorted(id for id, lat, lon, _ in PLACES if west <= lon <= east and south <= lat <= north)


@contextmanager
def lone_node(folder, *settings, **process_options):
    """Yield a node whose atlas is full. `settings` go to `kdp network create`."""
    home, file, log = Home(folder / "home"), folder / "places.csv", folder / "node.log"
    rows = [f"{id},Place {id},{lat},{lon},{category}\n" for id, lat, lon, category in PLACES]
    file.write_text("id,name,lat,lon,category\n" + "".join(rows))

    def kdp(*words):
        done = invoke("--home", home.path, *words)
        assert done.exit_code == 0, done.stderr
        return done.stdout.strip()

    def is_full():
        with suppress(NodeUnreachable):
            return all(layer.state == "complete" for layer in client.atlas().layers)

    serve = "provider", "serve", file, "--listen", "127.0.0.1:0", "--json"
    with launched(*serve, stdout=subprocess.PIPE) as provider:
        url = json.loads("".join(iter(provider.stdout.readline, "}\n")) + "}")["url"]
        kdp("network", "create", "--join", "-k", 1, "--provider", f"places=ogc:{url}", *settings)
        flags = ["--listen", "127.0.0.1:0", "--http", 0, "--http-host", HOST]
        flags += ["--position", "{},{}".format(*POSITION)]
        with (
            log.open("w") as said,
            launched("--home", home.path, "run", *flags, stderr=said, **process_options),
            Client(home) as client,
        ):
            wait_for(is_full, 90)
            port = load_settings(home).http
            yield SimpleNamespace(
                home=home,
                kdp=kdp,
                client=client,
                log=log,
                port=port,
                url=f"http://127.0.0.1:{port}",
            )
