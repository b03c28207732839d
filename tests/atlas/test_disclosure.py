"""What keepers and the place head can learn from the tiles that a device asks for."""

from kdpnode.atlas.layers import CENTRE_OFFSET_M, centre_for
from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Point, distance_m, travel
from kdpnode.schema import LayerRequest
from kdpnode.wire.tiles import GetFromPlaceHead, GetThroughHead
from tests.support.atlases import DENSE, INLAND, filled
from tests.support.simulated import head, network, on_virtual_time, record_messages


def test_no_anchor_on_earth_is_farther_from_its_centre_than_is_allowed_for():
    boxes = [Square(14, row, 0).box for row in range(2**13)]
    corners = [Point(lat, b.west) for b in boxes for lat in (b.south + 1e-9, b.north - 1e-9)]
    assert max(distance_m(corner, centre_for(corner)) for corner in corners) < CENTRE_OFFSET_M


@on_virtual_time
async def test_devices_whose_anchors_share_a_square_take_the_same_tiles_in_the_same_order():
    async with network([INLAND] * 4, **DENSE) as sim:
        await filled(sim)
        seen, centre, taken = record_messages(sim), centre_for(INLAND), []
        for bearing in (1, 4):
            device = await sim.add(None, metered=True)
            device.node._anchors.anchor_for = lambda _, way=bearing: travel(centre, way, 1100)
            device.node.move(INLAND)
            await filled(sim)
            gets = (GetFromPlaceHead, GetThroughHead)
            spans = [s for by, _, m in seen if by is device and type(m) in gets for s in m.spans]
            taken.append(list(dict.fromkeys(span.square for span in spans)))
        assert taken[0] == taken[1] and len(taken[0]) > 10


@on_virtual_time
async def test_the_place_head_is_asked_for_no_layer_or_area_that_a_device_added():
    async with network([INLAND] * 4, **DENSE) as sim:
        device = await sim.add(INLAND, metered=True)
        await filled(sim)
        assert head(sim, device, "place") is not device
        seen = record_messages(sim)

        await device.node.add_layer(LayerRequest(selection={"category": "bank"}, within_m=2000))
        await device.node.add_layer(LayerRequest(near=travel(INLAND, 0, 9000), within_m=9000))
        await filled(sim)

        kinds = {type(message) for by, _, message in seen if by is device}
        assert GetThroughHead in kinds and GetFromPlaceHead not in kinds
