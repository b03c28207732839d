"""Fuzz the wire decoder, the message handlers and the local API, each for a share of the time.

    python -m tests.drills.fuzz [--seconds 120] [--seed N] [decoder] [handlers] [api]

A failure is shrunk by Hypothesis, and printed with the seed that repeats it.
"""

import argparse
import json
import re
import secrets
import tempfile
import time
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from urllib.parse import urlencode

import trio
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from kdpnode.api.http import serve
from kdpnode.api.routes import routes_for
from kdpnode.api.unix import listen_on_path
from tests.api.served import parse, read_to_end, request
from tests.protocol.nonsense import mechanisms, play, scripts
from tests.support.peer import PATIENCE_S, open_network
from tests.wire.properties import bodies, check_neighbourhood

_words = st.sampled_from(
    ["lat", "lon", "ttl_s", "filter", "filter.a", "within_m", "nearest", "provider", "explain"]
)
_text = st.text(st.characters(), max_size=12)  # Lone surrogates too.
_numbers = st.integers(-2, 101) | st.floats(-181, 181) | st.floats() | st.integers()
_json = st.recursive(
    st.none() | st.booleans() | _numbers | _words | _text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_words | _text, inner, max_size=3),
    max_leaves=5,
)
_positions = st.fixed_dictionaries({"lat": _numbers, "lon": _numbers}, optional={"ttl_s": _numbers})
_queries = st.fixed_dictionaries(
    {},
    optional={
        "filter": st.dictionaries(_text, _text, max_size=3),
        "within_m": _numbers,
        "nearest": _numbers,
        "provider": st.just("places") | _text,
        "explain": st.booleans(),
        "where": st.lists(st.text("ab=!~|*\\.", max_size=6), max_size=3),
        "text": _text,
        "open_at": st.sampled_from(["now", "2030-05-17T18:30", "2999-12-31T23:59-23:59"]) | _text,
        "near": _positions,
        "along": st.fixed_dictionaries(
            {"type": st.just("LineString"), "coordinates": st.lists(st.lists(_numbers, max_size=3))}
        ),
        "max_age_s": _numbers,
    },
)
_layers = st.fixed_dictionaries(
    {},
    optional={
        "selection": st.dictionaries(_text, st.none() | _text, max_size=3),
        "near": _positions,
        "within_m": _numbers,
    },
)


def _with_body(method, path, documents):
    texts = (documents | _json).map(lambda document: json.dumps(document).encode())
    return st.builds(request, st.just(method), st.just(path), texts | st.binary(max_size=40))


def _with_parameters(pairs):
    return request("GET", "/v1/query?" + urlencode(pairs, errors="surrogatepass"))


def _damaged(data, at, patch):
    at %= len(data)
    return data[:at] + patch + data[at + 1 :]


_whole = st.one_of(
    _with_body("PUT", "/v1/position", _positions),
    _with_body("POST", "/v1/query", _queries),
    _with_body("POST", "/v1/atlas", _layers),
    _with_body("DELETE", "/v1/atlas", _layers),
    _with_body("PUT", "/v1/charter", st.fixed_dictionaries({"charter": _json, "signature": _text})),
    st.lists(st.tuples(_words | _text, _json), max_size=4).map(_with_parameters),
    st.builds(
        request,
        st.sampled_from(["GET", "POST", "DELETE"]),
        st.sampled_from(
            ["/v1/status", "/v1/atlas", "/v1/categories", "/v1/point", "/metrics", "*", "//"]
        ),
    ),
)
_requests = _whole | st.builds(_damaged, _whole, st.integers(0, 999), st.binary(max_size=4))


async def _converse(requests):
    async with open_network() as network:
        node, _ = await network.start_cohort()
        network.provider_open.set()
        with tempfile.TemporaryDirectory(prefix="kdp") as folder:
            path = Path(folder, "api")
            with listen_on_path(path) as listener:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(serve, listener, routes_for(node))
                    for data in requests:
                        await _check_exchange(path, data)
                    nursery.cancel_scope.cancel()


async def _check_exchange(path, data):
    with trio.fail_after(2 * PATIENCE_S):
        async with await trio.open_unix_socket(path) as stream:
            await stream.send_all(data)
            with suppress(trio.BrokenResourceError):
                await stream.send_eof()
            raw = await read_to_end(stream)
    # A damaged request may read as two. `parse` checks that failures come as problem documents.
    responses = re.split(rb"(?=HTTP/1\.1 \d{3} [\w ]*\r\n)", raw)[1:]
    statuses = [parse(response).status for response in responses]
    assert statuses and 500 not in statuses


def check_api(requests):
    trio.run(_converse, requests)


# What to check, on which inputs, and how many of them to try between two looks at the clock.
TARGETS = {
    "decoder": (check_neighbourhood, [bodies, st.integers(0, 2**32)], 100),
    "handlers": (play, [scripts, mechanisms], 15),
    "api": (check_api, [st.lists(_requests, min_size=20, max_size=20)], 15),
}


def fuzz(name, seconds, first_seed):
    check, strategies, batch = TARGETS[name]
    deadline, tried = time.monotonic() + seconds, count()
    for number in takewhile(lambda _: time.monotonic() < deadline, count(first_seed)):

        @seed(number)
        @settings(
            max_examples=batch,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.tuples(*strategies))
        def run(arguments):
            next(tried)
            check(*arguments)

        try:
            run()
        except Exception as error:
            error.add_note(f"Repeat with: python -m tests.drills.fuzz {name} --seed {number}")
            raise
    return next(tried)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", metavar="|".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    options = parser.parse_args()
    targets = options.targets or list(TARGETS)
    if unknown := set(targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    for name in targets:
        tried = fuzz(name, options.seconds / len(targets), options.seed)
        print(f"{name}: {tried} cases from seed {options.seed}, no failure", flush=True)


if __name__ == "__main__":
    main()
