"""How far an atlas has come in each of its areas, and why no farther."""

from typing import Literal, NamedTuple

from msgspec.structs import astuple

from kdpnode.atlas.catalogue import apart_m, touches
from kdpnode.atlas.device.areas import Area
from kdpnode.atlas.device.atlas import Atlas
from kdpnode.atlas.device.plan import tiles_in
from kdpnode.atlas.store import size_bytes
from kdpnode.schema import LayerStatus
from kdpnode.wire.tiles import Trouble


class Progress(NamedTuple):
    held_m: float  # All is held this far round the area's centre.
    limit_m: float  # No more than this will be.
    cut_short: str | None  # Why, if that is less than the area.
    failure: str | None  # Why a tile of it cannot be fetched, nearest first.


def progress_of(atlas: Atlas, area: Area) -> Progress:
    centre, radius_m = area.disc.centre, area.disc.radius_m
    held, now = atlas.store.layers[area.source.key], atlas.context.peers.now()
    too_old = (tile.square for tile in held if now > atlas.context.usable_until(tile))
    holes = [*held.holes_in(area.disc), *(each for each in too_old if touches(each, area.disc))]
    held_m = min((apart_m(centre, hole) for hole in holes), default=radius_m)

    def away_m(trouble: Trouble) -> float:
        return apart_m(centre, trouble.square)

    ours = (
        t for t in atlas.troubles if t.layer == area.source.key and touches(t.square, area.disc)
    )
    troubles = sorted(ours, key=away_m)
    limits = [(away_m(trouble), trouble.text) for trouble in troubles if trouble.lasting]
    if area in atlas.plan.cut_at_m:
        budget = f"the atlas's budget of {atlas.budget_bytes / 2**20:.3g} MiB is full"
        limits.append((atlas.plan.cut_at_m[area], budget))
    limit_m, cut_short = min(limits) if limits and holes else (radius_m, None)
    failure = next((trouble.text for trouble in troubles if not trouble.lasting), None)
    return Progress(held_m, max(limit_m, held_m), cut_short, failure)


def own_hindrance(atlas: Atlas) -> str | None:
    """Say what, on this device or at its heads, keeps tiles from coming."""
    if atlas.store.error:
        return atlas.store.error
    if atlas.subscription.refusing:
        return "the tiles on offer are forged, or dated in the future; check the clocks"
    if atlas.unwitnessed:
        return "the cohort's head offers tiles that only it has signed"
    if atlas.downloading and (peer := atlas.downloader.altered_by):
        return f"peer {peer.hex()} sent a tile that is not as its keeper signed it"
    if atlas.downloading and atlas.downloader.malformed:
        return "a keeper signed a tile that is malformed"
    if atlas.throttled:
        return "this hour's budget is spent, so only the inner part is kept up"
    return None


def layer_status(atlas: Atlas, area: Area, waiting: str | None) -> LayerStatus:
    """`waiting` says why the network adds no tiles now, if it does not."""
    progress, now = progress_of(atlas, area), atlas.context.peers.now()
    tiles = [tile for _, tile in tiles_in(area, atlas.store.layers[area.source.key])]
    state: Literal["complete", "loading", "waiting", "cut-short"]
    reason = progress.failure or own_hindrance(atlas)
    if progress.held_m >= area.disc.radius_m:
        state = "complete"
    elif progress.held_m >= progress.limit_m:
        state, reason = "cut-short", progress.cut_short
    elif waiting and not atlas.downloading:
        state, reason = "waiting", waiting
    else:
        state = "loading"
    replies = list({tile.asked: tile for tile in tiles if tile.left_out}.values())
    is_ahead = atlas.context.signatures.is_ahead
    latest = max((tile.fetched_at for tile in tiles), default=now)
    margin_m = area.disc.radius_m - area.source.distance_m(area.within_m)
    return LayerStatus(
        provider=area.source.name.provider,
        selection=dict(area.source.name.selection),
        origin="device" if area.own else "charter",
        near=area.near,
        within_m=area.within_m,
        reach_m=round(max(0.0, progress.held_m - margin_m), 1),
        state=state,
        reason=reason,
        progress=round((progress.held_m / area.disc.radius_m) ** 2, 3),
        tiles=len(tiles),
        places=sum(tile.places for tile in tiles),
        size_bytes=size_bytes(tiles),
        age_s=round(max(0.0, now - min(tile.fetched_at for tile in tiles)), 1) if tiles else None,
        fresh_s=max((tile.fresh_s for tile in tiles), default=area.source.fresh_s),
        stale=any(now > area.source.expiry(tile) for tile in tiles) or is_ahead(latest),
        left_out=sum(tile.left_out for tile in replies),
        left_out_examples=[text for tile in replies for text in tile.left_out_examples][:5],
        squares=[astuple(square.box) for square in sorted({tile.asked for tile in tiles})],
    )
