"""Say what to try after an empty answer."""

from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches

from kdpnode.schema.conditions import Condition, condition_text
from kdpnode.schema.queries import MAX_WITHIN_M
from kdpnode.search.categories import Census
from kdpnode.search.finder import Finder, Finding
from kdpnode.search.folding import fold
from kdpnode.search.keys import is_kind
from kdpnode.search.selector import Selector
from kdpnode.tiles.lines import feature_of

_EXAMPLES = 8
_LONGEST_QUOTE = 60
_MOST_SPELLINGS = 5000


def hints(finder: Finder, searched_m: float, census: Callable[[], Census]) -> Iterator[str]:
    if finder.open_at is not None:
        any_hours = finder._replace(open_at=None).all_within(searched_m)
        if count := len(any_hours.ranked.places):
            yield f"{count:,} would match, but none is known to be open then."
    farther = _nearest(finder)
    if farther is None and finder.selector.text is not None:
        farther = _nearest(finder._replace(selector=finder.selector._replace(typos=True)))
    if farther:
        yield _describe(farther)
    elif finder.open_at is None or not _nearest(finder._replace(open_at=None)):
        yield from _why_none(finder._replace(open_at=None), census())


def _nearest(finder: Finder) -> Finding | None:
    finding = finder.nearest(1, MAX_WITHIN_M)
    return finding if len(finding.ranked.places) else None


def _describe(finding: Finding) -> str:
    name = feature_of(finding.pool.stubs(finding.ranked.places)[0]).properties.get("name")
    length_m = finding.searched_m
    distance = f"{length_m:.0f} m" if length_m < 999.5 else f"{length_m / 1000:.1f} km"
    named = f"{_short(name)}, " if name and isinstance(name, str) else ""
    return f"The nearest match that this device holds is {named}{distance} away."


def _why_none(finder: Finder, census: Census) -> Iterator[str]:
    if not census.places:
        yield f"The provider has no data at all within {census.searched_m / 1000:.3g} km."
        return
    conditions, text = finder.selector.conditions, finder.selector.text
    hopeless = [c for c in conditions if not _nearest(finder._replace(selector=Selector((c,))))]
    for condition in hopeless[:3]:
        yield from _about(condition, census)
    if text is not None and not _nearest(finder._replace(selector=Selector((), text, True))):
        kinds = list(dict.fromkeys(kind.value or "" for kind in census.kinds()))
        yield f"No name or kind of place is like {_short(text)}."
        if "open" in fold(text).split():
            yield "Opening hours are not a word to search by. Ask with --open-now."
        elif close := _closest(text, kinds):
            yield f"Did you mean {_short(close)}?"
        elif kinds:
            yield f"Common kinds here: {_listed(kinds)}."
    elif not hopeless:
        yield "Each condition matches some place, but no place matches them all."


def _about(condition: Condition, census: Census) -> Iterator[str]:
    key, keys = condition.key, [key for key, _ in census.keys.most_common()]
    if key not in census.keys:
        yield f"No place near here has the key {_short(key)}. The commonest are: {_listed(keys)}."
        if close := _closest(key, keys):
            yield f"Did you mean the key {_short(close)}?"
            return
    values = [value for value, _ in census.values(key).most_common(_MOST_SPELLINGS)]
    for wanted in () if condition.negated else condition.values[:3]:
        if close := _closest(wanted, values):
            yield f"Did you mean {_short(condition_text(key, close))}?"
            return
        for other in filter(is_kind, keys[:20]):
            if wanted in census.values(other):
                yield f"Did you mean {_short(condition_text(other, wanted))}?"
                return
    if values:
        yield f"The commonest values of {_short(key)} here are: {_listed(values)}."


def _closest(text: str, choices: list[str]) -> str | None:
    folded = {fold(choice): choice for choice in reversed(choices) if len(choice) < 100}
    return next((folded[close] for close in get_close_matches(fold(text), folded, 1, 0.75)), None)


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(_short, list(texts)[:_EXAMPLES]))


def _short(text: str) -> str:
    """A provider's text becomes part of a sentence, which must stay one printable line."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text[:_LONGEST_QUOTE])
    return shown + "…" * (len(text) > _LONGEST_QUOTE)
