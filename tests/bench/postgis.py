"""Run a PostGIS of our own on a Unix socket, and ask it what kdpnode is asked.

Every doubt goes its way. Statements are prepared, and sent with bare libpq. Distances are on the
sphere. The table is in memory, analysed, and in the order of its index. There are two forms:

- `usual` has a GiST index on the geography, and builds its GeoJSON with `ST_AsGeoJSON`.
- `tuned` has the category in that index too, and joins stored JSON, as kdpnode does.

Each runs with a plan for every query and with one plan for all, and the faster counts.
"""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import psycopg
from psycopg.pq import ExecStatus

from tests.support.truth import FARTHEST_M

SETTINGS = {
    "listen_addresses": "",
    "shared_buffers": "1GB",
    "work_mem": "64MB",
    "maintenance_work_mem": "512MB",
    "random_page_cost": "1",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    "autovacuum": "off",
    "fsync": "off",
}
PLANS = ("force_custom_plan", "force_generic_plan")
START_WAIT_S = 60

_TABLES = """
CREATE UNLOGGED TABLE usual AS
    SELECT id, category, properties, ST_GeomFromGeoJSON(geometry)::geography AS place FROM given;
CREATE INDEX usual_index ON usual USING gist (place);
CLUSTER usual USING usual_index;
CREATE UNLOGGED TABLE tuned AS
    SELECT category, opening, ST_GeomFromGeoJSON(geometry)::geography AS place FROM given;
CREATE INDEX tuned_index ON tuned USING gist (category, place);
CLUSTER tuned USING tuned_index;
DROP TABLE given;
"""
_HERE = "ST_Point($2::float8, $3::float8, 4326)::geography"
_SEARCHES = {
    "radius": f"""
        SELECT *, ST_Distance(place, {_HERE}, false) AS metres FROM {{form}}
        WHERE category = $1 AND ST_DWithin(place, {_HERE}, $4::float8, false) ORDER BY metres""",
    "nearest": f"""
        SELECT * FROM (
            SELECT *, place <-> {_HERE} AS metres FROM {{form}}
            WHERE category = $1 ORDER BY metres LIMIT $4::int
        ) nearest WHERE metres <= {FARTHEST_M}""",
}
_FEATURES = {
    "usual": """json_build_object(
        'type', 'Feature', 'id', id, 'geometry', ST_AsGeoJSON(place)::json,
        'properties', properties || jsonb_build_object('distance_m', round(metres * 10) / 10)
    )::text""",
    "tuned": "opening || (round(metres * 10) / 10)::text || '}}'",
}
FORMS = list(_FEATURES)


class Session:
    """One connection, with one form's statements prepared."""

    def __init__(self, connection, form, plan):
        connection.execute(f"SET plan_cache_mode = {plan}")
        self.form, self._libpq = form, connection.pgconn
        for name, search in _SEARCHES.items():
            statement = f"""
                SELECT '{{"type":"FeatureCollection","features":['
                    || coalesce(string_agg({_FEATURES[form]}, ','), '') || ']}}'
                FROM ({search.format(form=form)}) found"""
            prepared = self._libpq.prepare(name.encode(), statement.encode())
            assert prepared.status == ExecStatus.COMMAND_OK, prepared.error_message

    def ask(self, query):
        """Take a query as the local API would, and return the parsed answer."""
        name, near = b"nearest" if "nearest" in query else b"radius", query["near"]
        bound = query.get("nearest") or query["within_m"]
        values = query["filter"]["category"], near["lon"], near["lat"], bound
        result = self._libpq.exec_prepared(name, [str(value).encode() for value in values])
        assert result.status == ExecStatus.TUPLES_OK, result.error_message
        return msgspec.json.decode(result.get_value(0, 0))


@contextmanager
def running_postgis(places):
    """Yield a session for each form and each way of planning, and the versions."""
    with tempfile.TemporaryDirectory(prefix="kdp-") as folder, ExitStack() as stack:
        stack.enter_context(_server(folder))
        with _connect(folder) as connection:
            _load(connection, places)
            versions = "SELECT current_setting('server_version'), postgis_lib_version()"
            postgres, postgis = connection.execute(versions).fetchone()
        sessions = [
            Session(stack.enter_context(_connect(folder)), form, plan)
            for form in FORMS
            for plan in PLANS
        ]
        yield sessions, f"PostgreSQL {postgres.split()[0]}, PostGIS {postgis}"


@contextmanager
def _server(folder):
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    assert programs[-1], "this needs PostgreSQL and PostGIS: apt install postgresql-15-postgis-3"
    initdb, data, options = Path(programs[-1]), Path(folder, "data"), {"cwd": folder}
    if os.geteuid() == 0:  # It refuses to run as root.
        shutil.chown(folder, options.setdefault("user", "nobody"))
    make = [initdb, "--no-sync", "--auth=trust", "--username=bench", "--no-locale", "-EUTF8", data]
    subprocess.run(make, check=True, stdout=subprocess.DEVNULL, **options)
    settings = [f"--{name}={value}" for name, value in SETTINGS.items()]
    serve = [initdb.with_name("postgres"), "-D", data, "-k", folder, *settings]
    with subprocess.Popen(serve, stderr=subprocess.DEVNULL, **options) as server:
        try:
            yield
        finally:
            server.send_signal(signal.SIGQUIT)


def _connect(folder):
    deadline = time.monotonic() + START_WAIT_S
    while True:
        try:
            return psycopg.connect(
                host=folder, port=5432, user="bench", dbname="postgres", autocommit=True
            )
        except psycopg.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _load(connection, places):
    def text(value):
        return msgspec.json.encode(value).decode()

    connection.execute("CREATE EXTENSION postgis; CREATE EXTENSION btree_gist")
    columns = "id text, category text, properties jsonb, geometry text, opening text"
    connection.execute(f"CREATE UNLOGGED TABLE given ({columns})")
    with connection.cursor().copy("COPY given FROM STDIN") as copy:
        for place in places:
            properties = place.properties | {"distance_m": 0}
            whole = {"type": "Feature", "id": place.id, "geometry": place.geometry}
            opening = text(whole | {"properties": properties}).removesuffix("0}}")
            category = properties.get("category")
            copy.write_row(
                (place.id, category, text(place.properties), text(place.geometry), opening)
            )
    connection.execute(_TABLES)
    connection.execute("VACUUM (FREEZE, ANALYZE) usual, tuned")
