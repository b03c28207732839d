"""The local API's routes."""

from functools import partial

from kdpnode import __version__
from kdpnode.api import metrics, openapi, watch
from kdpnode.api.parameters import from_json, parameters_of
from kdpnode.api.parser import Request
from kdpnode.api.requests import position_from_body, query_from_body, query_from_parameters
from kdpnode.api.routing import Response, Routes, json_response
from kdpnode.api.served_node import ServedNode
from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point
from kdpnode.schema import CharterHeld, LayerRequest, Query


def routes_for(node: ServedNode) -> Routes:
    async def get_position(request: Request) -> Response:
        if request.query:
            raise BadInput(
                "GET only reads the position, and takes no parameters; to set it, "
                'PUT {"lat": ..., "lon": ...} here'
            )
        return json_response(node.where())

    async def put_position(request: Request) -> Response:
        position = position_from_body(_body(request))
        point = Point(position.lat, position.lon)
        await node.set_position(point, ttl_s=position.ttl_s, source="api")
        return Response(status=204)

    async def query(request: Request) -> Response:
        return Response(await node.query_json(_query(request)))

    async def watch_query(request: Request) -> Response:
        stream = partial(watch.send_answers, node, _query(request))
        return Response(b"", watch.MEDIA_TYPE, headers=watch.HEADERS, stream=stream)

    async def get_categories(request: Request) -> Response:
        given = parameters_of(request.query, only=("key", "provider"))
        return json_response(await node.categories(given.get("key") or None, given.get("provider")))

    async def get_point(request: Request) -> Response:
        given = parameters_of(request.query, only=("provider",))
        return json_response(await node.point(given.get("provider")))

    async def get_atlas(request: Request) -> Response:
        parameters_of(request.query, only=())
        return json_response(node.atlas_status())

    async def change_atlas(request: Request) -> Response:
        change = node.add_layer if request.method == "POST" else node.remove_layer
        return json_response(await change(from_json(_body(request), LayerRequest, "layer")))

    async def get_status(_: Request) -> Response:
        return json_response(await node.status())

    async def get_charter(_: Request) -> Response:
        return Response(node.signed_charter(), "application/octet-stream")

    async def put_charter(request: Request) -> Response:
        return json_response(CharterHeld(node.apply_charter(request.body)))

    async def get_openapi(_: Request) -> Response:
        return json_response(openapi.describe(__version__))

    async def get_metrics(_: Request) -> Response:
        return Response(metrics.render(await node.status()).encode(), metrics.MEDIA_TYPE)

    return {
        "/v1/position": {"GET": get_position, "PUT": put_position},
        "/v1/query": {"GET": query, "POST": query},
        "/v1/watch": {"GET": watch_query, "POST": watch_query},
        "/v1/categories": {"GET": get_categories},
        "/v1/point": {"GET": get_point},
        "/v1/atlas": {"GET": get_atlas, "POST": change_atlas, "DELETE": change_atlas},
        "/v1/status": {"GET": get_status},
        "/v1/charter": {"GET": get_charter, "PUT": put_charter},
        "/v1/openapi.json": {"GET": get_openapi},
        "/metrics": {"GET": get_metrics},
    }


def _query(request: Request) -> Query:
    if request.method == "POST":
        return query_from_body(_body(request))
    if request.body:
        raise BadInput("GET takes a query as parameters; use POST for a body")
    return query_from_parameters(request.query)


def _body(request: Request) -> bytes:
    if request.query:
        raise BadInput(f"{request.method} takes a JSON body, and no parameters")
    return request.body
