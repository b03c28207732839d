"""Ways to time a fleet from outside. Every answer that is timed is also checked, untimed."""

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import msgspec

from tests.support.fleet import NEW_PLACE_M

PAUSE_S = 0.01  # Back to back, so few queries would follow a move that no percentile showed them.
KDP = Path(sys.executable).with_name("kdp")


def stepping(fleet, scene, length_m=NEW_PLACE_M):
    """Keep 2% of the nodes a second moving, each to `length_m` from where it started."""
    homes = {node: fleet.position(node) for node in fleet.live}
    return fleet.moving(lambda node: scene.step(homes[node], length_m), scene.random)


def timed(work, *args):
    """Return how long it took, and its result."""
    began = time.perf_counter()
    result = work(*args)
    return time.perf_counter() - began, result


def query_times_s(fleet, query, random, seconds):
    """Ask from random nodes, one at a time, over open connections, until the reply is parsed."""
    with ExitStack() as stack:
        lines = {node: stack.enter_context(fleet.line(node)) for node in fleet.live}
        times_s, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            node = random.choice(fleet.live)
            with fleet.judging(node, query) as answers:
                began = time.perf_counter()
                answers.append(lines[node].call("POST", "/v1/query", query))
                msgspec.json.decode(answers[0])
                times_s.append(time.perf_counter() - began)
            time.sleep(PAUSE_S)
    return times_s


def command(home, *words):
    """Run `kdp` as a whole process, and return what it printed."""
    # No timeout here: with one, `run` polls for the exit and adds to the time.
    words = [KDP, "--home", home.path, *map(str, words)]
    return subprocess.run(words, capture_output=True, check=True).stdout


def first_answer_s(fleet, node, query, position=None):
    """Time `kdp run`, from before its process exists until an exact answer."""
    return timed(lambda: (fleet.run(node, position), fleet.ask(node, query)))[0]
