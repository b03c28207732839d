"""A real nginx in front of `kdp map`, set up as docs/map.md says but for TLS."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import require
from tests.support.waiting import wait_for

DOCS = Path(__file__).parents[2] / "docs" / "map.md"
DOCUMENTED_PORT = "7422"


@contextmanager
def nginx(folder, port, upstream_port):
    """Yield the path of its access log."""
    [program] = require("nginx")
    location = re.search(r"```nginx\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} http { access_log access.log;"
        + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        + f"server {{ listen 127.0.0.1:{port};"
        + location.replace(DOCUMENTED_PORT, str(upstream_port))
        + "} }"
    )
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for((folder / "nginx.pid").exists)  # It is written once the port is open.
            yield folder / "access.log"
        finally:
            process.terminate()
