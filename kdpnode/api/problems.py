"""Errors as RFC 9457 problem documents, and the causes that only HTTP has."""

from kdpnode.errors import KdpError
from kdpnode.schema import Problem

MEDIA_TYPE = "application/problem+json"
TYPE_PREFIX = "urn:kdpnode:problem:"


def problem_for(error: KdpError) -> Problem:
    return Problem(TYPE_PREFIX + error.slug, error.title, error.status, str(error))


class Unauthorized(KdpError):
    slug, status, title = "unauthorized", 401, "The token is missing or wrong"

    def __init__(self, detail: str, challenges: tuple[str, ...] = ("Bearer",)) -> None:
        super().__init__(detail)
        self.challenges = challenges  # For WWW-Authenticate.


class WrongHost(KdpError):
    slug, status, title = "wrong-host", 403, "The request is addressed to another host"


class WrongOrigin(KdpError):
    slug, status, title = "wrong-origin", 403, "The token is not for this web page's origin"


class WrongScope(KdpError):
    slug, status, title = "wrong-scope", 403, "The token does not allow this request"


class NotFound(KdpError):
    slug, status, title = "not-found", 404, "There is no such path"


class MethodNotAllowed(KdpError):
    slug, status, title = "method-not-allowed", 405, "The path does not take this method"


class RequestTimeout(KdpError):
    slug, status, title = "request-timeout", 408, "The request came too slowly"


class BodyTooLarge(KdpError):
    slug, status, title = "body-too-large", 413, "The body is too large"


class HeadersTooLarge(KdpError):
    slug, status, title = "headers-too-large", 431, "The URL and headers are too large"


class TooManyConnections(KdpError):
    slug, status, title = "too-many-connections", 503, "Too many connections are open"
