"""A layer's selection on the command line: `KEY[=VALUE] ...`."""

from collections.abc import Sequence

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Selection


def parse_selection(words: Sequence[str]) -> Selection:
    """`KEY` and `KEY=*` both stand for any value."""
    pairs: dict[str, str | None] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if key.endswith("!") or "~" in key or "|" in text:
            raise BadInput(
                "a layer takes KEY or KEY=VALUE, and not the !=, ~ or | of a query. "
                "Give the KEY alone, which keeps every value of it"
            )
        value = text if equals and text != "*" else None
        if pairs.setdefault(key, value) != value:
            raise BadInput("one KEY is given two values. Make a layer of each, or give KEY alone")
    return tuple(sorted(pairs.items()))


def selection_words(selection: Selection) -> list[str]:
    return [key if value is None else f"{key}={value}" for key, value in selection]
