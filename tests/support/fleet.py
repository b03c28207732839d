"""Drive a real swarm from outside, and know where each node is, so that answers can be judged."""

import multiprocessing
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import psutil

from kdpnode.geometry.sphere import Point
from kdpnode.identity.invites import join
from kdpnode.identity.network import open_network
from kdpnode.storage.home import Home
from kdpnode.swarm.folder import SwarmFolder
from kdpnode.swarm.health import survey_until
from kdpnode.swarm.launcher import StartNode, open_launcher
from kdpnode.swarm.processes import end, is_alive
from tests.support.programs import KDP
from tests.support.swarm import Swarm, running_swarm
from tests.support.truth import Truth
from tests.support.waiting import wait_for

PHARMACIES = {"filter": {"category": "pharmacy"}, "within_m": 1000}
RESTAURANTS = {"filter": {"category": "restaurant"}, "within_m": 1000}

NEW_PLACE_M = 5000  # With the default privacy radius, a step this long always changes the anchor.
MOVING_SHARE = 0.02
MAX_NODES = 4096

FORK = multiprocessing.get_context("fork")
_BUG = re.compile("Traceback|which is a bug")


class Refused(Exception):
    def __init__(self, status, body):
        super().__init__(f"{status} {body.decode()}")
        self.status, self.problem = status, msgspec.json.decode(body)
        self.slug = self.problem["type"].rpartition(":")[2]


class Line:
    """The thinnest client: one connection, whose replies are read whole and not parsed."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(40)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise

    def send(self, method, path, document=None):
        body = b"" if document is None else msgspec.json.encode(document)
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self.socket.sendall(head.encode() + body)

    def receive(self):
        data = self._more()
        while b"\r\n\r\n" not in data:
            data += self._more()
        head, _, body = data.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        while length and len(body) < int(length[1]):
            body += self._more()
        if (status := int(head[9:12])) >= 300:
            raise Refused(status, body)
        return body

    def call(self, *request):
        self.send(*request)
        return self.receive()

    def _more(self):
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionResetError("the node hung up")
        return data

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


class Fleet:
    """Nodes go by their index. Whatever a fleet starts ends with `stack`."""

    def __init__(self, swarm, places, stack):
        self.swarm, self.truth, self._stack = swarm, Truth(places), stack
        self.folder = SwarmFolder(swarm.folder)
        self.homes = [Home(node["home"]) for node in swarm.nodes]
        self.processes = {i: psutil.Process(node["pid"]) for i, node in enumerate(swarm.nodes)}
        self.up_s = None
        self.visited = set()  # Every position that this process has given a node.
        self._launcher = None
        # Shared with the process that moves nodes. A count is odd while its node is moving.
        self._coordinates = FORK.RawArray("d", 2 * MAX_NODES)
        self._moves = FORK.RawArray("q", MAX_NODES)

    @property
    def live(self):
        return list(self.processes)

    @property
    def pids(self):
        return [process.pid for process in self.processes.values()]

    def line(self, node):
        return Line(self.homes[node].socket)

    def status(self, node):
        with self.line(node) as line:
            return msgspec.json.decode(line.call("GET", "/v1/status"))

    def position(self, node):
        return Point(*self._coordinates[2 * node : 2 * node + 2])

    def note_position(self, node, point):
        self._coordinates[2 * node : 2 * node + 2] = point.lat, point.lon
        self.visited.add(point)

    def move(self, node, point):
        self._moves[node] += 1
        try:
            self.note_position(node, point)
            with self.line(node) as line:
                line.call("PUT", "/v1/position", point)
        finally:
            self._moves[node] += 1

    @contextmanager
    def judging(self, node, query):
        """Yield a list for the node's answers. They are checked unless it moved meanwhile."""
        moves, position, answers = self._moves[node], self.position(node), []
        yield answers
        if moves % 2 == 0 and moves == self._moves[node]:
            for body in answers:
                self.truth.check(query, position, msgspec.json.decode(body))

    def timed(self, node, query, line=None):
        """Return how long an exact answer took at the socket, and the answer."""
        with ExitStack() as stack, self.judging(node, query) as answers:
            line = line or stack.enter_context(self.line(node))
            began = time.perf_counter()
            answers.append(line.call("POST", "/v1/query", query))
            took_s = time.perf_counter() - began
        return took_s, msgspec.json.decode(answers[0])

    def ask(self, node, query=RESTAURANTS):
        """Return an exact answer, or raise `WrongAnswer` or `Refused`."""
        return self.timed(node, query)[1]

    def ask_all(self, query=RESTAURANTS):
        return [self.ask(node, query) for node in self.live]

    def clusters(self, ring):
        """Return the members of each of a ring's clusters, by their head."""
        statuses = {node: self.status(node) for node in self.live}
        nodes = {status["id"]: node for node, status in statuses.items()}
        members = defaultdict(list)
        for node, status in statuses.items():
            members[nodes[status["rings"][ring]["head"]]].append(node)
        return dict(members)

    def keepers(self):
        """Return the nodes that keep some region, the one that has fetched most first."""
        statuses = {node: self.status(node) for node in self.live}
        nodes = [n for n, s in statuses.items() if s["atlas"] and s["atlas"]["keeper"]["regions"]]
        return sorted(nodes, key=lambda n: -statuses[n]["counters"].get("tiles_fetched_total", 0))

    def settle(self, wait_s=60):
        """Wait until every live node is ready, its atlas is full, and both rings are right."""
        homes = {self.homes[node].path.name: self.homes[node] for node in self.live}
        health = survey_until(homes, lambda health: not health.silent and not health.faults, wait_s)
        faults = [*health.silent.values(), *health.faults]
        assert not faults, f"unsettled after {wait_s} s: {faults[:5]}"

    def stop(self, nodes, number=signal.SIGKILL):
        """Signal the nodes all at once, and wait until they have ended."""
        processes = [self.processes.pop(node) for node in nodes]
        for process in processes:
            process.send_signal(number)
        while any(map(is_alive, processes)):
            time.sleep(0.001)

    @contextmanager
    def frozen(self, nodes):
        """Stop the nodes, whose connections stay open and silent."""
        processes = [self.processes[node] for node in nodes]
        try:
            for process in processes:
                process.suspend()
            yield
        finally:
            for process in processes:
                process.resume()

    @property
    def provider(self):
        return psutil.Process(self.swarm.manifest["provider"]["pid"])

    def enrol(self, position):
        """Make a home for a new device, which knows one live node, and return its index."""
        name, node = f"new-{secrets.token_hex(4)}", len(self.homes)
        address = self.status(self.live[node % len(self.live)])["network"]["address"]
        with open_network(self.folder.network) as network:
            invite = network.invite(name, now=time.time(), peers=[address])
            network.save_devices()
        self.homes.append(self.folder.home(name))
        join(self.homes[node], invite, now=time.time())
        self.note_position(node, position)
        return node

    def fork(self, node, position=None):
        """Start a node as the swarm does, and return once it listens."""
        self._launcher = self._launcher or self._stack.enter_context(open_launcher())
        self._launcher.start(StartNode(str(self.homes[node].path), position))
        self.processes[node] = psutil.Process(self._launcher.started().pid)

    def run(self, node, position=None):
        """Start a node with `kdp run`, and return once it listens. A new one needs a position."""
        home, options = self.homes[node], []
        if position:
            options = ["--listen=127.0.0.1:0", f"--position={position.lat},{position.lon}"]
        with home.log.open("ab") as log:
            command = [*KDP, "--home", home.path, "run", *options]
            process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._stack.callback(process.wait)
        self._stack.callback(end, [process])
        while True:
            try:
                with self.line(node):
                    break
            except OSError:
                assert is_alive(process), home.log.read_text()
                time.sleep(0.002)
        self.processes[node] = process

    @contextmanager
    def moving(self, destination, random):
        """Have another process move 2% of the nodes a second, each to `destination(node)`."""
        parent, done = os.getpid(), FORK.Event()

        def keep_moving():
            due = time.monotonic()
            while os.getppid() == parent and not done.wait(max(0, due - time.monotonic())):
                node = random.choice(self.live)
                self.move(node, destination(node))
                due += 1 / (MOVING_SHARE * len(self.live))

        random.seed(random.random())  # Or the child would move the very nodes that we go on to ask.
        mover = FORK.Process(target=keep_moving, daemon=True)
        mover.start()
        random.seed(random.random())
        try:
            yield
        finally:
            done.set()
            mover.join()
        assert mover.exitcode == 0, "a move failed"

    def total(self, counter):
        return sum(self.status(node)["counters"].get(counter, 0) for node in self.live)

    def cpu_s(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes.values())

    def await_ready(self, node):
        return wait_for(lambda: (status := self.status(node))["ready"] and status)


