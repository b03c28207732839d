"""The attacks on the default: on its askers, homes, tracks and membership."""

import numpy as np
import pytest
import trio

from kdpnode.geometry.grid import squares_under
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.lab.attacks.membership import rankings
from kdpnode.lab.data import walks
from kdpnode.lab.data.datasets import load
from kdpnode.lab.experiments import homes, shifts, tracks
from kdpnode.lab.experiments.stage import Stage
from kdpnode.lab.settings import Settings
from kdpnode.privacy.anchor import Anchors
from kdpnode.privacy.rules import PlaceRules

SETTINGS = Settings(k=3, alpha=2, askers=6, privacy_radius_m=1000)


def no_tick():
    pass


def test_the_attackers_name_who_fetches_when_asked_and_not_the_defaults_asker(monkeypatch):
    people = load("synthetic", users=16, hours=5, seed=2, always_on=True)
    people.online[:] = np.random.default_rng(0).random(people.online.shape) < 0.8
    people.arrived[:] = False
    answered_at = {}

    async def ask(stage, user, session, marks, real=Stage.ask):
        await real(stage, user, session, marks)
        answered_at[session] = trio.current_time()

    monkeypatch.setattr(Stage, "ask", ask)
    found = shifts.run(people, SETTINGS, 2, no_tick).shifts
    assert found.queries and (found.failed_queries, found.wrong_answers) == (0, 0)
    assert len(found.exposures) == 8
    for each in found.exposures:
        if each.variant == "default":
            assert each.chance.value < each.blind.value + 0.05
        else:
            assert each.last_chance.value > 0.6

    async def ask_nothing(stage, user, session, marks):
        await trio.sleep_until(answered_at[session])  # A round lasts until its last answer.

    monkeypatch.setattr(Stage, "ask", ask_nothing)
    unasked = shifts.run(people, SETTINGS, 2, no_tick).shifts
    assert (unasked.queries, unasked.exposures) == (0, found.exposures)


@pytest.mark.parametrize("leaky", [False, True])
def test_a_member_reads_anchors_only_from_a_ring_that_shows_them(monkeypatch, leaky):
    def open_ring(rules, charter, real=PlaceRules.__init__):
        real(rules, charter)
        rules.hides_anchors = rules.hides_members = not leaky

    monkeypatch.setattr(PlaceRules, "__init__", open_ring)
    monkeypatch.setattr(tracks, "OBSERVERS", 8)
    people = load("synthetic", users=20, hours=1, seed=1, always_on=True)
    member, head, _ = tracks.run(people, SETTINGS, 1, no_tick).tracks
    assert (member.anchors.value > 0.9) == (head.anchors.value > 0.9) == leaky


def test_a_lone_traveller_is_exposed_and_an_outsider_far_away_is_ruled_out():
    town, east, west = Point(10, 10), Point(10, 13), Point(10, 7)
    resident, traveller, outsider = [town, town], [town, east], [town, west]
    asked = [set(squares_under(Disc(point, 20_000), 11)) for point in traveller]
    scores, misses = rankings(
        [resident, traveller, outsider], asked, within_m=10_000, margin_m=9000, fresh_hours=24
    )
    assert misses.tolist() == [0, 0, 1]
    assert scores[-1].argsort().tolist() == [2, 0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_skipping_fixes_changes_no_anchor(seed):
    rng = np.random.default_rng(seed)
    day = walks.day_of_fixes(walks.commutes(rng)(0), rng)
    leaves_s = int(np.argmax(np.abs(day).max(axis=1) > 300))
    fixes, secret = day[leaves_s - 2500 : leaves_s + 1000], rng.bytes(32)
    slow, expected = Anchors(secret, b"lab", 100.0, None), []
    for second, fix in enumerate(fixes):
        cell, anchor = slow.cell, slow.anchor_for(homes.point_at(fix))
        if slow.cell != cell:
            expected.append((second, anchor))
    assert len(expected) > 4
    assert list(homes.FastAnchors(secret, 100.0).shown(fixes)) == expected


def test_a_home_is_found_once_the_noise_is_small(monkeypatch):
    monkeypatch.setattr(homes, "DAYS", 1)
    monkeypatch.setattr(walks, "JITTER_M", 2.0)
    monkeypatch.setattr(walks, "HABITS", {"stays in": walks.stays_in})
    [near], [far] = (homes.find_homes(9, r, 0, no_tick).homes for r in (10, 1000))
    assert near.error_m.value < 30 and far.error_m.value > 600
    assert all(
        (h.within_r.value > 0.5) == (h.error_m.value < r) for h, r in ((near, 10), (far, 1000))
    )
