"""Small parts share a chunk, and share no trouble."""

import pytest

from kdpnode.atlas import store
from kdpnode.atlas.transfer import chunk_from
from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Point
from kdpnode.tiles.part import DamagedTile, digest
from kdpnode.transport.channel import Declined
from kdpnode.wire.limits import MAX_CHUNK_BYTES, REGION_LEVEL
from kdpnode.wire.tiles import Chunk, GetFromPlaceHead, GetThroughHead, Span
from tests.support.atlases import DENSE, INLAND, filled, scattered
from tests.support.simulated import network, on_virtual_time, record_messages, until, view


def tiles_of(device):
    return [tile for tile in device.node.cohort.atlas.store if tile.parts]


@on_virtual_time
async def test_a_malformed_part_keeps_out_no_tile_that_came_in_its_chunk(monkeypatch):
    async with network([INLAND] * 4, **DENSE) as sim:
        await filled(sim)
        tiles, seen = tiles_of(sim.devices[0]), record_messages(sim)
        bad = next(tile for tile in tiles[8:] if len(tile.parts) == 1).parts[0].digest

        def check(data):
            if digest(data) == bad:
                raise DamagedTile

        monkeypatch.setattr(store, "check", check)
        newcomer = await sim.add(INLAND, metered=True)
        newcomer.node.cohort.atlas.downloader.chunk_bytes = MAX_CHUNK_BYTES
        await until(lambda: len(tiles_of(newcomer)) == len(tiles) - 1)

        assert newcomer.node.cohort.atlas.downloader.malformed == {bad}
        chunks = [m.spans for _, _, m in seen if isinstance(m, GetFromPlaceHead)]
        assert any(len(spans) > 1 and bad in (s.digest for s in spans) for spans in chunks)


@on_virtual_time
async def test_a_keeper_is_asked_for_no_part_of_another_region():
    box = Square.at(INLAND, REGION_LEVEL).box
    edge = Point(INLAND.lat, box.east)
    options = DENSE | {"setup": {"places": scattered(edge, 600, 14_000)}}
    async with network([edge] * 3, k=3, **options) as sim:  # Each keeps both regions.
        await filled(sim)
        device = sim.devices[2]
        tiles = {tile.region: tile for tile in tiles_of(device)}.values()
        west, east = (
            Span(t.layer, t.square, t.parts[0].digest, 0, t.parts[0].size_bytes) for t in tiles
        )
        request = GetThroughHead((west, west, east))
        chunk = await device.node.peers.call(view(device).head, request, Chunk)
        assert len(chunk.data) == 2 * west.size_bytes


@on_virtual_time
async def test_a_chunk_ends_before_a_part_that_is_lacking_cut_or_too_much():
    async with network([INLAND], k=1, **DENSE) as sim:
        await filled(sim)
        held = sim.devices[0].node.cohort.atlas.store
        tile = tiles_of(sim.devices[0])[0]
        data = held.read(name := tile.parts[0].digest)
        whole, start, lacking = (
            Span(tile.layer, tile.square, each, 0, size)
            for each, size in ((name, len(data)), (name, 1), (bytes(32), 1))
        )

        assert chunk_from(held, [start, whole]).data == data[:1] + data
        assert chunk_from(held, [whole, start, whole]).data == data
        assert chunk_from(held, [whole, lacking, whole]).data == data
        assert chunk_from(held, [whole] * 1000).data == data * (MAX_CHUNK_BYTES // len(data))
        with pytest.raises(Declined):
            chunk_from(held, [lacking, whole])