@contextmanager
def fleet_of(homes, places, *settings):
    """Start a node at each position with `kdp swarm up`. The folder goes, unless a check fails."""
    scratch = Path(tempfile.mkdtemp(prefix="kdp-"))
    devices, served = scratch / "devices.csv", scratch / "places.geojson"
    devices.write_text("lat,lon\n" + "".join(f"{home.lat!r},{home.lon!r}\n" for home in homes))
    served.write_bytes(msgspec.json.encode({"type": "FeatureCollection", "features": places}))
    try:
        with ExitStack() as stack:
            began = time.monotonic()
            options = "--devices", devices, "--places", served, *settings
            swarm = stack.enter_context(running_swarm(scratch / "swarm", *options))
            up_s = time.monotonic() - began
            fleet = Fleet(swarm, places, stack)
            fleet.up_s = up_s
            for node, home in enumerate(homes):
                fleet.note_position(node, home)
            yield fleet
        crashed = [home.path.name for home in fleet.homes if _BUG.search(home.log.read_text())]
        assert not crashed, f"{len(crashed)} nodes logged a bug, such as {crashed[0]}"
    except Exception as error:
        error.add_note(f"The nodes' logs are in {scratch}")
        raise
    shutil.rmtree(scratch)


@contextmanager
def fleet_in(folder, scene):
    """Drive a running swarm. Its nodes keep their positions secret, so they are given new ones."""
    with ExitStack() as stack:
        fleet = Fleet(Swarm(folder, None), SwarmFolder(folder).load_places(), stack)
        for node, home in enumerate(scene.homes(len(fleet.live))):
            fleet.move(node, home)
        fleet.settle()
        yield fleet
