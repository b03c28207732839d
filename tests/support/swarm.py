"""A real swarm for tests, brought up by the command line and always taken down."""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kdpnode.client import Client
from tests.support.programs import kdp


@dataclass
class Swarm:
    folder: Path
    up: subprocess.CompletedProcess  # What `kdp swarm up` printed.

    @property
    def manifest(self):
        return json.loads((self.folder / "swarm.json").read_text())

    @property
    def nodes(self):
        """Each node's name, home, socket, address and pid, in the order of the devices."""
        return self.manifest["nodes"]

    def client(self, index):
        return Client(socket=self.nodes[index]["socket"])

    def statuses(self):
        found = []
        for node in self.nodes:
            with Client(socket=node["socket"]) as client:
                found.append(client.status())
        return found

    def check(self, *options):
        """Return the report of `kdp swarm status`."""
        done = kdp("swarm", "status", "--dir", self.folder, "--json", *options, check=False)
        report = json.loads(done.stdout)
        assert (done.returncode == 0) == report["ok"]
        return report

    def provider_requests(self):
        log = Path(self.manifest["provider"]["log"])
        return [json.loads(line) for line in log.read_text().splitlines()]


@contextmanager
def running_swarm(folder, *options):
    """Run `kdp swarm up --dir folder *options`. The end also stops nodes that `kdp run` revived."""
    folder = Path(folder)
    try:
        yield Swarm(folder, kdp("swarm", "up", "--dir", folder, *options, timeout_s=600))
    finally:
        if (folder / "swarm-plan.json").exists():
            kdp("swarm", "down", "--dir", folder)
