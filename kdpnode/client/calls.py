"""Each call to the local API, as an exchange that either client can carry."""

from math import isfinite
from numbers import Real
from urllib.parse import urlencode

import msgspec

from kdpnode.client.exchange import Exchange
from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point
from kdpnode.schema import (
    Answer,
    AtlasStatus,
    Categories,
    CharterHeld,
    LayerChange,
    LayerRequest,
    PointAnswer,
    Position,
    Query,
    Status,
)

# The hook turns numpy's scalars, as GeoPandas hands them out, into Python's.
_ENCODER = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item())


def status() -> Exchange[Status]:
    return Exchange("GET", "/v1/status", Status)


def where() -> Exchange[Point]:
    return Exchange("GET", "/v1/position", Point)


def position(lat: float, lon: float, ttl_s: float | None) -> Exchange[None]:
    body = _json(Position(lat, lon, ttl_s), "lat", "lon", "ttl_s")
    return Exchange("PUT", "/v1/position", type(None), body)


def query(asked: Query, path: str = "/v1/query") -> Exchange[Answer]:
    return Exchange("POST", path, Answer, _json(asked, "within_m", "nearest", "max_age_s"))


def watch(asked: Query) -> Exchange[Answer]:
    return query(asked, "/v1/watch")


def categories(key: str | None, provider: str | None) -> Exchange[Categories]:
    return Exchange("GET", _target("/v1/categories", key=key, provider=provider), Categories)


def point(provider: str | None) -> Exchange[PointAnswer]:
    return Exchange("GET", _target("/v1/point", provider=provider), PointAnswer)


def atlas() -> Exchange[AtlasStatus]:
    return Exchange("GET", "/v1/atlas", AtlasStatus)


def add_layer(layer: LayerRequest) -> Exchange[LayerChange]:
    return Exchange("POST", "/v1/atlas", LayerChange, _json(layer, "within_m"))


def remove_layer(layer: LayerRequest) -> Exchange[LayerChange]:
    return Exchange("DELETE", "/v1/atlas", LayerChange, _json(layer, "within_m"))


def charter() -> Exchange[bytes]:
    return Exchange("GET", "/v1/charter", bytes)


def apply_charter(signed: bytes) -> Exchange[CharterHeld]:
    return Exchange("PUT", "/v1/charter", CharterHeld, signed)


def _target(path: str, **parameters: str | None) -> str:
    given = {name: value for name, value in parameters.items() if value is not None}
    return f"{path}?{urlencode(given, errors='surrogatepass')}"


def _json(value: msgspec.Struct, *numbers: str) -> bytes:
    for name in numbers:
        number = getattr(value, name)
        # msgspec writes these as null, which the node would take for "no limit".
        if number is not None and isinstance(number, Real) and not isfinite(number):
            raise BadInput(f"{name} must be a finite number")
    return _ENCODER.encode(value)
