import pytest
from msgspec.structs import replace

from kdpnode.overlay.keys import to_key
from kdpnode.overlay.views import sound
from kdpnode.privacy.rules import CohortRules
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Member, Pointer, View


def member(number):
    return Member(Contact(to_key(number), ""), to_key(number))


RULES = CohortRules(lambda: None)
NEXT = Pointer(to_key(8), (member(9).contact,))
VIEW = View(to_key(0), to_key(8), 1, 0, (member(1), member(2)), successors=(NEXT,))
FAULTS = {
    "part of a ring, with no successor": {"successors": ()},
    "alone, with a successor": {"end": to_key(0)},
    "one member twice": {"members": (member(1), member(1))},
    "a member out of range": {"members": (member(1), member(8))},
    "a head out of range that withholds its key": {"members": (replace(member(8), key=b""),)},
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_view_of_the_wrong_shape_is_not_sound(fault):
    assert sound(VIEW, RULES) and not sound(replace(VIEW, **fault), RULES)
