"""Failures that a user can meet. Each message names the cause and, where there is one, the remedy.

No message may hold a position: errors travel to logs and, from a head, to other peers.
"""

from typing import ClassVar


class KdpError(Exception):
    """An expected failure. The API reports `slug` as its problem type, with `status`."""

    slug: ClassVar[str] = "failed"
    status: ClassVar[int] = 500
    title: ClassVar[str] = "The operation failed"


class BadInput(KdpError, ValueError):
    slug, status, title = "bad-request", 400, "The request is not valid"


class UnknownProvider(KdpError):
    slug, status, title = "unknown-provider", 400, "The charter has no such provider"


class NotAMember(KdpError):
    slug, status, title = "not-a-member", 403, "This device's certificate is not valid"


class NoPosition(KdpError):
    slug, status, title = "no-position", 409, "The node has no fresh position"


class AnswerTooLarge(KdpError):
    slug, status, title = "answer-too-large", 422, "Too many places match"


class BeyondAtlas(KdpError):
    slug, status, title = "beyond-atlas", 422, "The atlas does not cover this query"


class TooManyQueries(KdpError):
    slug, status, title = "too-many-queries", 429, "Queries are coming too fast"


class ProviderFailed(KdpError):
    slug, status, title = "provider-failed", 502, "The provider failed"


class TooFewPeers(KdpError):
    slug, status, title = "too-few-peers", 503, "There are too few peers to hide among"


class Repairing(KdpError):
    slug, status, title = "repairing", 503, "The network is still repairing"


class AtlasLoading(KdpError):
    slug, status, title = "atlas-loading", 503, "The atlas is still loading"


class NotCovered(KdpError):
    slug, status, title = "not-covered", 503, "The reply does not cover this device"


def error_for(slug: str, detail: str) -> KdpError:
    """Rebuild an error that crossed a socket."""
    kinds = {kind.slug: kind for kind in KdpError.__subclasses__()}
    return kinds.get(slug, KdpError)(detail)
