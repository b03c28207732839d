"""Addresses as text: `192.0.2.1:7400`, `[2001:db8::1]:7400` or `pi.example.org:7400`."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from kdpnode.errors import BadInput

MAX_ADDRESS_CHARS = 260  # The longest host name, its final dot, a colon and a port.

_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[\w:.%-]+)\]|(?P<host>[^:\[\]]*)):)?(?P<port>[0-9]{1,5})")
_HOST_NAME = re.compile(r"[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*\.?")
# Resolvers read `10.1` and `0x7f.1` as IPv4, which is never what a mistyped address meant.
_ENDS_IN_NUMBER = re.compile(r"(.*\.)?([0-9]+|0x[0-9a-f]*)\.?")
_LOCAL_RANGES = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7"


def parse_address(text: str, *, default_host: str | None = None) -> tuple[str, int]:
    """Return host and port. With `default_host`, `7400` and `:7400` are addresses too."""
    if len(text) > MAX_ADDRESS_CHARS:
        raise BadInput(f"an address may be at most {MAX_ADDRESS_CHARS} characters long")
    match = _ADDRESS.fullmatch(text.strip())
    if match is None or not (match["v6"] or match["host"] or default_host):
        raise BadInput(f"{text!r} is not an address: write HOST:PORT, or [HOST]:PORT for IPv6")
    port = int(match["port"])
    if port > 65535:
        raise BadInput(f"{text!r} is not an address: a port is at most 65535")
    try:
        if match["v6"]:
            return str(IPv6Address(match["v6"])), port
        return _host(match["host"]) if match["host"] else str(default_host), port
    except ValueError as error:
        raise BadInput(f"{text!r} has neither an IP address nor a host name") from error


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_local(address: str) -> bool:
    """Whether only a LAN or a VPN can reach `address`."""
    return is_local_host(address.rpartition(":")[0].strip("[]"))


def is_local_host(host: str) -> bool:
    try:
        ip = ip_address(host)
    except ValueError:
        return "." not in host or host.endswith((".local", ".lan", ".internal", ".home.arpa"))
    private = any(ip in ip_network(block) for block in _LOCAL_RANGES.split())
    return private or ip.is_loopback or ip.is_link_local


def _host(text: str) -> str:
    host = (text if text.isascii() else text.encode("idna").decode()).lower()
    if _ENDS_IN_NUMBER.fullmatch(host):
        return str(IPv4Address(host))
    if not _HOST_NAME.fullmatch(host):
        raise ValueError("not a host name")
    return host
