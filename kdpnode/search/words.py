"""Read a query's `text`: alternatives joined by "or", each a list of terms that must all match."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from kdpnode.errors import BadInput
from kdpnode.schema.conditions import Condition
from kdpnode.search.folding import fold, spaced
from kdpnode.search.kinds import KINDS

MAX_WORDS = 12

_FILLER = re.compile(r"^((a|an|any|the|nearest|closest) )+| (places?|near me|near here|nearby)$")
# Thai, Lao, Tibetan, Burmese, Khmer, kana, Chinese and Korean: a word need not start after a space.
_UNSPACED = (
    ("\u0e00", "\u109f"),
    ("\u1780", "\u17ff"),
    ("\u3040", "\ud7af"),
    ("\U00020000", "\U0003ffff"),
)
_LONGEST_PHRASE = 3
_LONGEST_TYPO = 32  # Letters. The pattern grows with the square of this.


class Typo(NamedTuple):
    """The spellings one slip away from a word."""

    needles: tuple[bytes, ...]  # Each such spelling has one of these, and they are quick to find.
    pattern: re.Pattern[str]


class Term(NamedTuple):
    """A word or a phrase. It matches a place in any of these ways. See `vocabulary` for needles."""

    in_kinds: tuple[bytes, ...]
    in_names: bytes
    names_only_without_kind: bool = False
    conditions: tuple[Condition, ...] = ()
    typo: Typo | None = None


Words: TypeAlias = tuple[tuple[Term, ...], ...]


@lru_cache(maxsize=64)
def parse_words(text: str, typos: bool) -> Words:
    """With `typos`, each word that is no known kind may have one letter wrong, lost or swapped."""
    words = spaced(fold(text)).replace("_", " ").split()
    if not 0 < len(words) <= MAX_WORDS:
        raise BadInput(f"text must have from 1 to {MAX_WORDS} words")
    alternatives = [_FILLER.sub("", part).split() for part in " ".join(words).split(" or ")]
    return tuple(tuple(_terms(alternative, typos)) for alternative in alternatives)


def _terms(words: list[str], typos: bool) -> Iterator[Term]:
    at = 0
    while at < len(words):
        for end in range(min(len(words), at + _LONGEST_PHRASE), at, -1):
            phrase = " ".join(words[at:end])
            if known := next((form for form in _forms(phrase) if form in KINDS), None):
                # Beside other words it may be part of a name, as in "bank of china".
                sells = at > 0 and known in ("shop", "store")  # A kebab shop is no `shop=*`.
                meant = [known, "food"] if sells else [known]
                yield _kind_term(phrase, meant, alone=end - at == len(words))
                break
        else:
            yield _other_term(words[at], typos)
        at = end


def _kind_term(phrase: str, known: list[str], *, alone: bool) -> Term:
    values = {value for name in known for value in KINDS[name].values}
    if values:  # Other data may use the very word that was typed.
        values |= {form for each in (phrase, *known) for form in (each, each.replace(" ", "_"))}
    conditions = tuple(condition for name in known for condition in KINDS[name].conditions)
    needles = tuple(f" {value} ".encode() for value in sorted(values))
    if in_name := next(filter(None, (KINDS[name].in_name for name in known)), None):
        return Term(needles, in_name.encode(), False, conditions)
    return Term(needles, f" {phrase} ".encode(), alone, conditions)


def _other_term(word: str, typos: bool) -> Term:
    unspaced = any(first <= letter <= last for letter in word for first, last in _UNSPACED)
    # A long word may be inside a compound, a shorter one starts a word, and a letter stands alone.
    needle = word if unspaced or len(word) > 4 else f" {word}" if len(word) > 2 else f" {word} "
    ends = [(" ", " "), (" ", "_"), ("_", " "), ("_", "_")]
    in_kinds = tuple(
        f"{a}{form}{b}".encode() for form in [*_forms(word), f"{word}s"] for a, b in ends
    )
    if not typos or not (3 if unspaced else 4) <= len(word) <= _LONGEST_TYPO or word.isdigit():
        return Term((word.encode(),) if unspaced else in_kinds, needle.encode())
    slips = "|".join(_slips(word))
    close = re.compile(slips).fullmatch
    meant = _kind_term(word, [k for k in KINDS if close(k) or close(k + "s")], alone=True)
    start, end = ("", "") if unspaced else (" ", " " if len(word) < 6 else "")
    half = len(word) // 2
    swapped = word[: half - 1] + word[half] + word[half - 1] + word[half + 1 :]
    needles = tuple(text.encode() for text in (start + word[:half], word[half:] + end, swapped))
    typo = Typo(needles, re.compile(f"{start}({slips}){end}"))
    return Term(in_kinds + meant.in_kinds, needle.encode(), False, meant.conditions, typo)


def _slips(word: str) -> Iterator[str]:
    """Yield patterns for the word with one letter changed, dropped, added, or swapped."""
    for at in range(len(word)):
        before, after = re.escape(word[:at]), re.escape(word[at + 1 :])
        yield f"{before}[^ ]?{after}"
        yield f"{before}.{re.escape(word[at:])}"
        yield re.escape(word[:at] + word[at : at + 2][::-1] + word[at + 2 :])
    yield re.escape(word) + "[^ ]"


def _forms(phrase: str) -> list[str]:
    """Return a phrase, and what its singular may be."""
    endings = ("s", ""), ("es", ""), ("ies", "y")
    singulars = [
        phrase.removesuffix(plural) + singular
        for plural, singular in endings
        if phrase.endswith(plural) and len(phrase) > 3 and not phrase.endswith("ss")
    ]
    return [phrase, *singulars]
