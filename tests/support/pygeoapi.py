"""Start a real pygeoapi over a CSV or GeoJSON file."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import yaml

# The server inherits a listening socket, so there is no race for the port and nothing to poll.
SERVE = """
import sys
from werkzeug.serving import make_server
from pygeoapi.flask_app import APP
make_server(sys.argv[1], 0, APP, threaded=True, fd=int(sys.argv[2])).serve_forever()
"""


@contextmanager
def pygeoapi(path, host="127.0.0.1", port=0, *, max_items=500):
    """Serve GeoJSON, or a CSV with `id`, `lat` and `lon`, and yield its collection's URL.

    Port 0 picks a free one. `host` is an IPv4 address that clients can reach.
    """
    with tempfile.TemporaryDirectory() as folder:
        config, openapi, log = (Path(folder, name) for name in ("config.yml", "api.yml", "log"))
        with socket.create_server((host, port)) as listener, log.open("wb") as output:
            origin = f"http://{host}:{listener.getsockname()[1]}"
            config.write_text(yaml.safe_dump(_config(Path(path).resolve(), origin, max_items)))
            openapi.write_text("{openapi: 3.0.2, paths: {}}")  # Only /openapi uses it.
            env = {"PYGEOAPI_CONFIG": str(config), "PYGEOAPI_OPENAPI": str(openapi)}
            server = subprocess.Popen(
                [sys.executable, "-c", SERVE, host, str(listener.fileno())],
                env=os.environ | env | {"PYTHONUTF8": "1"},
                cwd=folder,
                pass_fds=[listener.fileno()],
                stdout=output,
                stderr=output,
            )
        try:
            url = f"{origin}/collections/places"
            try:
                httpx.get(f"{url}/items?limit=1", timeout=90, trust_env=False).raise_for_status()
            except httpx.HTTPError as error:
                raise RuntimeError(f"pygeoapi did not start:\n{log.read_text()}") from error
            yield url
        finally:
            server.kill()
            server.wait()


def _config(path, origin, max_items):
    about = {"title": "Places", "description": "Places for a test", "keywords": ["places"]}
    source = {
        "type": "feature",
        "name": "CSV",
        "data": str(path),
        "id_field": "id",
        "geometry": {"x_field": "lon", "y_field": "lat"},
    }
    if path.suffix == ".geojson":
        source = {"type": "feature", "name": "GeoJSON", "data": str(path), "id_field": "id"}
    return {
        "server": {
            "url": origin,
            "encoding": "utf-8",
            "languages": ["en-US"],
            "limits": {"max_items": max_items},
        },
        "logging": {"level": "ERROR"},
        "metadata": {"identification": about},
        "resources": {
            "places": {
                "type": "collection",
                **about,
                "extents": {"spatial": {"bbox": [-180, -90, 180, 90]}},
                "providers": [source],
            }
        },
    }
