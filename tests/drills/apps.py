"""Run the set-ups in docs/apps.md against the real programs, all on loopback.

    python -m tests.drills.apps [gdal] [python] [leaflet] [nginx] [prometheus] [home-assistant]

The examples are read from that page, with only ports and paths changed. It needs Debian's
gdal-bin, libjs-leaflet, chromium-driver, nginx, openssl and prometheus; geopandas and owslib in
$GIS_PYTHON, or in this Python; and on the PATH Home Assistant's `hass`, with the requirements of
its default integrations and of `rest`. That one announces itself by multicast, so run it under
`unshare -n`, after `ip link set lo up multicast on; ip route add 224.0.0.0/4 dev lo`.
"""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import httpx

from kdpnode.geometry.sphere import Point
from tests.map.browser import chromium
from tests.support.lone_node import HOST, POSITION, ids_in, lone_node
from tests.support.ports import free_port
from tests.support.waiting import wait_for
from tests.support.weather import weather_service

MANUAL = (Path(__file__).parents[2] / "docs" / "apps.md").read_text()
BOX = 116.39, 39.90, 116.41, 39.92
LEAFLET = Path("/usr/share/javascript/leaflet/leaflet.js")


def example(node, containing):
    blocks = re.findall(r"^```\w+\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
    (block,) = [block for block in blocks if containing in block]
    return block.replace(":7421", f":{node.port}")


def token(node, name, *flags):
    return node.kdp("token", "create", name, *flags)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    return done.stdout + done.stderr


@contextmanager
def program(folder, *command):
    with (
        (folder / "program.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        except BaseException:
            print(Path(log.name).read_text(), file=sys.stderr)
            raise
        finally:
            process.terminate()


def eventually(ask):
    """Wait for a program to start, and then for `ask` to give something."""

    def attempt():
        with suppress(httpx.HTTPError):
            return ask()

    return wait_for(attempt, 90)


def gdal(node, folder):
    (folder / "maps.token").write_text(token(node, "gdal", "--scope", "query"))
    script = example(node, "ogrinfo")
    said = run("sh", "-c", script, cwd=folder)
    assert f"Feature Count: {len(ids_in(*BOX))}\n" in said, said
    said = run("sh", "-c", re.sub(r"-so -spat [\d. ]+", "", script), cwd=folder)
    assert said.count("OGRFeature(places)") == len(ids_in(-180, -90, 180, 90)), said[:2000]
    said = run("sh", "-c", re.sub(r"-spat [\d. ]+", "-spat 24 60 25 61 ", script), cwd=folder)
    assert "ERROR" in said and "beyond-atlas" in said, said
    return run("ogrinfo", "--version")


def python(node, folder):
    secret = token(node, "python", "--scope", "query")
    report = "print(sorted(places['id']), sorted(each['id'] for each in page['features']))"
    script = f"token = {secret!r}\n{example(node, 'owslib')}\n{report}"
    environment = os.environ | {"GDAL_HTTP_USERPWD": f"kdp:{secret}"}
    said = run(os.environ.get("GIS_PYTHON", sys.executable), "-c", script, env=environment)
    assert f"{ids_in(*BOX)} {ids_in(*BOX)}" in said, said
    return "GeoPandas and OWSLib"


def leaflet(node, folder):
    shutil.copy(LEAFLET, folder)
    (folder / "index.html").write_text(
        '<div id="map" style="width: 400px; height: 400px"></div><script src="leaflet.js"></script>'
        "<script>const map = L.map('map').setView([39.91, 116.4], 15);"
        f"async function load(token) {{ {example(node, 'L.geoJSON')} return reply.status; }}"
        "</script>"
    )
    files = partial(SimpleHTTPRequestHandler, directory=folder)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), files) as ours,
        ThreadingHTTPServer(("127.0.0.1", 0), files) as theirs,
        chromium(shutil.which("chromium"), shutil.which("chromedriver"), folder / "p") as page,
    ):

        def load(site, secret):
            page.browser.get(f"http://127.0.0.1:{site.server_port}/")
            script = "return load(arguments[0]).catch(() => 'blocked')"
            return page.browser.execute_script(script, secret)

        for site in ours, theirs:
            Thread(target=site.serve_forever, daemon=True).start()
        origin = "--origin", f"http://127.0.0.1:{ours.server_port}"
        secret = token(node, "page", "--scope", "query", *origin)
        assert load(ours, secret) == 200
        box = page.browser.execute_script("return map.getBounds().toBBoxString()").split(",")
        drawn = len(page.browser.find_elements("css selector", ".leaflet-marker-icon"))
        assert drawn == len(ids_in(*map(float, box))) > 0
        assert load(theirs, secret) == "blocked"
        assert load(ours, token(node, "mover", "--scope", "position", *origin)) == 403
        node.kdp("token", "revoke", "page")
        assert load(ours, secret) == 401
        return f"{drawn} markers in Chromium {page.browser.capabilities['browserVersion']}"


