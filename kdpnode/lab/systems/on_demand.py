"""A deliberately leaky variant of the default, to show that the attacks on it can succeed."""

from contextlib import suppress

from kdpnode.geometry.grid import squares_under
from kdpnode.geometry.sphere import Box, Disc, Point
from kdpnode.identity.certificates import Credential
from kdpnode.privacy.anchor import margin_m
from kdpnode.privacy.cohort import Cohort
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.providers.provider import Provider
from kdpnode.tasks import gather
from kdpnode.transport.channel import CallFailed
from kdpnode.wire.codec import Message
from kdpnode.wire.links import Ok
from kdpnode.wire.tiles import LayerName

LEVEL = 11  # Squares about 20 km high.


class FetchNow(Message, frozen=True):
    layer: LayerName
    disc: Disc


def disc_for(anchor: Point, within_m: float, privacy_radius_m: float) -> Disc:
    return Disc(anchor, within_m + margin_m(privacy_radius_m))


def boxes_under(disc: Disc) -> list[Box]:
    return [square.box for square in squares_under(disc, LEVEL)]


class OnDemand(Cohort):
    """Besides all that the default does, a member can have its head fetch a filter at once."""

    def __init__(self, context: MechanismContext, provider: Provider) -> None:
        super().__init__(context)
        self._provider = provider
        context.peers.handle(FetchNow, self._on_fetch)

    async def fetch_now(self, layer: LayerName, anchor: Point, within_m: float) -> None:
        disc = disc_for(anchor, within_m, self._context.charter().privacy_radius_m)
        if view := self.ring.state.view:
            with suppress(CallFailed):
                await self._context.peers.call(view.head, FetchNow(layer, disc), Ok)

    async def _on_fetch(self, sender: Credential, request: FetchNow) -> Ok:
        selection = request.layer.selection
        await gather(lambda box: self._provider.fetch(selection, box), boxes_under(request.disc))
        return Ok()
