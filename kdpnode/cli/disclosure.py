"""What others can learn of a device, in the words that `kdp join` and `kdp status` share."""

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
