"""Start real servers of OGC API Features on loopback, each over a list of GeoJSON features.

Each is a context manager of (features, page limit) that yields its collection's URL.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import httpx

from tests.support import pygeoapi as support
from tests.support.faulty_provider import faulty_provider
from tests.support.ports import free_port
from tests.support.waiting import wait_for

QGIS = "/usr/bin/qgis_mapserver"
POSTGRES = Path("/usr/lib/postgresql")

MAPFILE = """MAP
  NAME "town" EXTENT -180 -90 180 90 PROJECTION "init=epsg:4326" END
  WEB METADATA
    "oga_enable_request" "*" "oga_onlineresource" "{origin}/town/ogcapi"
    "oga_max_limit" "{page}" "oga_default_limit" "{page}"
  END END
  LAYER
    NAME "places" TYPE POINT STATUS ON TEMPLATE "none" CONNECTIONTYPE OGR CONNECTION "{path}"
    PROJECTION "init=epsg:4326" END
    METADATA "gml_include_items" "all" "gml_types" "auto" "gml_featureid" "ref" END
  END
END"""

QGIS_PROJECT = """<qgis version="3.22.0"><projectlayers><maplayer type="vector" geometry="Point">
<id>places_in_town</id><layername>places</layername>
<datasource>{path}</datasource><provider>ogr</provider>
<srs><spatialrefsys><authid>EPSG:4326</authid></spatialrefsys></srs></maplayer></projectlayers>
<properties><WFSLayers type="QStringList"><value>places_in_town</value></WFSLayers>
</properties></qgis>"""

TIPG = """
import sys, uvicorn
uvicorn.run("tipg.main:app", fd=int(sys.argv[1]), log_level="error")
"""


@contextmanager
def _geojson_file(features):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "places.geojson")
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        yield path


@contextmanager
def pygeoapi(features, page):
    with _geojson_file(features) as path, support.pygeoapi(path, max_items=page) as url:
        yield url


@contextmanager
def mapserver(features, page):
    """Give it only points."""
    with _geojson_file(features) as path, faulty_provider() as gateway:
        mapfile, config = path.with_name("town.map"), path.with_name("mapserver.conf")
        mapfile.write_text(MAPFILE.format(origin=gateway.origin, page=page, path=path))
        config.write_text(f'CONFIG ENV MS_MAP_NO_PATH "1" END MAPS TOWN "{mapfile}" END END')
        gateway.respond = cgi("mapserv", MAPSERVER_CONFIG_FILE=str(config))
        yield f"{gateway.origin}/town/ogcapi/collections/places"


@contextmanager
def qgis_server(features, page):
    with _geojson_file(features) as path:
        project, address = path.with_name("town.qgs"), f"127.0.0.1:{free_port()}"
        project.write_text(QGIS_PROJECT.format(path=path))
        env = {
            "PATH": os.environ["PATH"],
            "QGIS_SERVER_API_WFS3_MAX_LIMIT": str(page),
            "QT_QPA_PLATFORM": "offscreen",
            "HOME": str(path.parent),
        }
        command, url = [QGIS, "-p", project, address], f"http://{address}/wfs3/collections/places"

        def answers():
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}.json", timeout=90, trust_env=False).raise_for_status()

        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=env, **quiet) as server:
            try:
                wait_for(answers, 90)
                yield url
            finally:
                server.kill()


def cgi(program, **settings):
    """Make a mock's `respond` that runs a CGI program (RFC 3875)."""

    def respond(request):
        path, _, query = request.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "REQUEST_METHOD": request.command,
            "REQUEST_URI": request.path,
            "PATH_INFO": unquote(path),
            "QUERY_STRING": query,
            "CONTENT_LENGTH": str(len(request.body)),
            "SERVER_NAME": "127.0.0.1",
            "SERVER_PORT": str(request.server.server_port),
            "HTTP_ACCEPT": request.headers["Accept"],
        }
        run = subprocess.run([program], env=env | settings, input=request.body, capture_output=True)
        lines = iter(run.stdout.split(b"\n"))
        head = dict(
            line.strip().decode("latin-1").split(": ", 1)
            for line in takewhile(lambda line: line.strip(), lines)
        )
        request.send(b"\n".join(lines), int(head.pop("Status", "200").split()[0]), head)

    return respond


@contextmanager
def tipg(features, page, *, python):
    """`python` is that of an environment with tipg and uvicorn."""
    with _postgis(features) as port, socket.create_server(("127.0.0.1", 0)) as listener:
        env = {
            "DATABASE_URL": f"postgresql://postgres@127.0.0.1:{port}/postgres",
            "TIPG_MAX_FEATURES_PER_QUERY": str(page),
            "TIPG_DEFAULT_FEATURES_LIMIT": str(page),
        }
        command = [python, "-c", TIPG, str(listener.fileno())]
        with subprocess.Popen(command, env=env, pass_fds=[listener.fileno()]) as server:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/collections/public.places"
                httpx.get(url, timeout=90, trust_env=False).raise_for_status()
                yield url
            finally:
                server.kill()


@contextmanager
def _postgis(features):
    """Yield the port of a new database with the table `places`."""
    programs = max(POSTGRES.glob("*/bin"))
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()

        def run(program, *args, text=None):
            command = [programs / program, *args]
            options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
            subprocess.run(command, input=text, text=True, check=True, **options)

        if user:
            shutil.chown(folder, user)
        run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''", "start")
        try:
            script = f"""CREATE EXTENSION postgis;
                CREATE TABLE places AS SELECT (p->>'ref')::int AS ref, p->>'kind' AS kind,
                  (p->>'wheelchair')::bool AS wheelchair, (p->>'rating')::int AS rating,
                  ST_GeomFromGeoJSON(f->'geometry')::geometry(Geometry, 4326) AS geom
                FROM jsonb_array_elements($json${json.dumps(features)}$json$) f,
                  jsonb_extract_path(f, 'properties') p;"""
            address = f"postgresql://postgres@127.0.0.1:{port}"
            run("psql", address, "-v", "ON_ERROR_STOP=1", text=script)
            yield port
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")
