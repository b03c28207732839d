"""One provider's tiles in one region, as one of their keepers holds and serves them."""

from collections.abc import Iterable

import trio

from kdpnode.atlas.context import AtlasContext
from kdpnode.atlas.keeper.kept_layer import KeptLayer
from kdpnode.atlas.layers import region_key, source_of
from kdpnode.atlas.publisher import Subscriber
from kdpnode.atlas.store import TileStore
from kdpnode.geometry.grid import Square
from kdpnode.tasks import Alarm
from kdpnode.wire.limits import MAX_LAYERS, MAX_TROUBLES
from kdpnode.wire.tiles import LayerName, Manifest, Report, Trouble, Turn, Want, Wanted


class Region:
    def __init__(
        self, context: AtlasContext, store: TileStore, provider: str, square: Square
    ) -> None:
        self.context = context
        self.store = store
        self.provider = provider
        self.square = square
        self.key = region_key(context.charter(), provider, square)
        self.layers: dict[bytes, KeptLayer] = {}
        self.turn: Turn | None = None
        self.subscribers: dict[Subscriber, Want] = {}
        self.predecessors: set[bytes] = set()  # Former keepers that offer what they hold.
        self.fellows: dict[bytes, float] = {}  # Until when each counts as a keeper that it knew.
        self.successors: set[bytes] = set()  # The keepers to whom this node has offered that.
        self.progress_at = trio.current_time()  # When a tile last came, or the turn last moved.
        self.alarm = Alarm()  # Rung whenever there may be work.
        self.copying = trio.Lock()
        self._renewed: object = None  # The layers as they were when wants were last renewed.

    def keepers(self) -> list[bytes]:
        """Return their ids, in order, as this node knows them. A borrowed keeper works alone."""
        view = self.context.cohort.state.view
        if view and view.owns(self.key):
            return [member.id for member in self.context.keepers_in(view, self.key)]
        borrowed = any(want.borrowed for want in self.subscribers.values())
        return [self.context.peers.me.id] if borrowed else []

    def tiles(self) -> list[Manifest]:
        return [manifest for layer in self.layers.values() for manifest in layer.tiles()]

    def layer(self, name: LayerName) -> KeptLayer | None:
        source = source_of(self.context.charter(), name)
        if source is None or name.provider != self.provider:
            return None
        room = (
            MAX_LAYERS if source.in_charter else MAX_LAYERS // 2
        )  # None crowds the charter's out.
        if source.key not in self.layers and len(self.layers) < room:
            self.layers[source.key] = KeptLayer(source, self.square, self.store.layers[source.key])
        return self.layers.get(source.key)

    def subscribe(self, peer: bytes, want: Want) -> None:
        kept = [(self.layer(wanted.layer), wanted) for wanted in want.layers]
        areas = {layer.source.key: _Area(wanted) for layer, wanted in kept if layer}

        def wants(each: Manifest | Trouble) -> bool:
            area = areas.get(each.layer)
            return want.as_keeper or (area is not None and area.touches(each.square))

        def report() -> Report:
            troubles = (t for layer in self.layers.values() for t in layer.troubles.values())
            told = tuple(filter(wants, troubles))[:MAX_TROUBLES]
            if not want.as_keeper:
                return Report(told, tuple(self.keepers()))
            return Report(
                told, (), self.turn, tuple(each.wanted() for each in self.layers.values())
            )

        def present(manifest: Manifest) -> Manifest:
            # A head's members take its word for no tile, so its own get a second signature.
            own = manifest.keeper == peer != self.context.peers.me.id and not want.as_keeper
            return self.context.signatures.witnessed(manifest) if own else manifest

        def on_end() -> None:
            del self.subscribers[subscriber]

        subscriber = Subscriber(
            peer=peer,
            number=want.number,
            wants=wants,
            report=report,
            present=present,
            on_end=on_end,
        )
        self.context.publisher.add(subscriber, self.tiles(), want.known)
        self.subscribers[subscriber] = want
        self._want(() if want.as_keeper else want.layers, renewing=True)
        self.alarm.ring()

    def renew_wants(self) -> None:
        """Make the squares of every head that is subscribed last for some periods more."""
        now, periods = self.context.peers.now(), self.context.timing.linger_periods
        # A want ends at a whole period, and a region may have thousands of heads.
        state = [(v, v.end_of_want(now, periods), len(v.wants)) for v in self.layers.values()]
        if state != self._renewed:
            self._renewed = state
            for want in self.subscribers.values():
                self._want(() if want.as_keeper else want.layers, renewing=True)

    def _want(self, layers: Iterable[Wanted], *, renewing: bool) -> None:
        now, periods = self.context.peers.now(), self.context.timing.linger_periods
        for wanted in layers:
            if layer := self.layer(wanted.layer):
                end = layer.end_of_want(now, periods)
                if layer.want(
                    (square, rank, end if renewing else min(until, end))
                    for square, rank, until in wanted.squares
                    if renewing or until > now
                ):
                    self.tell()

    def hear(self, keeper: bytes, report: Report | None) -> None:
        """Take what another keeper knows of the wants and the turn, and the holder's troubles."""
        self.alarm.ring()
        if report is None:
            return
        self._want(report.wants, renewing=False)
        if report.turn and (self.turn is None or report.turn > self.turn):
            self.give_turn(report.turn)
        if self.turn and self.turn.holder == keeper:
            for key, layer in self.layers.items():
                layer.troubles = {t.square: t for t in report.troubles if t.layer == key}
            self.tell()

    def give_turn(self, turn: Turn) -> None:
        self.turn, self.progress_at = turn, trio.current_time()
        self.tell()

    def arrived(self, manifests: list[Manifest]) -> None:
        """Pass on tiles that have just been stored."""
        self.progress_at = trio.current_time()
        for key, layer in self.layers.items():
            layer.arrived(manifest for manifest in manifests if manifest.layer == key)
        self.tell(manifests)

    def tell(self, manifests: Iterable[Manifest] = ()) -> None:
        self.alarm.ring()
        for subscriber in self.subscribers:
            subscriber.tell(manifests)

    def dismiss(self) -> None:
        for subscriber in list(self.subscribers):
            self.context.publisher.end(subscriber)


class _Area:
    """The squares that a head wants of one layer. With none, it is the whole region."""

    def __init__(self, wanted: Wanted) -> None:
        self._squares = {square for square, _, _ in wanted.squares}
        self._above = {each for square in self._squares for each in square.ancestors()}
        self._levels = {square.level for square in self._squares}

    def touches(self, square: Square) -> bool:
        finer = (square.ancestor(level) for level in self._levels if level < square.level)
        return not self._squares or square in self._above or not self._squares.isdisjoint(finer)
