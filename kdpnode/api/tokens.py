"""Named tokens for apps, each with its scopes and web origins. Only their digests are stored.

The command line imports this module, so it stays light.
"""

import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal, TypeAlias
from urllib.parse import urlsplit

from msgspec import Struct

from kdpnode.errors import BadInput, KdpError
from kdpnode.storage.home import Home
from kdpnode.storage.private import load, locked, save

Scope: TypeAlias = Literal["query", "position", "metrics"]

MAX_TOKENS = 100
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Token(Struct, frozen=True):
    name: str
    scopes: tuple[Scope, ...]
    origins: tuple[str, ...]
    created: str  # RFC 3339.
    sha256: str


class _Stored(Struct):
    tokens: list[Token]
    format: int = 1


def new_token() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: bytes) -> str:
    return sha256(secret).hexdigest()


def tokens_file(home: Home) -> Path:
    return home.path / "tokens.json"


def read_tokens(home: Home) -> list[Token]:
    stored = load(tokens_file(home), _Stored)
    return stored.tokens if stored else []


def create_token(home: Home, name: str, scopes: Iterable[Scope], origins: Iterable[str]) -> str:
    """Return the new token, which cannot be read again."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise BadInput("a token's name is up to 64 letters, digits, dots and dashes")
    secret = new_token()
    token = Token(
        name=name,
        scopes=tuple(dict.fromkeys(scopes)),
        origins=tuple(dict.fromkeys(map(parse_origin, origins))),
        created=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        sha256=digest(secret.encode()),
    )
    with locked(_existing(home)):
        tokens = read_tokens(home)
        if any(each.name == name for each in tokens):
            raise BadInput(f"there is already a token {name}; revoke it, or choose another name")
        if len(tokens) >= MAX_TOKENS:
            raise BadInput(f"a node may have at most {MAX_TOKENS} tokens; revoke one first")
        save(tokens_file(home), _Stored([*tokens, token]))
    return secret


def revoke_token(home: Home, name: str) -> None:
    with locked(_existing(home)):
        tokens = read_tokens(home)
        others = [token for token in tokens if token.name != name]
        if others == tokens:
            raise BadInput(f"there is no token of that name; see them with: {home.kdp} token list")
        save(tokens_file(home), _Stored(others))


def parse_origin(text: str) -> str:
    """Return an origin as browsers send it."""
    with suppress(ValueError):
        url = urlsplit(text.strip())
        host = (url.hostname or "").encode("idna").decode()
        bare = url.path in ("", "/") and not (url.query or url.fragment or url.username)
        if url.scheme and bare and re.fullmatch(r"[\w.:-]+", host):
            port = "" if url.port in (None, _DEFAULT_PORTS.get(url.scheme)) else f":{url.port}"
            return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{port}"
    raise BadInput(
        "an origin is one scheme, host and port with no path, such as http://localhost:8000"
    )


def parse_host(text: str) -> str:
    """Return the name as a `Host` header has it, without any port."""
    match = re.fullmatch(r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?", text.strip().lower())
    if not match:
        raise BadInput("--http-host is a host's name alone, in ASCII, such as kdp.example.org")
    return match[1]


def _existing(home: Home) -> Path:
    if not home.identity_file.exists():
        raise KdpError(f"There is no node in {home.path}. Set one up with: {home.kdp} join FILE")
    return home.path
