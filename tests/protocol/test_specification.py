"""The specification names every message, field, limit and timer in the code, and no others."""

import re
from dataclasses import asdict
from pathlib import Path

import msgspec

from kdpnode.atlas.timing import AtlasTiming
from kdpnode.geometry.grid import Square
from kdpnode.identity.charter import Charter
from kdpnode.overlay.rules import RingTiming
from kdpnode.privacy import gate
from kdpnode.privacy.timing import QueryTiming
from kdpnode.transport import limits as local_limits
from kdpnode.wire import limits as shared_limits
from kdpnode.wire.codec import Message, Record
from tests.support.messages import MESSAGES, MODULES

FOLDER = Path(__file__).parents[2] / "protocol"


def page(name):
    return (FOLDER / name).read_text(encoding="utf-8")


def rows(text):
    """Return the first two cells of each table row that starts with a name."""
    return re.findall(r"^\| `(\w+)` \| (.*?) ?\|", text, re.MULTILINE)


def constants(module):
    return {
        name: value for name, value in vars(module).items() if re.fullmatch("[A-Z][A-Z_]+", name)
    }


def test_every_message_and_record_has_its_fields_in_order():
    kinds = {Square, *MESSAGES.values()} | {
        kind
        for module in MODULES
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, Record) and kind not in (Record, Message)
    }
    sections = [text.partition("\n") for text in page("messages.md").split("\n### ")[1:]]
    written = {
        title: [(name, " = " in kind) for name, kind in rows(body)] for title, _, body in sections
    }
    assert written == {
        kind.__name__: [(field.name, not field.required) for field in msgspec.structs.fields(kind)]
        for kind in kinds
    }


def test_every_limit_and_timer_is_stated_with_its_value():
    in_code = constants(shared_limits) | constants(local_limits) | constants(gate)
    in_code |= asdict(RingTiming()) | asdict(QueryTiming()) | asdict(AtlasTiming())
    written = {
        name: tuple(float(number.replace(",", "")) for number in value.split(";"))
        for name, value in rows(page("limits.md"))
    }
    assert written == {
        name: value if isinstance(value, tuple) else (value,) for name, value in in_code.items()
    }


def test_every_field_of_the_charter_is_described():
    assert {name for name, _ in rows(page("identity.md"))} == set(Charter.__struct_fields__)
