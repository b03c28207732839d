"""`kdp doctor`. It reads the home, asks the node if one is running, and never asks a provider."""

import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import click

from kdpnode.address import parse_address
from kdpnode.cli import checks
from kdpnode.cli.atlas_checks import check_atlas
from kdpnode.cli.finding import Finding
from kdpnode.cli.output import json_option, print_json, print_table
from kdpnode.client import Client
from kdpnode.daemon.settings import Settings, load_settings
from kdpnode.errors import KdpError
from kdpnode.identity.device import load_charter, load_identity
from kdpnode.identity.revocations import KnownCharters
from kdpnode.storage.home import Home
from kdpnode.storage.private import write_error

TIMEOUT_S = 3


@click.command()
@json_option
@click.pass_obj
def doctor(home: Home, as_json: bool) -> None:
    """Find out why queries fail, and what to do. Exits with 1 if any check fails."""
    findings = _examine(home)
    failed = any(finding.state == "fail" for finding in findings)
    if as_json:
        print_json({"ok": not failed, "findings": findings})
    else:
        rows = []
        for finding in findings:
            rows.append([finding.state, finding.check, finding.detail])
            if finding.remedy:
                rows.append(["", "", f"-> {finding.remedy}"])
        print_table([], rows)
    if failed:
        raise click.exceptions.Exit(1)


def _examine(home: Home) -> list[Finding]:
    try:
        identity = load_identity(home)
        charter = KnownCharters.open(load_charter(home), identity.authority).latest
        settings = load_settings(home)
    except KdpError as error:  # These errors carry their own remedy.
        return [Finding("home", "fail", str(error))]
    try:
        with Client(home, timeout_s=TIMEOUT_S) as client:
            status = client.status()
        node, peers = checks.check_ready(status), checks.check_links(status)
    except KdpError as error:
        status, node = None, Finding("node", "fail", str(error))
        with ThreadPoolExecutor(max_workers=16) as pool:
            answers = pool.map(_accepts, identity.peers)
        peers = checks.check_invited_peers(dict(zip(identity.peers, answers, strict=True)))
    now = time.time()
    return [
        node,
        checks.check_storage(write_error(home.path), shutil.disk_usage(home.path).free, status),
        checks.check_clock(identity.credential, now),
        checks.check_certificate(identity.credential, charter, now),
        *checks.check_setup(status),
        peers,
        checks.check_crowd(charter, status),
        *checks.check_providers(charter, status),
        *checks.check_evidence(status),
        checks.check_position(settings, status, source_opens=_source_opens(settings)),
        *check_atlas(status),
    ]


def _source_opens(settings: Settings) -> bool:
    if settings.gpsd:
        return _accepts(settings.gpsd)
    path = settings.nmea or settings.gpx
    return path is None or os.access(path, os.R_OK)  # Opening a serial port can reset it.


def _accepts(address: str) -> bool:
    try:
        socket.create_connection(parse_address(address), TIMEOUT_S).close()
    except OSError:
        return False
    return True
