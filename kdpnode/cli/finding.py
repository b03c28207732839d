"""One line of `kdp doctor`."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    """`unknown` means that the check could not be made, which is not a fault."""

    check: str
    state: Literal["ok", "warn", "fail", "unknown"]
    detail: str
    remedy: str | None = None