def nginx(node, folder):
    port, secret = free_port(), token(node, "phone", "--scope", "position")
    key = "-newkey", "rsa:2048", "-nodes", "-keyout", "kdp.key", "-out", "kdp.pem"
    run("openssl", "req", "-x509", *key, "-subj", f"/CN={HOST}", cwd=folder)
    server = example(node, "proxy_pass").replace("/etc/ssl", str(folder))
    server = server.replace("listen 443", f"listen 127.0.0.1:{port}")
    (folder / "nginx.conf").write_text(f"daemon off; pid pid; events {{}} http {{ {server} }}")
    trust = ssl.create_default_context(cafile=folder / "kdp.pem")
    trust.check_hostname = False
    with (
        program(folder, "/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"),
        httpx.Client(
            base_url=f"https://127.0.0.1:{port}",
            headers={"Host": HOST},
            auth=("jane", secret),
            verify=trust,
            trust_env=False,
        ) as phone,
    ):
        now = int(time.time())
        fix = {"_type": "location", "tid": "JJ", "lat": 39.9177, "lon": 116.4177, "acc": 9}
        eventually(lambda: phone.post("/v1/owntracks", json=fix | {"tst": now - 5}).is_success)
        assert node.client.where() == Point(39.9177, 116.4177)
        body = re.search(r"`(lat=%LAT.*)`", MANUAL)[1]
        for name, value in {"LAT": 39.9277, "LON": 116.4277, "ACC": 4.5, "TIMESTAMP": now}.items():
            body = body.replace(f"%{name}", str(value))
        assert phone.post("/v1/gpslogger", content=body).is_success
        for unusable in {"tst": now - 5}, {"tst": now - 7200}, {"tst": now + 1, "acc": 900}:
            assert phone.post("/v1/owntracks", json=fix | unusable).json() == []
        assert node.client.where() == Point(39.9277, 116.4277)

        reader = "jane", token(node, "reader", "--scope", "query")
        assert phone.get("/ogc", auth=reader).json()["links"][0]["href"] == f"https://{HOST}/ogc/"
        with phone.stream("GET", "/v1/watch?nearest=1", auth=reader) as answers:
            assert json.loads(next(answers.iter_lines()))["features"]
    logs = node.log.read_text() + (folder / "program.log").read_text()
    assert not re.search(rf"39\.9|116\.4|{secret}", logs)
    return run("/usr/sbin/nginx", "-v")


def prometheus(node, folder):
    (folder / "kdpnode-token").write_text(token(node, "prometheus", "--scope", "metrics") + "\n")
    jobs = example(node, "scrape_configs").replace("/etc/prometheus", str(folder))
    (folder / "prometheus.yml").write_text(f"global: {{scrape_interval: 1s}}\n{jobs}")
    address = f"127.0.0.1:{free_port()}"
    flags = f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"
    with (
        program(folder, "prometheus", *flags, f"--web.listen-address={address}"),
        httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False) as api,
    ):
        sought = {"query": "kdp_ready * kdp_atlas_progress_ratio"}
        (sample,) = eventually(
            lambda: api.get("/query", params=sought).raise_for_status().json()["data"]["result"]
        )
    assert sample["value"][1] == "1"
    return run("prometheus", "--version").splitlines()[0]


def home_assistant(node, folder):
    port = free_port()
    secret = token(node, "home-assistant", "--scope", "query", "--scope", "position")
    (folder / "secrets.yaml").write_text(f"kdp_authorization: Bearer {secret}\n")
    (folder / "configuration.yaml").write_text(
        f"http: {{server_host: 127.0.0.1, server_port: {port}}}\napi:\n"
        + example(node, "rest_command:")
    )
    run("hass", "--script", "auth", "-c", folder, "add", "jane", "password")
    site = f"http://127.0.0.1:{port}/"
    with (
        program(folder, "hass", "-c", folder, "--skip-pip"),
        httpx.Client(base_url=site, trust_env=False, timeout=30) as hass,
    ):

        def post(path, **body):
            return hass.post(path, **body).raise_for_status().json()

        def state(entity):
            return hass.get(f"/api/states/{entity}").raise_for_status().json()["state"]

        login = {"client_id": site, "handler": ["homeassistant", None], "redirect_uri": site}
        flow = eventually(lambda: post("/auth/login_flow", json=login))["flow_id"]
        user = {"client_id": site, "username": "jane", "password": "password"}
        code = post(f"/auth/login_flow/{flow}", json=user)["result"]
        grant = {"client_id": site, "grant_type": "authorization_code", "code": code}
        hass.headers["Authorization"] = f"Bearer {post('/auth/token', data=grant)['access_token']}"

        distance_m = node.client.query("category=pharmacy", nearest=1)[0].distance_m
        assert float(eventually(lambda: state("sensor.nearest_pharmacy"))) == round(distance_m)
        degrees = node.client.point("weather").data["current"]["temperature_2m"]
        assert float(eventually(lambda: state("sensor.temperature_here"))) == degrees
        eventually(lambda: hass.get("/api/config").json()["state"] == "RUNNING")
        phone = {"state": "not_home", "attributes": {"latitude": 39.9012, "longitude": 116.3876}}
        post("/api/states/device_tracker.phone", json=phone)
        wait_for(lambda: node.client.where() == Point(39.9012, 116.3876))
    said = (folder / "program.log").read_text()
    assert not re.search(r"(WARNING|ERROR).*(rest|template|automation|sensor)", said), said
    return f"Home Assistant {run('hass', '--version')}"


CHECKS = {
    check.__name__.replace("_", "-"): check
    for check in (gdal, python, leaflet, nginx, prometheus, home_assistant)
}


def main():
    if set(sys.argv[1:]) - CHECKS.keys():
        sys.exit(__doc__)
    with (
        TemporaryDirectory(prefix="kdp") as scratch,
        weather_service("open-meteo") as weather,
        lone_node(Path(scratch), "--provider", f"weather=point:{weather.url}") as node,
    ):
        for name in sys.argv[1:] or CHECKS:
            (folder := Path(scratch, name)).mkdir()
            node.client.position(*POSITION)
            print(f"{name}: passed, {CHECKS[name](node, folder).strip()}", flush=True)


if __name__ == "__main__":
    main()
