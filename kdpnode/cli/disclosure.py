"""What others can learn of a device, in the words that `kdp join`, `status` and `doctor` share."""

from kdpnode.schema import Status

SMALL_K = 10  # Below this, a crowd is too small to be called protection.
ANCHOR_OFFSET_RADII = 1.5  # How far an anchor typically is from its device.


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
