"""Play a network's owner in the current folder: the network is `net`, and each home has a name."""

import json
import shlex
from contextlib import contextmanager, suppress
from pathlib import Path

from kdpnode.client import Client
from kdpnode.errors import KdpError
from kdpnode.identity.device import load_charter, load_identity
from kdpnode.identity.revocations import KnownCharters
from kdpnode.storage.home import Home
from tests.support.programs import invoke, launched
from tests.support.waiting import wait_for

SHOPS = "--provider shops=ogc:https://example.org/collections/shops"


def kdp(line):
    result = invoke(*shlex.split(line))
    assert result.exit_code == 0, result.output
    return result


def facts(line):
    return json.loads(kdp(f"{line} --json").stdout)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(line, cause):
    """Check that a command fails with its cause, and changes no file."""
    before = files()
    result = invoke(*shlex.split(line))
    assert result.exit_code != 0
    assert cause in result.stderr
    assert files() == before


def admit(name, options=""):
    kdp(f"network invite --dir net {name} --out {name}.invite {options}")
    kdp(f"--home {name} join {name}.invite")
    return load_identity(Home(name))


def charter_of(name):
    return KnownCharters.open(load_charter(Home(name)), load_identity(Home(name)).authority).latest


def status_of(name):
    """Return the status of a home's node, or None if it does not answer."""
    with suppress(KdpError), Client(Home(name)) as client:
        return client.status()


def status_when(name, condition):
    return wait_for(lambda: (status := status_of(name)) and condition(status) and status)


def finding(name, check):
    """Return what `kdp doctor` says of one check."""
    report = json.loads(invoke("--home", name, "doctor", "--json").stdout)
    return next(each for each in report["findings"] if each["check"] == check)


@contextmanager
def running(name, *flags):
    """Run a home's node in a process of its own."""
    with launched("--home", name, "run", *flags) as process:
        wait_for(lambda: process.poll() is not None or status_of(name))
        assert process.poll() is None
        yield process
