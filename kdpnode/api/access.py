"""Decide what a request on the node's loopback port may do: by its host, token and origin."""

from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress

from kdpnode.api.loopback import check_host, stored_token
from kdpnode.api.parser import Request
from kdpnode.api.problems import Unauthorized, WrongOrigin, WrongScope
from kdpnode.api.routing import Response
from kdpnode.api.tokens import Scope, Token, digest, read_tokens, tokens_file
from kdpnode.storage.home import Home

# Whatever is not here needs the home's own token.
SCOPES: dict[tuple[str, str], Scope] = {
    ("GET", "/v1/query"): "query",
    ("POST", "/v1/query"): "query",
    ("GET", "/v1/watch"): "query",
    ("POST", "/v1/watch"): "query",
    ("GET", "/v1/categories"): "query",
    ("GET", "/v1/point"): "query",
    ("GET", "/v1/openapi.json"): "query",
    ("GET", "/ogc"): "query",
    ("PUT", "/v1/position"): "position",
    ("POST", "/v1/owntracks"): "position",
    ("POST", "/v1/gpslogger"): "position",
    ("GET", "/metrics"): "metrics",
}
_PREFLIGHT = (
    ("Access-Control-Allow-Methods", "GET, POST, PUT"),
    ("Access-Control-Allow-Headers", "Authorization, Content-Type"),
    ("Access-Control-Allow-Private-Network", "true"),
    ("Access-Control-Max-Age", "600"),
)


class Access:
    """Tokens are compared by digest, so the time that a lookup takes tells nothing of them."""

    def __init__(self, home: Home, hosts: Collection[str] = ()) -> None:
        self._home, self._hosts = home, hosts
        self._own = digest(stored_token(home.token_file).encode())
        self._scraper = digest(stored_token(home.metrics_token_file).encode())
        self._file = tokens_file(home)
        self._file_version: object = None
        self._named: dict[str, Token] = {}

    def guard(self, request: Request) -> Response | None:
        check_host(request, self._hosts)
        self._follow_file()
        origin = request.headers.get(b"origin", b"").decode("latin-1")
        if origin and any(origin in token.origins for token in self._named.values()):
            request.reply_headers = (("Access-Control-Allow-Origin", origin), ("Vary", "Origin"))
        if origin and request.method == "OPTIONS":  # A browser's preflight carries no token.
            if not request.reply_headers:
                raise _wrong_origin()
            return Response(status=204, headers=_PREFLIGHT)

        scheme, _, credentials = request.headers.get(b"authorization", b"").partition(b" ")
        bearer = scheme.lower() == b"bearer"
        offered = digest(credentials.strip() if bearer else _basic_token(scheme, credentials))
        if token := self._named.get(offered):
            if origin and origin not in token.origins:
                request.reply_headers = ()
                raise _wrong_origin()
            _check_scope(request, token)
        elif offered == self._own or (offered == self._scraper and request.path == "/metrics"):
            request.reply_headers = ()
            if origin and not bearer:  # A browser remembers a password, and sends it for any page.
                raise _wrong_origin()
        else:
            # Some apps send a password only when challenged. In a web page that opens a dialog.
            basic = () if bearer or origin else ('Basic realm="kdpnode"',)
            raise Unauthorized(
                "send a token as Authorization: Bearer TOKEN, or as a Basic password",
                challenges=(*basic, "Bearer"),
            )
        return None

    def _follow_file(self) -> None:
        """A token is valid from the moment of its creation to that of its revocation."""
        try:
            found = self._file.stat()
            version = found.st_ino, found.st_mtime_ns, found.st_size
        except FileNotFoundError:
            version = None
        if version != self._file_version:
            self._named = {token.sha256: token for token in read_tokens(self._home)}
            self._file_version = version


def _basic_token(scheme: bytes, credentials: bytes) -> bytes:
    """Return the password, or the user's name if there is none."""
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            user, _, password = b64decode(credentials.strip(), validate=True).partition(b":")
            return password or user
    return b""


def _check_scope(request: Request, token: Token) -> None:
    method = "GET" if request.method == "HEAD" else request.method
    needed = SCOPES.get((method, "/ogc" if request.path.startswith("/ogc/") else request.path))
    if needed not in token.scopes:
        needs = f"the scope {needed}" if needed else "the home's own token, or another method"
        raise WrongScope(f"this token is for {' and '.join(token.scopes)}; this needs {needs}")


def _wrong_origin() -> WrongOrigin:
    return WrongOrigin("a web page needs a token for its origin: kdp token create --origin URL")
