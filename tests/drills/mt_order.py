"""Check the order of the four systems' response times on real processes.

    python -m tests.drills.mt_order [--nodes 60] [--queries 40]

Each node is a forked process with real sockets and TLS on loopback, and asks a real HTTP provider.
As in the lab, the systems take turns on one place ring, with no cache, and each query comes the
moment that its asker has moved. The lab's mechanisms go in through `World`; no charter names them.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import gc
import logging
import multiprocessing
import socket
import statistics
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random, SystemRandom

import psutil
import trio

from kdpnode.errors import KdpError
from kdpnode.files.city import make_city
from kdpnode.geometry.sphere import Box
from kdpnode.identity.authority import Authority, make_identity
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.lab.claims import PAPERS, spread
from kdpnode.lab.estimates import mean_of
from kdpnode.lab.experiments.provider import CATEGORY
from kdpnode.lab.settings import Settings
from kdpnode.lab.systems.catalogue import BUILT_IN
from kdpnode.lab.systems.turns import Turns
from kdpnode.node.memory import Memory
from kdpnode.node.node import Node
from kdpnode.node.world import World
from kdpnode.privacy.timing import QueryTiming
from kdpnode.providers.registry import make_provider
from kdpnode.ring_check import problems
from kdpnode.schema import Query
from kdpnode.server.places_file import COLLECTION_PATH, PlacesFile
from kdpnode.server.serve import serve_places
from kdpnode.storage.folder import MemoryFolder
from kdpnode.transport.sockets import SocketTransport, listen_on
from tests.support.waiting import wait_for

FORK = multiprocessing.get_context("fork")
QUERY = Query(filter={"category": CATEGORY}, within_m=1000)
TILE_LIFE_S = 0.5  # Queries come no faster, so none finds a tile cached.


async def serve_node(identity, charter, home, pipe):
    systems = [BUILT_IN[name](Settings()) for name in PAPERS]
    with listen_on("127.0.0.1:0") as listener:
        transport = SocketTransport(identity, listener, None)
        world = World(
            transport=transport,
            random=SystemRandom(),
            wall_time=time.time,
            provider=make_provider,
            offload=trio.to_thread.run_sync,
            folder=lambda _: MemoryFolder(),
            store_memory=lambda _: None,
            store_charter=lambda _: None,
            query_timing=QueryTiming(tile_life_s=TILE_LIFE_S),
            mechanism=lambda parts: Turns(systems, parts),
        )
        node = Node(identity, charter, Memory(position=home), world)
        async with trio.open_nursery() as nursery:
            await nursery.start(node.run)
            pipe.send(transport.listening)
            while True:
                await trio.lowlevel.wait_readable(pipe.fileno())
                order = pipe.recv()
                pipe.send(await move_and_ask(node, *order) if order else await node.status())


async def move_and_ask(node, name, position):
    node.mechanism.give(name, timed=True)
    node.move(position)
    try:
        return (await node.query(QUERY)).receipt.elapsed_ms
    except KdpError:
        return None


def start(stack, target, *args):
    process = FORK.Process(target=target, args=args, daemon=True)
    process.start()
    stack.callback(process.join)
    stack.callback(process.kill)


def call(pipe, order):
    pipe.send(order)
    return pipe.recv()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=60)
    parser.add_argument("--queries", type=int, default=40, help="for each system")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    city, random, now = make_city(), Random(0), time.time()
    places = [place for place in city.places if place.properties["category"] == CATEGORY]
    authority = Authority.create(os.urandom, now)
    with ExitStack() as stack:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}{COLLECTION_PATH}"
            start(
                stack, trio.run, serve_places, PlacesFile(Path(__file__), lambda: places), listener
            )
        spec = ProviderSpec("places", "ogc", url)
        charter = authority.sign_charter(
            Charter(
                network=authority.network,
                version=1,
                mechanism="paper",
                providers=(spec,),
            )
        )
        # What a head loads for its first request would otherwise be timed, once in each process.
        trio.run(make_provider(spec).fetch, (), Box(0, 0, 1, 1))
        gc.freeze()
        pipes, addresses = [], []
        for home in city.homes(options.nodes):
            known = random.sample(addresses, min(1, len(addresses)))
            identity = make_identity(
                authority, random=os.urandom, now=now, peers=known, valid_s=86_400
            )
            ours, theirs = FORK.Pipe()
            start(stack, trio.run, serve_node, identity, charter, home, theirs)
            pipes.append(ours)
            addresses.append(ours.recv())
            wait_for(lambda ours=ours: call(ours, None).rings.place.head)
        wait_for(lambda: not problems([call(pipe, None) for pipe in pipes]), 120)

        times_ms = {name: [] for name in PAPERS}
        for _ in range(options.queries):
            for name in random.sample(list(PAPERS), len(PAPERS)):
                time.sleep(TILE_LIFE_S)
                times_ms[name].append(call(random.choice(pipes), (name, city.spot(random))))
        cpu_s = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    print(f"{options.nodes} processes, {cpu_s:.0f} s of CPU, load {os.getloadavg()[0]:.1f}")
    for name, times in times_ms.items():
        answered = [ms for ms in times if ms is not None]
        print(
            f"{PAPERS[name]:10} mean {spread(mean_of(answered))} ms, "
            f"median {statistics.median(answered):.0f} ms, {len(times) - len(answered)} failed"
        )


if __name__ == "__main__":
    main()
