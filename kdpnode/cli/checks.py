"""What `kdp doctor` concludes from what it found. Each check is a plain function."""

from datetime import UTC, datetime

from kdpnode.cli.finding import Finding
from kdpnode.cli.output import format_age
from kdpnode.daemon.settings import Settings
from kdpnode.identity.certificates import Credential, expiry_state
from kdpnode.identity.charter import Charter
from kdpnode.schema import PAPER_WARNING, Status
from kdpnode.schema.disclosure import SMALL_K, provider_learns

LOW_DISK_BYTES = 32 << 20

_MEND_DISK = (
    "If the disk is full, free some space. If it is read-only, mount it writable; a disk that "
    "turned read-only by itself may be failing. Otherwise check the home's owner and mode."
)
_SET_CLOCK = "Set the clock, as with: sudo timedatectl set-ntp true"
_RENEW = (
    "Ask the network's owner for a renewal (kdp network renew), then run kdp join FILE with it."
)
_REACH_PEERS = (
    "Check this device's connection, and that a peer is running with its port open. "
    "If peers answer and then hang up, compare clocks, and ask whether this device is revoked."
)
_RAISE_K = "As people join, have the network's owner raise k: kdp network set -k K"
_GIVE_POSITION = "Set one with kdp position LAT,LON, or run with --gpsd, --nmea or --gpx."


def check_storage(write_error: str | None, free_bytes: int, status: Status | None) -> Finding:
    """`write_error` is the doctor's own. A service may see another, so the node's counts too."""
    node_error = status and (status.storage_error or (status.atlas and status.atlas.error))
    if error := write_error or node_error or None:
        detail = f"The home cannot be written, so moves and new tiles are refused: {error}"
        return Finding("disk", "fail", detail, _MEND_DISK)
    detail = f"The home can be written, with {free_bytes // 2**20:,} MiB free."
    if free_bytes < (status.atlas.budget_bytes if status and status.atlas else LOW_DISK_BYTES):
        return Finding("disk", "warn", detail, "Free some space: the atlas may need more.")
    return Finding("disk", "ok", detail)


def check_clock(credential: Credential, now: float) -> Finding:
    if now < credential.not_before:
        detail = f"It reads {_date(now)}, before the certificate was made, so peers are refused."
        return Finding("clock", "fail", detail, _SET_CLOCK)
    if now > credential.not_after:
        detail = f"It reads {_date(now)}, after the certificate's end."
        return Finding("clock", "unknown", detail, f"If that is wrong: {_SET_CLOCK}")
    return Finding("clock", "ok", f"It reads {_date(now)}, within the certificate's dates.")


def check_certificate(credential: Credential, charter: Charter, now: float) -> Finding:
    ends, state = _date(credential.not_after), expiry_state(credential.not_after, now)
    if credential.id in charter.revoked:
        remedy = "Ask the network's owner for a new invite, and join with it in a new home."
        return Finding("certificate", "fail", "This device has been revoked.", remedy)
    if state == "expired":
        return Finding("certificate", "fail", f"It expired on {ends}.", _RENEW)
    if state == "expiring":
        return Finding("certificate", "warn", f"It expires soon, on {ends}.", _RENEW)
    return Finding("certificate", "ok", f"It expires on {ends}.")


def check_setup(status: Status | None) -> list[Finding]:
    """Report what only the node's peers can see. The node words both cause and remedy."""
    if status is None:
        return []
    faults = {"identity": status.network.duplicate, "address": status.network.advertise_error}
    findings = []
    for check, fault in faults.items():
        if fault:
            cause, _, remedy = fault.partition(". ")
            # With no peer to ask, a router that does not loop back looks like a wrong address.
            sure = check == "identity" or status.network.links > 0
            findings.append(Finding(check, "fail" if sure else "warn", f"{cause}.", remedy))
    return findings


def check_links(status: Status) -> Finding:
    network = status.network
    if network.links and not network.isolated:
        return Finding("peers", "ok", f"Open links: {network.links}.")
    if network.isolated or network.last_error:
        cause = f" The last attempt: {network.last_error}" if network.last_error else ""
        return Finding("peers", "fail", f"No peer is reachable.{cause}", _REACH_PEERS)
    remedy = f"Invite devices with: kdp network invite --peer {network.address or 'HOST:PORT'} ..."
    if status.k == 1:
        return Finding("peers", "ok", "This device is alone, which k = 1 allows.")
    return Finding("peers", "fail", "No other device has reached this one.", remedy)


