"""Interpret one HTTP reply: its JSON, its errors, and what it says about asking again."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
import msgspec

from kdpnode.errors import ProviderFailed
from kdpnode.providers.provider import Busy
from kdpnode.providers.service import Service
from kdpnode.providers.text import excerpt

MAX_WAIT_S = 86_400.0  # Keeps an absurd header from disabling a provider for good.
MAX_ERROR_BYTES = 65_536  # Of an error's body, searched for its cause.

BAD_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)

# Servers written in Python, C and Swift print these for a missing number. JSON has no such words.
_NOT_A_NUMBER = re.compile(rb"(?<=[:,\[\s])-?(?:NaN|nan|Infinity|inf)(?=\s*[,\]}])")
_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)', re.DOTALL)
# A whole character is matched too, so that neither of its halves is taken for a lone one.
_ESCAPE = re.compile(rb"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))")
_CONDITION = re.compile(r"(If-None-Match|If-Modified-Since): ([!-~][ -~]{0,199})")
_MAX_AGE = re.compile(r"(?:^|[ ,])max-age=(\d+)", re.ASCII | re.IGNORECASE)
# Where OGC, RFC 9457, ArcGIS, Open-Meteo and FastAPI put an error's words.
_CAUSE_KEYS = ("description", "detail", "error", "message", "reason", "msg")

T = TypeVar("T")


@dataclass(frozen=True, slots=True, repr=False)
class Reply:
    service: Service
    url: httpx.URL
    status: int
    headers: httpx.Headers
    body: bytes
    keyed: bool  # Whether the request carried an API key.

    def decode(self, decoder: msgspec.json.Decoder[T]) -> T:
        """Return the content of a good reply, and raise the cause of any other."""
        if self.status not in (200, 203):  # MET Norway's 203 marks a product that is to be retired.
            raise self._error(self.status)
        with suppress(*BAD_JSON):
            return decoder.decode(self.body)
        with suppress(*BAD_JSON):
            return decoder.decode(_as_strict_json(self.body))
        match self._json():
            case {"error": {"code": int(code)}} if 400 <= code < 600:  # ArcGIS, under HTTP 200.
                raise self._error(code)
        if self.body.lstrip().startswith(b"<"):
            raise self.complaint("sent a web page instead of JSON")
        raise self.service.failure("sent a reply that is cut short or is not the JSON expected")

    def complaint(self, cause: str, words: str | None = None) -> ProviderFailed:
        """Make a failure that quotes `words`, by default the reply's own."""
        # A service may repeat a key in any encoding, or in part, so no scrubbing would be sure.
        quote = "" if self.keyed else excerpt(self._cause() if words is None else words)
        return self.service.failure(f"{cause}: “{quote}”" if quote else cause)

    def raise_if_busy(self) -> None:
        if self.status in (429, 503, 504) or (self.status >= 400 and "retry-after" in self.headers):
            raise self._error(self.status)

    def validator(self, *, min_age_s: float = 1) -> str | None:
        """Return the header that makes the same request conditional (RFC 9110, 13.1).

        A date is used only if it is `min_age_s` old: data can change twice within its second.
        """
        modified_in_s = self._seconds_until("last-modified")
        if "etag" in self.headers:
            line = f"If-None-Match: {self.headers['etag']}"
        elif modified_in_s is not None and -modified_in_s >= min_age_s:
            line = f"If-Modified-Since: {self.headers['last-modified']}"
        else:
            return None
        return line if conditional_headers(line) else None

    def fresh_s(self) -> float | None:
        """Return how much longer the reply is fresh, if it says (RFC 9111, 4.2.1)."""
        if max_age := _MAX_AGE.search(self.headers.get("cache-control", "")):
            return _bounded(float(max_age[1]))
        left_s = self._seconds_until("expires")
        return None if left_s is None else _bounded(left_s)

    def _error(self, code: int) -> ProviderFailed | Busy:
        cause = f"answered HTTP {code} {httpx.codes.get_reason_phrase(code)}".rstrip()
        if code in (401, 403, 498, 499):  # The last two are ArcGIS's, for a token.
            cause += f" (check the key file keys/{self.service.name} on the device that fetches)"
        failure = self.complaint(cause)
        asked = self.headers.get("retry-after", "")
        if not asked and code not in (429, 503, 504):
            return failure
        asked_s = float(asked) if asked.isdecimal() else self._seconds_until("retry-after") or 0
        return Busy(max(_bounded(asked_s), self.service.policy.min_wait_s), str(failure))

    def _seconds_until(self, header: str) -> float | None:
        """Measure a date from the server's own clock, since ours may differ."""
        try:
            sent = self.headers.get("date")
            now = parsedate_to_datetime(sent) if sent else datetime.now(UTC)
            return (parsedate_to_datetime(self.headers.get(header, "")) - now).total_seconds()
        except (ValueError, TypeError, OverflowError):
            return None

    def _json(self) -> Any:
        with suppress(*BAD_JSON):
            return msgspec.json.decode(self.body[:MAX_ERROR_BYTES])

    def _cause(self) -> str:
        value = self._json()
        if value is None:
            return self.body[:MAX_ERROR_BYTES].decode(errors="replace")
        while isinstance(value, list | dict) and value:
            if isinstance(value, list):
                value = value[0]
            else:
                causes = [value[key] for key in _CAUSE_KEYS if value.get(key) not in (None, True)]
                value = causes[0] if causes else ""
        return value if isinstance(value, str) else ""


def conditional_headers(validator: str | None) -> dict[str, str]:
    """Undo `Reply.validator`. Anything else makes the request unconditional."""
    line = _CONDITION.fullmatch(validator or "")
    return {line[1]: line[2].rstrip()} if line else {}


def _bounded(seconds: float) -> float:
    return min(max(seconds, 0), MAX_WAIT_S)


def _as_strict_json(body: bytes) -> bytes:
    """Drop a byte-order mark, and write null for NaN and U+FFFD for half a character."""
    body = body.removeprefix(b"\xef\xbb\xbf")
    body = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], body)
    strict, start = bytearray(), 0
    if _NOT_A_NUMBER.search(body):
        for string in _STRING.finditer(body):
            strict += _NOT_A_NUMBER.sub(b"null", body[start : string.start()]) + string[0]
            start = string.end()
    return bytes(strict) + _NOT_A_NUMBER.sub(b"null", body[start:])
