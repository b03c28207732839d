from kdpnode.identity.charter import Charter
from kdpnode.overlay.keys import ZERO, to_key
from kdpnode.privacy.rules import CohortRules, PlaceRules
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Member, View

CHARTER = Charter(network=ZERO, version=1, k=4, alpha=2)
COHORT, PLACE = CohortRules(lambda: CHARTER), PlaceRules(lambda: CHARTER)


def key(number):
    return to_key(number << 120)


def member(number, placed=True):
    return Member(Contact(key(number), ""), key(number), placed=placed)


def view(members):
    return View(ZERO, ZERO, 1, 0, tuple(members))


def cut(rules, members):
    return rules.cut(view(members), members)


def test_a_place_cluster_splits_at_the_roundest_key_that_leaves_more_than_alpha_on_each_side():
    members = [member(number) for number in (1, 2, 9, 15, 130, 140)]
    assert cut(PLACE, members) == key(12)
    assert cut(PLACE, members[:5]) is None


def test_a_cohort_splits_only_in_the_middle_and_only_into_halves_that_will_last():
    low, high = [member(n) for n in range(20)], [member(128 + n) for n in range(5)]
    assert cut(COHORT, low + high) == key(128)
    assert cut(COHORT, low + high[:4]) is None
    assert cut(COHORT, low + [member(128 + n, placed=n > 0) for n in range(5)]) is None


def test_a_cohort_does_not_split_into_halves_of_under_three_however_small_k_is():
    rules = CohortRules(lambda: Charter(network=ZERO, version=1, k=1))
    members = [member(number) for number in (0, 1, 2, 128, 129, 130)]
    assert cut(rules, members) == key(128)
    assert cut(rules, members[1:]) is None
