"""What `kdp doctor` concludes of the atlas. `kdp status` shows the same words."""

from collections.abc import Iterator

from kdpnode.cli.finding import Finding
from kdpnode.cli.output import format_age, format_distance
from kdpnode.cli.selection import selection_words
from kdpnode.schema import Status
from kdpnode.schema.atlas import LayerStatus

_CUT_SHORT = (
    "Raise the budget with kdp run --atlas-budget SIZE, or have the network's owner shrink the "
    "layer with kdp network stand --within DISTANCE."
)
_NO_DATA = (
    "If there should be some, have the network's owner check its URL and the order of its axes: "
    "kdp network set --try-near LAT,LON"
)


def layer_name(layer: LayerStatus) -> str:
    words = selection_words(tuple(layer.selection.items()))
    area = " (another area)" if layer.near else ""
    return " ".join([layer.provider, *words]) + area


def layer_summary(layer: LayerStatus) -> str:
    reach, within = format_distance(layer.reach_m), format_distance(layer.within_m)
    parts = {
        "complete": [f"complete to {within}" if layer.within_m else "complete"],
        "loading": [f"loading, {int(100 * layer.progress)}%"],
        "waiting": ["waiting"],
        "cut-short": [f"cut short at {reach} of {within}"],
    }[layer.state]
    if _has_no_data(layer):
        parts.append("but the provider has no data here")
    elif layer.tiles:
        parts.append(f"{layer.places:,} place{'' if layer.places == 1 else 's'}")
    if layer.age_s is not None:
        parts.append(f"{format_age(layer.age_s)} old{' and stale' if layer.stale else ''}")
    reason = f" ({layer.reason.rstrip('.')})" if layer.reason else ""
    return f"{layer_name(layer)}: {', '.join(parts)}{reason}"


def left_out_summary(layer: LayerStatus) -> str:
    count = f"{layer.left_out:,} malformed feature{' is' if layer.left_out == 1 else 's are'}"
    examples = "; ".join(dict.fromkeys(layer.left_out_examples[:3]))  # Each square may name it.
    return f"{layer_name(layer)}: {count} left out" + (f", such as {examples}" if examples else "")


def check_atlas(status: Status | None) -> Iterator[Finding]:
    if status is None or status.atlas is None:
        return
    if status.providers and not status.atlas.layers:
        remedy = "Have the network's owner bring one back: kdp network stand"
        yield Finding("atlas", "fail", "The charter has no layer.", remedy)
    for layer in status.atlas.layers:
        yield _check_layer(layer)
        if layer.left_out:
            remedy = "Tell whoever runs the provider."
            yield Finding("atlas", "warn", f"{left_out_summary(layer)}.", remedy)


def _check_layer(layer: LayerStatus) -> Finding:
    detail = f"{layer_summary(layer)}."
    if layer.state == "cut-short":
        return Finding("atlas", "warn", detail, _CUT_SHORT)
    if layer.state == "loading":
        return Finding("atlas", "warn", detail, "Follow its progress with: kdp atlas")
    if layer.state == "waiting" or layer.stale:
        return Finding("atlas", "warn", detail, "See the peers, the crowd and the provider above.")
    if _has_no_data(layer):
        return Finding("atlas", "warn", detail, _NO_DATA)
    return Finding("atlas", "ok", detail)


def _has_no_data(layer: LayerStatus) -> bool:
    """A selection that matches nothing is ordinary. A whole provider that is empty is not."""
    return layer.state == "complete" and not layer.places and not layer.selection
