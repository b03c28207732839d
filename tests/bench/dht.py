"""Run OpenDHT on loopback, and time 20 concurrent lookups from one node.

Every doubt goes its way. It is timed inside its own process, with no socket to cross and nothing
encrypted. Its values never change, a lookup ends at its first value, and it has a 4 MiB receive
buffer and no rate limit.
"""

import os
import socket
import threading
import time
from contextlib import contextmanager, suppress

import opendht
import psutil

from tests.support.fleet import FORK

HOST = "127.0.0.1"
LOOKUPS = 20
KEYS = [f"key {number}" for number in range(200)]
BUFFER_BYTES = 4 << 20
PATIENCE_S = 10
POPULATE_S = 150  # A layout that takes longer to come up has stalled.
SETTLE_S = 6  # OpenDHT first fills its buckets 3 to 5 s after it starts.


class Broken(Exception):
    """The DHT does not work in this layout, and so sets no bar."""


def value_of(key):
    return f"the record of {key}".encode().ljust(64)  # About a peer's address and anchor.


class OpenDht:
    """Each operation calls `done` once, from the node's own thread, with whether it worked."""

    def __init__(self):
        self._nodes = []

    def add(self):
        config = opendht.DhtConfig()
        config.setRateLimit(-1, -1)
        config.setPeerDiscovery(False, False)
        node = opendht.DhtRunner()
        node.run(port=0, ipv4=HOST, config=config)  # No IPv6, no proxy and no bootstrap.
        self._nodes.append(node)
        return node.getBound().getPort()

    def join(self, node, port, done):
        self._nodes[node].ping(opendht.SockAddr.resolve(HOST, str(port))[0], done)

    def put(self, node, key, done):
        value = opendht.Value(value_of(key))
        self._nodes[node].put(opendht.InfoHash.get(key), value, lambda ok, _: done(ok))

    def get(self, node, key, done):
        found = []

        def on_value(value):
            if not found:
                found.append(value)
                done(value.data == value_of(key))
            return False  # Stops the search.

        self._nodes[node].get(opendht.InfoHash.get(key), on_value, lambda *_: found or done(False))


def _host(count, pipe, inherited):
    """Run `count` nodes until the pipe closes. An order is a batch of concurrent operations."""
    for other in inherited:
        other.close()
    dht, lock = OpenDht(), threading.Lock()
    ports = [dht.add() for _ in range(count)]
    for bound in psutil.Process().net_connections("inet"):
        assert bound.laddr.ip == HOST, "OpenDHT listens beyond loopback"
        with socket.socket(fileno=os.dup(bound.fd)) as duplicate:
            duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    pipe.send(ports)

    unfinished = {}  # Each batch's outcomes so far, by when it began.

    def report(began):
        pipe.send((time.perf_counter() - began, sum(unfinished.pop(began))))

    def carry_out(operation, node, arguments):
        with lock:
            outcomes = unfinished[began := time.perf_counter()] = []

        def done(worked):
            with lock:
                outcomes.append(worked)
                if len(outcomes) == len(arguments) and began in unfinished:
                    report(began)

        for argument in arguments:
            getattr(dht, operation)(node, argument, done)

    with suppress(EOFError, ConnectionError):
        while True:
            carry_out(*pipe.recv())
            # A lookup now and then never calls back. It counts as a miss.
            if not pipe.poll(PATIENCE_S):
                with lock:
                    for began in list(unfinished):
                        report(began)
    os._exit(0)


class Dht:
    def __init__(self, random):
        self._random = random
        self.workers, self.nodes = [], []  # A node is its pipe, its index there, and its port.
        self.asked = self.found = 0
        self._stalled_at = time.monotonic() + POPULATE_S

    def call(self, node, operation, arguments):
        if time.monotonic() > self._stalled_at:
            raise Broken(f"it was not up after {POPULATE_S} s")
        pipe, index, _ = node
        pipe.send((operation, index, arguments))
        return pipe.recv()

    def populate(self):
        for count, node in enumerate(self.nodes[1:], 1):
            port = self._random.choice(self.nodes[:count])[2]
            self._insist(node, "join", port)
            self.call(node, "get", [f"nothing {count}"])  # Makes it known beyond its contact.
        time.sleep(SETTLE_S)
        for key in KEYS:
            self._insist(self._random.choice(self.nodes), "put", key)
        for node in self.nodes:  # As kdpnode's nodes each ask before they are timed.
            self.call(node, "get", self._random.sample(KEYS, LOOKUPS))

    def _insist(self, node, operation, argument):
        if not any(self.call(node, operation, [argument])[1] for _ in range(3)):
            raise Broken(f"a {operation} failed three times")

    def times_s(self, seconds, pause_s):
        """Time batches of lookups from random nodes, one at a time, if they find all."""
        times_s, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            missed = self.asked - self.found
            took_s = self._collect(self._order())
            if self.asked - self.found == missed:
                times_s.append(took_s)
            # A search goes on after its first value, and would slow the next batch.
            time.sleep(pause_s + min(2 * took_s, 0.2))
        if not times_s:
            raise Broken("no batch found all its values")
        return times_s

    def _order(self):
        # The nodes are shuffled, and take turns.
        self.nodes.append(self.nodes.pop(0))
        pipe, index, _ = self.nodes[-1]
        pipe.send(("get", index, self._random.sample(KEYS, LOOKUPS)))
        return pipe

    def _collect(self, pipe):
        took_s, found = pipe.recv()
        self.asked += LOOKUPS
        self.found += found
        return took_s


@contextmanager
def running_dht(nodes, processes, random):
    dht, pipes = Dht(random), []
    try:
        for number in range(processes):
            ours, theirs = FORK.Pipe()
            pipes.append(ours)
            count = len(range(number, nodes, processes))
            worker = FORK.Process(target=_host, args=(count, theirs, pipes), daemon=True)
            worker.start()
            dht.workers.append(worker)
            theirs.close()
            dht.nodes += [(ours, index, port) for index, port in enumerate(ours.recv())]
        random.shuffle(dht.nodes)
        dht.populate()
        yield dht
    finally:
        for worker in dht.workers:
            worker.kill()
        for worker in dht.workers:
            worker.join()
