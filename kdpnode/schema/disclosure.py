"""What others can learn of a device, in the words that the commands and the map share."""

from kdpnode.schema.queries import PAPER_WARNING
from kdpnode.schema.status import Status

SMALL_K = 10  # Below this, a crowd is too small to be called protection.
ANCHOR_OFFSET_RADII = 1.5  # How far an anchor typically is from its device.


def headline(status: Status) -> tuple[str, str]:
    """Say whether the user is protected, and in which colour: green, yellow or red."""
    refused = f"Queries are refused: {(status.reason or 'the node is not ready').rstrip('.')}."
    if status.network.duplicate:
        return status.network.duplicate, "red"
    if status.mechanism == "paper":
        return f"Not protected. {PAPER_WARNING}{'' if status.ready else f' {refused}'}", "red"
    if not status.ready:
        return f"Not ready. {refused}", "yellow"
    k, crowd, local = status.k, status.hidden_among or 0, "Queries stay on this device"
    if k == 1:
        return f"{local}, but k = 1 is no crowd: {provider_learns(status)}.", "yellow"
    if crowd < k:
        waits = f"No new region is fetched until {k} devices with a position are in reach"
        return f"{local}, and are answered from the tiles that it holds. {waits}.", "yellow"
    if k < SMALL_K:
        hides = f"its region hides among {crowd} devices now, and at times among only {k}"
        return f"{local}, but k = {k} is a small crowd: {hides}.", "yellow"
    return (
        f"Protected: queries stay on this device, and its region hides among {crowd} peers.",
        "green",
    )


def members_learn(mechanism: str, privacy_radius_m: float) -> str:
    if mechanism == "paper":
        return "Other members can learn this device's address, its position and what it asks."
    offset_m = ANCHOR_OFFSET_RADII * privacy_radius_m
    offset = f"{offset_m / 1000:.2g} km" if offset_m >= 1000 else f"{offset_m:.0f} m"
    return (
        "Other members can learn this device's network address, when it is online and its part of "
        f"town (its two heads see a point about {offset} off), but never its position or what it "
        "asks."
    )


def provider_learns(status: Status) -> str:
    if status.k > 1:
        return "the provider learns keepers' addresses and which regions hold some member"
    if status.network.links:
        return "the provider learns this device's region and a member's address, never a query"
    if status.proxied:
        return "the provider learns the proxy's address and this device's region, never a query"
    return "the provider learns this device's address and region, never a query"