def check_invited_peers(answering: dict[str, bool]) -> Finding:
    """Judge by the invite's addresses, for want of a running node."""
    if not answering:
        return Finding("peers", "unknown", "The invite names none, so others must dial this one.")
    if any(answering.values()):
        reached = ", ".join(address for address, answers in answering.items() if answers)
        return Finding("peers", "ok", f"A connection is accepted at {reached}.")
    detail = f"None in the invite is reachable: {', '.join(answering)}."
    return Finding("peers", "fail", detail, _REACH_PEERS)


def check_crowd(charter: Charter, status: Status | None) -> Finding:
    if charter.mechanism == "paper":
        return Finding("crowd", "warn", PAPER_WARNING, "For real use, join a cohort network.")
    if charter.k == 1:
        learns = provider_learns(status) if status else "the provider learns this device's region"
        return Finding("crowd", "warn", f"k is 1, so {learns}.", _RAISE_K)
    # A node that is cut off counts only itself, and that is no reason to lower k.
    if status is None or status.hidden_among is None or not status.network.links:
        return Finding("crowd", "unknown", f"k is {charter.k}; counting peers takes a link to one.")
    k, now, fewest = status.k, status.hidden_among, status.fewest_today
    remedy = (
        "Keep more devices online with a position. Or have the network's owner lower k, "
        "which hides each device among fewer: kdp network set -k K"
    )
    if now < k:
        detail = f"k is {k}, and peers with a position number {now}, so no new region is fetched."
        return Finding("crowd", "warn" if status.ready else "fail", detail, remedy)
    if fewest is not None and fewest < k:
        detail = f"k is {k}, too high for the quiet hours: the crowd of {now} fell to {fewest}."
        return Finding("crowd", "warn", detail, remedy)
    detail = f"What this device needs hides among {now} peers; k is {k}"
    if k < SMALL_K:
        return Finding("crowd", "warn", f"{detail}, which is a small crowd.", _RAISE_K)
    return Finding("crowd", "ok", f"{detail}.")


def check_providers(charter: Charter, status: Status | None) -> list[Finding]:
    """Go by what the node has heard: a request from here would show the provider this device."""
    if not charter.providers:
        remedy = "Have the network's owner add one: kdp network set --add-provider NAME=KIND:URL"
        return [Finding("provider", "fail", "The charter names none.", remedy)]
    if status is None:
        return [Finding("provider", "unknown", "Only a running node knows how they fare.")]
    remedy = (
        "It is tried again by itself. If it persists, tell the network's owner: every device that "
        "can be a keeper needs to reach the provider, and needs its API key if it has one."
    )
    return [
        Finding("provider", "fail", f"{provider.name} last failed with: {provider.error}", remedy)
        if provider.error
        else Finding("provider", "ok", f"{provider.name}: no failure is known.")
        for provider in status.providers
    ]


def check_evidence(status: Status | None) -> list[Finding]:
    return [
        Finding(
            "keeper",
            "fail",
            f"There is evidence against {each.peer}: {each.detail}",
            f"Show this to the network's owner, who can run: kdp network revoke {each.peer}",
        )
        for each in (status.evidence if status else ())
    ]


def check_position(settings: Settings, status: Status | None, *, source_opens: bool) -> Finding:
    position = status.position if status else None
    fresh = position is not None and not position.stale
    if settings.gpsd:
        source, remedy = f"gpsd at {settings.gpsd}", "Start gpsd, and see its fix with: cgps"
    elif settings.nmea:
        source = settings.nmea
        remedy = "Plug the receiver in, under open sky. To read it, join its group (often dialout)."
    elif settings.gpx:
        source, remedy = settings.gpx, "Replay a track again with: kdp run --gpx FILE"
    else:
        source, remedy = "kdp position or the API", _GIVE_POSITION
    if not source_opens:
        return Finding("position", "warn" if fresh else "fail", f"Cannot open {source}.", remedy)
    if status is None:
        return Finding("position", "unknown", f"It is to come from {source}.")
    if position is None:
        return Finding("position", "fail", f"None has come from {source}.", remedy)
    detail = f"It is {format_age(position.age_s)} old (source: {position.source})"
    if position.stale:
        return Finding("position", "fail", f"{detail}, and stale.", remedy)
    return Finding("position", "ok", f"{detail}.")


def check_ready(status: Status) -> Finding:
    if status.ready:
        return Finding("node", "ok", "It is running and ready.")
    remedy = "Mend any other failure below. With none, wait for the atlas to load."
    return Finding("node", "fail", f"It is running, but refuses queries: {status.reason}", remedy)


def _date(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M} UTC"
