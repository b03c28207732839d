"""Parse conditions such as `cuisine=pizza|kebab`. The CLI, the client and the node all use this.

    KEY=VALUE|VALUE   KEY=*   KEY!=VALUE|VALUE   KEY!=*   KEY~TEXT|TEXT

A backslash makes the next character plain. Whatever looks like another language's syntax is
refused, since matching it literally would find nothing and say nothing.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, NoReturn
from unicodedata import normalize

from kdpnode.errors import BadInput

_FORMS = "KEY=VALUE, KEY=A|B, KEY=*, KEY!=VALUE or KEY~TEXT"
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
_OPERATOR = re.compile(r"!=|=|~")
_SIGN = re.compile(r"[=~<>|*]")


class Condition(NamedTuple):
    """A test of one property. Its text is in Unicode's composed form (NFC)."""

    key: str
    values: tuple[str, ...]  # Any of these. With none, any value that is not empty.
    contains: bool = False
    negated: bool = False


def equals(key: str, value: str | None) -> Condition:
    """Return the condition for a filter's or a selection's pair, which is never read as syntax."""
    return Condition(normalize("NFC", key), () if value is None else (normalize("NFC", value),))


@lru_cache(maxsize=256)
def parse_condition(text: str) -> Condition:
    def refuse(why: str) -> NoReturn:
        raise BadInput(f"cannot read the condition {text!r}: {why}")

    def plain(start: int, end: int) -> str:
        return normalize("NFC", _ESCAPED.sub(r"\1", text[start:end].strip(" ")))

    syntax = _ESCAPED.sub("__", text)  # As long as the text, with only the signs that count.
    operator = _OPERATOR.search(syntax)
    if not operator:
        refuse(f"write {_FORMS}")
    key, rest = syntax[: operator.start()], syntax[operator.end() :]
    contains, negated = operator[0] == "~", operator[0] == "!="
    if not key.strip(" "):
        refuse("it has no key")
    if re.search(r"""[<>!|*\[\]"'^$&]""", key) or rest.startswith(("=", "~", "<", ">", "!")):
        refuse(f"write {_FORMS}")
    if rest.strip(" ") == "*" and not contains:
        return Condition(plain(0, operator.start()), (), negated=negated)
    if "*" in rest or (contains and re.search(r"^\^|\$$|\[.*\]", rest)):
        refuse(r"there are no patterns; KEY~TEXT finds part of a value, and \* is a plain *")
    if re.search(r"[=~\\]", rest):
        refuse(r"give each condition apart, or write \=, \~ or \\ for the plain sign")
    if re.fullmatch(r"""(["']).*\1""", rest):
        refuse("leave out the quotes round the value")
    bars = [operator.end() + bar.start() for bar in re.finditer(r"\|", rest)]
    starts = [operator.end(), *(bar + 1 for bar in bars)]
    values = [plain(start, end) for start, end in zip(starts, [*bars, len(text)], strict=True)]
    if "" in values:
        refuse("a value is empty; KEY!=* finds the places that have none")
    return Condition(plain(0, operator.start()), tuple(dict.fromkeys(values)), contains, negated)


def split_terms(terms: Iterable[str]) -> tuple[list[str], str | None]:
    """Sort what a person typed into a query's `where` and `text`."""
    where, words = [], []
    for term in terms:
        if _SIGN.search(_ESCAPED.sub("", term)):
            parse_condition(term)
            where.append(term)
        else:
            words.append(_ESCAPED.sub(r"\1", term))
    return where, " ".join(words) or None


def condition_text(key: str, value: str | None) -> str:
    """Write a pair so that `parse_condition` reads it back."""
    name = re.sub(r"""[\\=~<>!|*\[\]"'^$&]""", r"\\\g<0>", key)
    text = "*" if value is None else re.sub(r"""[\\=~|*]|^[<>!"']""", r"\\\g<0>", value)
    return f"{name}={text}"
