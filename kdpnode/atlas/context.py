"""What the atlas, a head and a keeper share on one node."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from kdpnode.atlas.accusations import Accusations
from kdpnode.atlas.publisher import Publisher
from kdpnode.atlas.signatures import Signatures
from kdpnode.atlas.subscription import Subscriptions
from kdpnode.atlas.timing import AtlasTiming
from kdpnode.identity.charter import Charter
from kdpnode.overlay.keys import clockwise
from kdpnode.overlay.ring import Ring
from kdpnode.tasks import Background, Offload
from kdpnode.transport.peers import Peers
from kdpnode.wire.limits import KEEPERS
from kdpnode.wire.rings import Member, View
from kdpnode.wire.tiles import Manifest


@dataclass(frozen=True, slots=True, kw_only=True)
class AtlasContext:
    peers: Peers
    cohort: Ring
    charter: Callable[[], Charter]  # The latest.
    signatures: Signatures
    accusations: Accusations
    publisher: Publisher
    subscriptions: Subscriptions
    background: Background
    offload: Offload
    timing: AtlasTiming
    counters: Counter[str]

    def keepers_in(self, cohort: View, key: bytes) -> list[Member]:
        """Return the first willing members after a region's key, going round within the cohort."""
        able = (m for m in cohort.members if m.willing and not self.signatures.distrusted(m.id))
        return sorted(able, key=lambda member: clockwise(key, member.id))[:KEEPERS]

    def usable_until(self, manifest: Manifest) -> float:
        return manifest.fetched_at + self.timing.usable_periods * manifest.fresh_s

    def is_void(self, manifest: Manifest) -> bool:
        """Whether a tile is to be dropped. One wrong clock must not empty an atlas."""
        too_old = self.peers.clock.confirmed and self.peers.now() > self.usable_until(manifest)
        return too_old or self.signatures.distrusted(manifest.keeper)
