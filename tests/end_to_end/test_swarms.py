"""Real processes, asked through their sockets. `fleet.ask` holds each answer to brute force."""

import time

import pytest

from kdpnode.geometry.sphere import Point, travel
from kdpnode.swarm.prepare import places_round
from tests.support import atlas_stories, stories
from tests.support.command import Scene
from tests.support.faulty_provider import FAULTS, faulty_provider
from tests.support.fleet import RESTAURANTS, fleet_of
from tests.support.truth import WrongAnswer
from tests.support.waiting import wait_for

K = 4
NODES = 22  # Enough for two clusters on each ring.
HOMES = Scene().homes(NODES)
NEXT_TOWN, FAR_TOWN = travel(HOMES[0], 1, 200_000), travel(HOMES[0], 4, 600_000)
PLACES = places_round([*HOMES, NEXT_TOWN, FAR_TOWN])


@pytest.fixture
def scene():
    return Scene()


@pytest.fixture
def queries(scene):
    return atlas_stories.NewQueries(PLACES, scene.random)


@pytest.fixture(scope="module")
def town():
    """A swarm that every test leaves whole."""
    with fleet_of(HOMES, PLACES, "-k", K) as fleet:
        yield fleet


def check_exact_wherever_they_go(fleet, scene):
    assert any(answer["features"] for answer in fleet.ask_all())
    for node in fleet.live[::3]:
        fleet.move(node, NEXT_TOWN)
        assert fleet.ask(node)["features"]
        fleet.move(node, scene.anywhere())
        fleet.ask(node)
    fleet.settle()
    assert any(answer["features"] for answer in fleet.ask_all())
    fleet.ask_all({"filter": {"category": "pharmacy"}, "nearest": 3})


def test_cohorts_hide_their_members_and_answer_exactly(town, scene, queries):
    # A head does without a stand-in that is slow to come, and asks again within a minute.
    wait_for(lambda: stories.check_cohort_probes(town) > 0, 90)
    check_exact_wherever_they_go(town, scene)
    assert sum(len(town.ask(node, queries())["features"]) for node in town.live)
    stories.check_no_position_leaks(town)
    atlas_stories.check_each_square_once(town)


def test_a_query_beyond_the_atlas_is_refused_with_a_command_that_helps(town, scene, queries):
    assert all(atlas_stories.check_never_short(town, 2, queries, scene, 40))
    assert atlas_stories.check_the_named_command_helps(town, 2, FAR_TOWN)


def test_a_node_answers_while_all_others_are_frozen(town, queries):
    assert atlas_stories.check_alone_among_frozen(town, 3, queries, lambda _: True)[0]


def test_the_checks_notice_a_wrong_answer_a_leak_and_a_second_fetch(town, scene):
    fleet, query = town, {"filter": {"category": "cafe"}, "nearest": 5}
    answer, position = fleet.ask(0, query), fleet.position(0)
    features = answer["features"]
    for wrong in (features[:-1], features[::-1], features[:1] + features[:-1]):
        with pytest.raises(WrongAnswer):
            fleet.truth.check(query, position, {"features": wrong})
    with pytest.raises(WrongAnswer):
        fleet.truth.check(query, scene.step(position, 5), answer)

    log = fleet.homes[0].log
    clean = log.read_text()
    log.write_text(f"{clean}now at {position.lon:.4f}\n")
    with pytest.raises(AssertionError, match="holds a position"):
        stories.check_no_position_leaks(fleet)
    log.write_text(clean)

    log = fleet.folder.requests_log
    clean = log.read_text()
    log.write_text(clean * 2)
    with pytest.raises(AssertionError, match="asked again"):
        atlas_stories.check_each_square_once(fleet)
    log.write_text(clean)


def test_a_failing_provider_is_named_and_troubles_no_other():
    with faulty_provider(PLACES) as mock:
        mock.respond = FAULTS["cuts_short"]
        with fleet_of(HOMES[:3], PLACES, "-k", 3, f"--provider=flaky=ogc:{mock.url}") as fleet:
            assert "3 atlases are not full" in fleet.swarm.up.stderr
            assert "provider flaky" in fleet.swarm.check("--wait", 0)["problems"][0]
            assert any(answer["features"] for answer in fleet.ask_all())
            mock.heal()
            fleet.settle()
            answers = fleet.ask_all(RESTAURANTS | {"provider": "flaky"})
            assert {answer["receipt"]["provider"] for answer in answers} == {"flaky"}


def test_the_paper_mechanism_forms_groups_of_real_peers_and_answers_exactly(scene):
    with fleet_of(HOMES, PLACES, "-k", K, "--mechanism", "paper") as fleet:
        stories.check_place_head_asks(fleet)
        check_exact_wherever_they_go(fleet, scene)
        fleet.move(1, Point(-34.6, -58.4))  # Far from everyone.
        fleet.settle()
        stories.check_paper_group(fleet, [1])


def test_a_crowd_outlives_its_founder_heads_and_keeper_until_one_is_left(queries):
    with fleet_of(HOMES[:1] * NODES, PLACES, "-k", K) as fleet:
        assert all(answer["features"] for answer in fleet.ask_all())

        victims = stories.key_nodes(fleet)
        before = stories.selves(fleet, victims)
        fleet.stop(victims)
        stories.recovery_s(fleet, fleet.live, time.monotonic())
        atlas_stories.newcomer_s(fleet, HOMES[1])

        for node in victims:
            fleet.fork(node)
        assert stories.selves(fleet, victims) == before
        fleet.settle()
        atlas_stories.check_each_square_once(fleet)
        stories.check_no_position_leaks(fleet)
        atlas_stories.check_restart_alone(fleet, 1, queries)


def test_damaged_tiles_are_mended_and_too_few_still_answer():
    with fleet_of(HOMES[:K], Scene().places, "-k", K) as fleet:
        queries = atlas_stories.NewQueries(fleet.truth.places, Scene().random)
        atlas_stories.check_damaged_tiles(fleet, 1, queries)
        fleet.settle()
        atlas_stories.check_too_few(fleet, queries, FAR_TOWN)
