"""The default mechanism: peers form cohorts by id, and each cohort's head forms its group."""

from kdpnode.errors import KdpError, Repairing, TooFewPeers
from kdpnode.geometry.sphere import Point
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.rules import CohortRules, crowd
from kdpnode.privacy.stand_ins import StandIns
from kdpnode.wire.queries import Outcome, Question


class Cohort:
    def __init__(self, context: MechanismContext) -> None:
        self._context = context
        rules = CohortRules(context.charter)
        self.ring = Ring(rules, context.peers, context.ring_timing, context.random)
        self.stand_ins = StandIns(context.place, self.ring, context.charter)

    async def run(self) -> None:
        await self.ring.run()

    def show(self, position: Point | None) -> Point | None:
        anchor = position and self._context.anchors.anchor_for(position)
        self.ring.show(anchor)
        return anchor

    def hidden_among(self) -> int | None:
        view = self.ring.state.view
        return crowd(view.members) if view else None

    async def obstacle(self) -> KdpError | None:
        count, k = self.hidden_among(), self._context.charter().k
        if count is None or not self.ring.state.current:
            return Repairing("this node is joining its cohort")
        if count < k:
            return TooFewPeers(f"a cohort needs {k} peers with a position, and has only {count}")
        return None

    async def ask(self, question: Question) -> Outcome:
        raise KdpError("a cohort carries no queries")
