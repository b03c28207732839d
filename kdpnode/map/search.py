"""Answer the search box, and suggest how its text might go on."""

import re
from contextlib import suppress
from typing import Annotated

import trio
from msgspec import Meta, Struct

from kdpnode.client import AsyncClient
from kdpnode.client.queries import make_query
from kdpnode.errors import BadInput, KdpError
from kdpnode.schema import MAX_NEAREST, MAX_TEXT_LENGTH, MAX_WITHIN_M, Answer, Near
from kdpnode.schema.conditions import condition_text, parse_condition, split_terms
from kdpnode.search.folding import fold

MAX_TYPED = 1000
SUGGESTED_KINDS = 6
SUGGESTED_NAMES = 4
PATIENCE_S = 2.0  # A query may wait for tiles, but a suggestion is no use by then.

_TERM = re.compile(r'(?:\\.?|"[^"]*"?|[^\s"\\])+', re.DOTALL)
_QUOTE = re.compile(r'(\\.)|"', re.DOTALL)


class Typed(Struct, forbid_unknown_fields=True, kw_only=True):
    text: Annotated[str, Meta(max_length=MAX_TYPED)]
    provider: str | None = None


class Search(Typed, kw_only=True):
    open_now: bool = False
    within_m: Annotated[float, Meta(gt=0, le=MAX_WITHIN_M)] | None = None
    nearest: Annotated[int, Meta(ge=1, le=MAX_NEAREST)] | None = None
    near: Near | None = None


class Result(Struct):
    filter: dict[str, str]  # Under `paper`, the head is told this, and so is Overpass.
    answer: Answer


class Suggestion(Struct):
    text: str  # For the whole box.
    label: str
    places: int | None = None
    distance_m: float | None = None


def terms_of(text: str) -> list[str]:
    """Split at spaces outside double quotes. An apostrophe is part of a name."""
    return [term for each in _TERM.findall(text) if (term := _QUOTE.sub(r"\1", each))]


async def search(client: AsyncClient, asked: Search) -> Result:
    conditions, words = split_terms(terms_of(asked.text))
    pairs: dict[str, str] = {}
    where = []
    for text in conditions:
        key, values, contains, negated = parse_condition(text)
        if len(values) == 1 and not (contains or negated or key in pairs):
            pairs[key] = values[0]
        else:
            where.append(text)
    query = make_query(
        pairs,
        where=where,
        text=words,
        open_now=asked.open_now,
        within_m=asked.within_m,
        nearest=asked.nearest,
        near=asked.near,
        provider=asked.provider,
        describe=True,
        explain=True,
    )
    return Result(pairs, await client.query(query))


async def suggest(client: AsyncClient, typed: Typed) -> list[Suggestion]:
    """Complete the last term. Half a condition is no error, so nothing here is refused."""
    last = [*_TERM.finditer(typed.text)][-1:]
    start = last[0].start() if last and last[0].end() == len(typed.text) else len(typed.text)
    before, term = typed.text[:start], "".join(terms_of(typed.text[start:]))
    found: list[Suggestion] = []
    with trio.move_on_after(PATIENCE_S), suppress(KdpError):
        if term or not before.strip():
            found += await _kinds(client, before, term, typed.provider)
        with suppress(BadInput):
            conditions, words = split_terms(terms_of(typed.text))
            if words and len(words) > 1 and not conditions:
                found += await _names(client, words, typed.provider)
    return found


async def _kinds(
    client: AsyncClient, before: str, term: str, provider: str | None
) -> list[Suggestion]:
    """Offer kinds of place and then keys, or after `KEY=` that key's values."""
    key, sign, begun = term.rpartition("=")
    categories = await client.categories(key or None, provider=provider)
    offers = [
        (each.value, condition_text(key, each.value) if sign else _word(each.value), each.count)
        for each in categories.values
        if each.value
    ]
    if term and not sign:
        keys = categories.keys
        offers += [(each.key, condition_text(each.key, None)[:-1], each.count) for each in keys]
    begins = re.compile(rf"(^|[\W_]){re.escape(fold(begun))}")
    found: dict[str, Suggestion] = {}
    for word, completed, count in offers:
        if len(found) < SUGGESTED_KINDS and begins.search(fold(word)):
            text = before + _quoted(completed) if sign else before + completed
            found.setdefault(text, Suggestion(text, completed, places=count))
    return list(found.values())


async def _names(client: AsyncClient, words: str, provider: str | None) -> list[Suggestion]:
    containing = f"name~{condition_text('', words)[1:]}"
    found: dict[str, Suggestion] = {}
    for place in await client.query(where=containing, nearest=30, provider=provider):
        name = place.properties.get("name")
        typable = isinstance(name, str) and name.isprintable() and len(name) <= MAX_TEXT_LENGTH
        if name and typable and len(found) < SUGGESTED_NAMES:
            found.setdefault(name, Suggestion(_word(name), name, distance_m=place.distance_m))
    return list(found.values())


def _word(text: str) -> str:
    """Write text so that the box reads it as words, never as a condition."""
    return re.sub(r'[\\=~<>|*"]', r"\\\g<0>", text)


def _quoted(condition: str) -> str:
    key, _, value = re.sub(r'(\\.)|"', lambda found: found[1] or r"\"", condition).partition("=")
    return f'{key}="{value}"' if re.search(r"\s", value) else f"{key}={value}"
