"""What the fetcher needs of a location service."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.sphere import Box


class Places(NamedTuple):
    """Every selected place that touches a box. A few just outside it may be among them."""

    features: list[Feature]
    left_out: tuple[str, ...] = ()  # The id and fault of each malformed feature; safe to show.


class Fetched(NamedTuple):
    """A reply. Parsed, it takes many times the room, so that is left until it can be cut."""

    parse: Callable[[], Places]
    caveat: str | None = None  # What the service cannot tell, for the receipt.
    validator: str | None = None  # Opaque. It makes the next fetch of this box conditional.
    fresh_s: float | None = None  # How long the service wants to be left unasked about this box.

    @property
    def features(self) -> list[Feature]:
        return self.parse().features


class TooLarge(Exception):
    """The box holds too much, or more than can be proved whole. Ask for its parts instead."""


class Busy(Exception):
    """The service is to be left alone for `wait_s`, whatever the box."""

    def __init__(self, wait_s: float, message: str) -> None:
        super().__init__(message)
        self.wait_s, self.message = wait_s, message


class Provider(Protocol):
    at_once: int  # The most simultaneous fetches that the service's rules allow.

    async def fetch(
        self, selection: Selection, box: Box, validator: str | None = None
    ) -> Fetched | None:
        """Make one attempt, and return None if nothing has changed since `validator`.

        Raise `TooLarge`, `Busy` or `ProviderFailed`. The caller owns order, retries and deadlines.
        """
