"""Install four real feature servers, and check them and the mocks against a brute-force search.

python -m tests.conformance [--places N] [--page N] [SERVER ...]

It needs Debian or Ubuntu, and root or sudo for whatever is not installed yet.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
import traceback
from functools import partial
from pathlib import Path

import trio
from platformdirs import user_cache_path

from tests.conformance import real_servers
from tests.conformance.cases import check_server
from tests.conformance.mock_servers import DIALECTS, mock_server
from tests.conformance.town import for_mapserver, town

REAL = ["pygeoapi", "mapserver", "qgis_server", "tipg"]
TIPG_ENVIRONMENT = user_cache_path("kdpnode-conformance") / "tipg"


def apt_install(*packages):
    root = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", "--no-install-recommends", *packages], check=True)


def install(names):
    if "mapserver" in names and not shutil.which("mapserv"):
        apt_install("cgi-mapserver")
    if "qgis_server" in names and not Path(real_servers.QGIS).exists():
        apt_install("qgis-server")
    if "tipg" in names:
        if not any(Path("/usr/share/postgresql").glob("*/extension/postgis.control")):
            apt_install("postgresql", "postgresql-postgis")
        subprocess.run([sys.executable, "-m", "venv", TIPG_ENVIRONMENT], check=True)
        pip = TIPG_ENVIRONMENT / "bin/pip"
        subprocess.run([pip, "install", "-q", "tipg==1.6.*", "uvicorn"], check=True)


def check(name, places, page):
    features = for_mapserver(town(places)) if name == "mapserver" else town(places)
    if name in DIALECTS:
        server = mock_server(features, page, DIALECTS[name])
    else:
        options = {"python": TIPG_ENVIRONMENT / "bin/python"} if name == "tipg" else {}
        server = getattr(real_servers, name)(features, page, **options)
    with server as running:
        url = running if name in REAL else running.url
        return trio.run(partial(check_server, url, features, layers=[{"kind": "cafe"}]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("servers", nargs="*", metavar="SERVER", help=", ".join([*REAL, *DIALECTS]))
    parser.add_argument("--places", type=int, default=400)
    parser.add_argument("--page", type=int, default=25, help="the servers' page limit")
    args = parser.parse_args()
    names, failed = args.servers or [*REAL, *DIALECTS], False
    if unknown := set(names) - {*REAL, *DIALECTS}:
        parser.error(f"no such server: {', '.join(sorted(unknown))}")
    install(names)
    for name in names:
        start = time.monotonic()
        try:
            outcome = f"{check(name, args.places, args.page)} answers equal a brute-force search"
        except Exception:
            traceback.print_exc()
            outcome, failed = "FAILED", True
        kind = "real" if name in REAL else "mock"
        print(f"{name:22}{kind}  {outcome} ({time.monotonic() - start:.0f} s)", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
