"""A node's status in Prometheus's text format.

Metrics are shipped to other machines and kept for years, so each one here is picked by hand. None
holds a coordinate, key, cell, peer id or address, and none moves when the device is asked.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import TypeAlias

from kdpnode.schema import AtlasStatus, Status

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# A name, its meaning, and its value if that is known.
_Gauge: TypeAlias = tuple[str, str, float | None]


def render(status: Status) -> str:
    return "".join(f"{line}\n" for line in _lines(status))


def _lines(status: Status) -> Iterator[str]:
    labels = f'{{version="{status.version}",mechanism="{status.mechanism}"}}'
    yield from _metric("info", "The software's version and the network's mechanism.", 1, labels)
    gauges = _node_gauges(status) + (_atlas_gauges(status.atlas) if status.atlas else [])
    for name, meaning, value in gauges:
        if value is not None:
            yield from _metric(name, meaning, value)
    # Prometheus rejects a whole scrape that gives one name twice.
    for name in sorted(status.counters.keys() - {name for name, _, _ in gauges}):
        meaning = name.removesuffix("_total").replace("_", " ").capitalize()
        yield from _metric(name, f"{meaning}.", status.counters[name])


def _node_gauges(status: Status) -> list[_Gauge]:
    position, cohort = status.position, status.rings.cohort
    expires = datetime.fromisoformat(status.certificate_expires).timestamp()
    fresh = position is not None and not position.stale
    failing = sum(provider.error is not None for provider in status.providers)
    return [
        ("ready", "Whether a query would be answered.", status.ready),
        ("k", "The fewest peers that may want tiles together.", status.k),
        ("hidden_among", "The peers that this device's tiles hide among.", status.hidden_among),
        ("fewest_today", "The fewest peers to hide among in the last day.", status.fewest_today),
        ("cohort_members", "Members of the cohort.", len(cohort.members) if cohort else None),
        ("position_fresh", "Whether the position is usable.", fresh),
        ("position_age_seconds", "The position's age.", position.age_s if position else None),
        ("links", "Open connections to peers.", status.network.links),
        ("isolated", "Whether it knows of peers and reaches none.", status.network.isolated),
        ("providers_failing", "Providers whose tiles cannot be fetched.", failing),
        ("certificate_expiry_timestamp_seconds", "When the certificate expires.", expires),
        ("charter_version", "The version of the charter held.", status.charter_version),
        ("warnings", "Warnings that status shows.", len(status.warnings)),
    ]


def _atlas_gauges(atlas: AtlasStatus) -> list[_Gauge]:
    """These cover all layers together, since a layer's own name may say what its user seeks."""
    layers, keeper = atlas.layers, atlas.keeper
    states = [layer.state for layer in layers]
    progress = min((layer.progress for layer in layers), default=None)
    age_s = max((layer.age_s for layer in layers if layer.age_s is not None), default=None)
    return [
        ("atlas_layers", "Layers in the atlas.", len(layers)),
        ("atlas_layers_complete", "Layers that are held whole.", states.count("complete")),
        ("atlas_layers_cut_short", "Layers that the budget cuts.", states.count("cut-short")),
        ("atlas_layers_stale", "Layers overdue for a refresh.", sum(e.stale for e in layers)),
        ("atlas_progress_ratio", "The share held of the least complete layer.", progress),
        ("atlas_age_seconds", "The age of the oldest tile.", age_s),
        ("atlas_bytes", "The atlas's size.", atlas.size_bytes),
        ("atlas_budget_bytes", "The size at which the atlas stops.", atlas.budget_bytes),
        ("atlas_storable", "Whether tiles can be written to disk.", atlas.error is None),
        ("atlas_left_out", "Malformed features left out.", sum(e.left_out for e in layers)),
        ("keeper_regions", "Regions that this node keeps for the network.", keeper.regions),
        ("keeper_bytes", "The size of what it keeps for them.", keeper.size_bytes),
    ]


def _metric(name: str, meaning: str, value: float, labels: str = "") -> Iterator[str]:
    yield f"# HELP kdp_{name} {meaning}"
    yield f"# TYPE kdp_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    yield f"kdp_{name}{labels} {value:.15g}"
