"""Read a URL's parameters and JSON bodies. An error never repeats a value: it may be a position."""

import re
from codecs import BOM_UTF8
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec

from kdpnode.errors import BadInput

MAX_PARAMETERS = 32

T = TypeVar("T")


def pairs_of(encoded: bytes) -> list[tuple[str, str]]:
    try:
        return parse_qsl(
            encoded.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_PARAMETERS
        )
    except ValueError:
        raise BadInput(f"a URL may have at most {MAX_PARAMETERS} parameters, in UTF-8") from None


def parameters_of(encoded: bytes, *, only: tuple[str, ...] | None = None) -> dict[str, str]:
    """Refuse a name that is given two values, or that is not among `only`."""
    parameters: dict[str, str] = {}
    for name, value in pairs_of(encoded):
        if only is not None and name not in only:
            takes = f"only {' and '.join(only)}" if only else "no parameters"
            raise BadInput(f"{shown(name)} is not understood; this request takes {takes}")
        set_once(parameters, name, value)
    return parameters


def set_once(values: dict[str, Any], name: str, value: Any) -> None:
    if values.setdefault(name, value) != value:
        raise BadInput(f"{shown(name)} is given twice, with different values")


def from_json(body: bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(body.removeprefix(BOM_UTF8), type=kind)
    except msgspec.ValidationError as error:
        raise _invalid(what, error) from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise BadInput(f"the {what} is not valid JSON in UTF-8") from None
    except RecursionError:
        raise BadInput(f"the {what} is nested too deeply") from None


def from_text(values: dict[str, Any], kind: type[T], what: str) -> T:
    """Build `kind` from values in which numbers and booleans may be spelt as text."""
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _invalid(what, error) from None


def shown(name: str) -> str:
    """Quote a name from the request, without the digits that might be a coordinate."""
    return repr(re.sub(r"\d", "#", name[:40]))


def _invalid(what: str, error: msgspec.ValidationError) -> BadInput:
    # msgspec quotes no coordinate, unless it is the name of an unknown field.
    before, unknown, name = str(error).partition("unknown field ")
    cause = f"an unknown field, {shown(name.partition('` - at')[0].strip('`'))}" if unknown else ""
    return BadInput(f"the {what} is not valid: {before}{cause}")
