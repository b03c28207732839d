"""Play a network's owner in the current folder: the network is `net`, and each home has a name."""

import json
import shlex
from pathlib import Path

from kdpnode.identity.device import load_charter, load_identity
from kdpnode.identity.revocations import KnownCharters
from kdpnode.storage.home import Home
from tests.support.programs import invoke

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
