"""A query from the asker's side: round the question, ask until the rings allow it, and sift."""

from collections import Counter
from collections.abc import Callable

import trio

from kdpnode.errors import (
    KdpError,
    NotCovered,
    ProviderFailed,
    Repairing,
    TooManyQueries,
    error_for,
)
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.node.position import Fix, PositionTracker
from kdpnode.privacy.gate import QUERIES_IN_FLIGHT, QUERIES_PER_S, QUERY_BURST
from kdpnode.privacy.mechanism import Mechanism
from kdpnode.privacy.sieve import Sifted, read_results, sift
from kdpnode.providers.registry import default_attribution
from kdpnode.schema import MAX_WITHIN_M, PAPER_WARNING, Answer, Query, Receipt, ShownProbe
from kdpnode.tasks import RateLimit, backoff
from kdpnode.transport.channel import CallFailed
from kdpnode.wire.codec import ProtocolError, unpack
from kdpnode.wire.queries import Explanation, Outcome, Question, Results


class Asker:
    def __init__(
        self,
        mechanism: Mechanism,
        tracker: PositionTracker,
        charter: Callable[[], Charter],
        counters: Counter[str],
        deadline_s: float,
    ) -> None:
        self._mechanism = mechanism
        self._tracker = tracker
        self._charter = charter
        self._counters = counters
        self._deadline_s = deadline_s
        self._rate = RateLimit(QUERIES_PER_S, QUERY_BURST)
        self._turns = trio.Semaphore(QUERIES_IN_FLIGHT)
        self.provider_errors: dict[str, str] = {}

    async def query(self, query: Query) -> Answer:
        began_at = trio.current_time()
        spec = self._charter().provider(query.provider)
        if not self._rate.allows(began_at):
            raise TooManyQueries(f"a node answers at most {QUERIES_PER_S:.0f} queries a second")
        self._counters["queries_total"] += 1
        try:
            outcome, trail = await self._ask(self._charter().question(query))
            if outcome.error:
                raise error_for(*outcome.error)
            answer = self._answer(query, spec, outcome, trail)
        except (KdpError, ProtocolError) as error:
            self._counters["queries_failed_total"] += 1
            if isinstance(error, ProviderFailed):
                self.provider_errors[spec.name] = str(error)
            if isinstance(error, ProtocolError):
                raise NotCovered(f"the head's reply cannot be used: {error}") from error
            raise
        self.provider_errors.pop(spec.name, None)
        answer.receipt.elapsed_ms = round(1000 * (trio.current_time() - began_at), 2)
        return answer

    async def _ask(self, question: Question) -> tuple[Outcome, list[Fix]]:
        """Whether and when this tries again depends on the rings alone, never on the position."""
        reason = "no reply came"
        with trio.move_on_after(self._deadline_s):
            async with self._turns:
                for delay_s in backoff(0.02, 0.2):
                    with self._tracker.trail() as trail:
                        try:
                            return await self._mechanism.ask(question), trail
                        except Repairing as error:  # Nothing was sent.
                            reason, worth_waking = str(error), self._mechanism.ring.state.changed
                        except CallFailed as error:
                            # By the clock alone. If this node's own news from the head set off
                            # a retry, the head would see whose query it is.
                            reason, worth_waking = str(error), trio.Event()
                    with trio.move_on_after(delay_s):
                        await worth_waking.wait()
        raise Repairing(f"no answer within {self._deadline_s:.0f} s: {reason}")

    def _answer(
        self, query: Query, spec: ProviderSpec, outcome: Outcome, trail: list[Fix]
    ) -> Answer:
        mechanism, results = self._charter().mechanism, read_results(outcome.results)
        fix, sifted = _first_covered(results, trail, query)
        receipt = Receipt(
            mechanism=mechanism,
            provider=spec.name,
            attribution=spec.attribution or default_attribution(spec.kind),
            hidden_among=outcome.hidden_among,
            searched_m=round(sifted.searched_m, 1),
            position_age_s=round(trio.current_time() - fix.taken_at, 1),
            data_age_s=round(outcome.data_age_s, 1),
            elapsed_ms=0,
            warning=PAPER_WARNING if mechanism == "paper" else None,
        )
        if query.explain:
            explanation = unpack(results.explanation, Explanation)
            receipt.tiles = list(explanation.tiles)
            receipt.probes = [
                ShownProbe(
                    probe.disc.centre.lat,
                    probe.disc.centre.lon,
                    probe.disc.radius_m,
                    "peer" if probe.stand_in else "noise",
                )
                for probe in explanation.probes
            ]
        return Answer(sifted.features, receipt)


def _first_covered(results: Results, trail: list[Fix], query: Query) -> tuple[Fix, Sifted]:
    fix, *later = trail
    try:
        return fix, sift(results, fix.position, query.within_m or MAX_WITHIN_M, query.nearest)
    except NotCovered:
        if not later:
            raise
    return _first_covered(results, later, query)
