"""The shape of `results.json`.

Where several seeds are pooled, an `int` is added up, a `float` is averaged, and an estimate gets
the interval across the seeds.
"""

from typing import Literal, TypeAlias

from msgspec import Struct

from kdpnode.lab.estimates import Chance, Estimate
from kdpnode.lab.settings import Settings

FORMAT = 2

Verdict: TypeAlias = Literal["holds", "fails", "undecided", "too short"]


class RingCounts(Struct, kw_only=True):
    """Totals for the network that a system ran on, from the first hour to the last."""

    moves: int = 0
    resorts: int = 0
    splits: int = 0
    merges: int = 0
    slow_rounds: int = 0  # Those in which the rings were not whole soon after the last move.


class Score(Struct, kw_only=True):
    mt_ms: Estimate
    mt_moved_ms: Estimate  # Of the timed queries that came with a new anchor.
    # For each timed query.
    messages: Estimate
    bytes: Estimate
    provider_requests: Estimate
    # For each hour, by the attacker that is strongest in it.
    dr: list[Chance]
    dr_without_sender: list[Chance]
    error_m: list[Estimate]  # From the user that the attacker names to the asker.
    strongest: list[str]
    last_dr_by_attacker: dict[str, Chance]
    anchor_error_m: Estimate  # The median way from an asker's position to what peers are shown.


class SystemResult(Struct, kw_only=True):
    name: str
    settings: Settings
    queries: int
    failed_queries: int
    first_failure: str
    wrong_answers: int
    score: Score | None  # None if answers were wrong, or too many queries failed.
    rings: RingCounts
    full_sorts: int | None = None  # NUTPP's sampled moves.
    budget_spent: list[float] | None = None  # The share of Geo's askers who have used one up.


class Cost(Struct, kw_only=True):
    """Bytes on all links, the provider's included, and requests to the provider."""

    bytes: Estimate
    requests: Estimate


class Upkeep(Struct, kw_only=True):
    name: str
    devices: float
    still: Cost  # For each device and day.
    driving: Cost
    query: Cost
    failed_queries: int
    wrong_answers: int


class Exposure(Struct, kw_only=True):
    variant: Literal["default", "on demand"]
    habit: str
    attacker: str
    chance: Chance  # Of naming the asker of a query, over all of an asker's queries.
    last_chance: Chance  # The same for its last query.
    blind: Chance  # What a guess among those online would have had, over all queries.


class Shifts(Struct, kw_only=True):
    fewest_online: float
    most_online: float
    queries: int
    failed_queries: int
    first_failure: str
    wrong_answers: int
    exposures: list[Exposure]


class Home(Struct, kw_only=True):
    habit: str
    best: str  # The estimator with the least median error.
    within_r: Chance  # The share of homes that it finds to within the privacy radius.
    error_m: Estimate
    # The same for an attacker that is told the noise which each district's places share. One
    # that has seen the device at many of those places comes near this.
    told_m: Estimate


class Followed(Struct, kw_only=True):
    """What one peer learns of the others' tracks. A sample is one observer."""

    observer: str
    placed: Chance  # The share of others' hours for which it has any clue to where they are.
    anchors: Chance  # The share for which it has the anchor itself.
    near: Chance  # The share that it puts within 2 km.
    error_m: Estimate  # Its median error, where it has a clue.
    followed: Estimate  # How many users it puts within 2 km in at least half of the hours.


class Membership(Struct, kw_only=True):
    layer: str
    members: float
    # How often a member's track looks more like a member's than an outsider's does. Blind: 0.5.
    auc: Chance
    exposed: Chance  # The share of members whose track fits better than any outsider's.
    cleared: Chance  # The share of outsiders who are ruled out.


class Claim(Struct, kw_only=True):
    by: Literal["paper", "kdpnode"]
    claim: str
    verdict: Verdict
    evidence: str


class Findings(Struct, kw_only=True, omit_defaults=True):
    """What one simulation adds."""

    systems: list[SystemResult] = []
    upkeep: list[Upkeep] = []
    shifts: Shifts | None = None
    homes: list[Home] = []
    tracks: list[Followed] = []
    membership: list[Membership] = []


class Results(Findings, kw_only=True, omit_defaults=False):
    format: int = FORMAT
    version: str
    data: str
    credit: str
    notes: list[str]
    users: int
    hours: int
    seeds: list[int]
    settings: Settings  # The first of a sweep.
    swept: list[str]  # The settings that vary among `systems`.
    claims: list[Claim] = []
