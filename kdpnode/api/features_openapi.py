"""The API definition that OGC API - Features asks for, in OpenAPI 3.0.

GDAL and QGIS read the page size from it.
"""

from typing import Any

from kdpnode import __version__


def describe_features(root: str, default_limit: int, max_limit: int) -> dict[str, Any]:
    collection, feature = (
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in ("collectionId", "featureId")
    )
    schemas = {
        "bbox": {"type": "array", "minItems": 4, "maxItems": 6, "items": {"type": "number"}},
        "limit": {"type": "integer", "minimum": 1, "maximum": max_limit, "default": default_limit},
        "offset": {"type": "integer", "minimum": 0, "default": 0},
        "datetime": {"type": "string"},
    }
    search = {
        name: {"name": name, "in": "query", "style": "form", "explode": False, "schema": schema}
        for name, schema in schemas.items()
    }

    def get(summary: str, *parameters: Any) -> dict[str, Any]:
        responses = {"200": {"description": summary}, "default": {"description": "A problem"}}
        return {"get": {"summary": summary, "parameters": parameters, "responses": responses}}

    return {
        "openapi": "3.0.3",
        "info": {"title": "kdpnode", "version": __version__},
        "servers": [{"url": root}],
        "paths": {
            "/": get("The landing page"),
            "/api": get("This document"),
            "/conformance": get("The conformance classes"),
            "/collections": get("The collections"),
            "/collections/{collectionId}": get("One collection", collection),
            "/collections/{collectionId}/items": get("A page", collection, *search.values()),
            "/collections/{collectionId}/items/{featureId}": get("A place", collection, feature),
        },
        "components": {"parameters": search},
    }
