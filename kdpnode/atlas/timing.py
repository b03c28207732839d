"""The timers of a tile's way. None of them depends on a query."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class AtlasTiming:
    # A tile is fetched again after this share of its freshness, so that its successor has arrived
    # before it turns stale. Less costs the provider more requests.
    refresh_share: float = 0.95
    # A tile that cannot be refreshed is used for this many times its freshness.
    usable_periods: float = 30.0
    # A keeper goes on for this many periods after the last want. Fewer weakens privacy: the
    # provider can then tell more closely when a region's last member left.
    linger_periods: float = 3.0
    gather_s: float = 0.02  # Manifests that arrive within this are passed on together.
    regroup_s: float = 60.0  # How often a head looks for stand-ins that have moved.
    # How often links between a head and a keeper, or two keepers, are used. Idle ones are closed.
    heartbeat_s: float = 60.0
    # A keeper whose provider has failed for this long passes its turn on. The fault may be its own.
    failing_s: float = 120.0
    scrub_s: float = 60.0  # How often stored tiles are checked for damage, and old ones dropped.
