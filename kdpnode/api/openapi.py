"""The API's description in OpenAPI 3.1. Its schemas come from the types that the server uses."""

from typing import Any

import msgspec

from kdpnode import schema
from kdpnode.api import metrics, problems, watch

_TYPES = [
    schema.Answer,
    schema.AtlasStatus,
    schema.Categories,
    schema.CharterHeld,
    schema.LayerChange,
    schema.LayerRequest,
    schema.PointAnswer,
    schema.Position,
    schema.Problem,
    schema.Query,
    schema.Status,
]
_REFERENCE = "#/components/schemas/{name}"
_TEXT = {"type": "string"}


def describe(version: str) -> dict[str, Any]:
    _, schemas = msgspec.json.schema_components(_TYPES, ref_template=_REFERENCE)
    schemes = {name: {"type": "http", "scheme": name} for name in ("bearer", "basic")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "kdpnode local API", "version": version},
        "paths": _asking(schemas["Query"]["properties"]) | _moving() | _managing(),
        "security": [{}, *({name: []} for name in schemes)],  # The Unix socket needs none.
        "components": {"schemas": schemas, "securitySchemes": schemes},
    }


def _asking(query_fields: dict[str, Any]) -> dict[str, Any]:
    spelling: dict[str, dict[str, Any]] = {
        "filter": {"style": "deepObject", "explode": True},
        "near": {"schema": _TEXT, "description": "LAT,LON"},
        "along": {"schema": _TEXT, "description": "GeoJSON"},
    }
    in_url = [
        _parameter(name, kind) | spelling.get(name, {}) for name, kind in query_fields.items()
    ]
    query, answer, provider = _json(schema.Query), _json(schema.Answer), _parameter("provider")
    line = {"oneOf": [_reference(schema.Answer), _reference(schema.Problem)]}
    lines = _content(line, watch.MEDIA_TYPE)
    find = "Find places near the device, nearest first"
    follow = "Get a line of JSON whenever the device moves or the answer changes"
    return {
        "/v1/query": {
            "get": _operation("getQuery", find, answer, parameters=in_url),
            "post": _operation("query", find, answer, body=query),
        },
        "/v1/watch": {
            "get": _operation("getWatch", follow, lines, parameters=in_url),
            "post": _operation("watch", follow, lines, body=query),
        },
        "/v1/categories": {
            "get": _operation(
                "categories",
                "Count the properties and values near the device",
                _json(schema.Categories),
                parameters=[_parameter("key"), provider],
            )
        },
        "/v1/point": {
            "get": _operation(
                "point",
                "Give a point service's reply for the nearest grid point",
                _json(schema.PointAnswer),
                parameters=[provider],
            )
        },
    }


def _moving() -> dict[str, Any]:
    position, empty = _json(schema.Position), _content({"type": "array", "maxItems": 0})
    message = _content({"type": "object"})
    form = _content({"type": "object"}, "application/x-www-form-urlencoded")
    return {
        "/v1/position": {
            "get": _operation("where", "Read the device's real position", position),
            "put": _operation("move", "Set the device's position", None, body=position),
        },
        "/v1/owntracks": {
            "post": _operation("owntracks", "Take a message from OwnTracks", empty, body=message)
        },
        "/v1/gpslogger": {
            "post": _operation("gpslogger", "Take a fix from GPSLogger", empty, body=form)
        },
    }


def _managing() -> dict[str, Any]:
    layer, change = _json(schema.LayerRequest), _json(schema.LayerChange)
    charter, held = _content({}, "application/octet-stream"), _json(schema.CharterHeld)
    figures = _content(_TEXT, metrics.MEDIA_TYPE)
    return {
        "/v1/atlas": {
            "get": _operation("atlas", "Show the layers held", _json(schema.AtlasStatus)),
            "post": _operation("addLayer", "Hold a further layer or area", change, body=layer),
            "delete": _operation("removeLayer", "Drop one that was added", change, body=layer),
        },
        "/v1/status": {"get": _operation("status", "Show the node", _json(schema.Status))},
        "/v1/charter": {
            "get": _operation("charter", "Read the signed charter", charter),
            "put": _operation("applyCharter", "Hand over a newer charter", held, body=charter),
        },
        "/v1/openapi.json": {
            "get": _operation("openapi", "Describe this API", _content({"type": "object"}))
        },
        "/metrics": {"get": _operation("metrics", "Give figures for Prometheus", figures)},
    }


def _operation(name: str, summary: str, reply: Any, body: Any = None, **more: Any) -> Any:
    success = {"description": "Success", "content": reply} if reply else {"description": "Done"}
    problem = _content(_reference(schema.Problem), problems.MEDIA_TYPE)
    responses = {
        "200" if reply else "204": success,
        "default": {"description": "A problem", "content": problem},
    }
    if body:
        more["requestBody"] = {"required": True, "content": body}
    return {"operationId": name, "summary": summary, "responses": responses, **more}


def _parameter(name: str, kind: Any = _TEXT) -> dict[str, Any]:
    return {"name": name, "in": "query", "schema": kind}


def _reference(kind: type) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(name=kind.__name__)}


def _json(kind: type) -> dict[str, Any]:
    return _content(_reference(kind))


def _content(kind: Any, media_type: str = "application/json") -> dict[str, Any]:
    return {media_type: {"schema": kind}}
