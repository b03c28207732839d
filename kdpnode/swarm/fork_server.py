"""Import the daemon once and fork it for each node, so that the nodes share those pages.

Orders come on standard input and replies go to standard output, one line of JSON each.
"""

# First, because it limits BLAS to one thread before anything imports numpy.
from kdpnode.daemon.run import run_daemon

# isort: split

import gc
import logging
import os
import random
import select
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeAlias

import msgspec
import psutil
import trio
from msgspec.structs import replace

from kdpnode.address import format_address, parse_address
from kdpnode.daemon.process import hold_lock, raise_descriptor_limit
from kdpnode.daemon.settings import load_settings
from kdpnode.errors import KdpError
from kdpnode.server.places_file import PlacesFile
from kdpnode.server.serve import serve_places
from kdpnode.storage.home import Home
from kdpnode.swarm.folder import SwarmFolder
from kdpnode.swarm.launcher import Failed, Order, Release, Started, StartNode, StartProvider
from kdpnode.swarm.processes import end
from kdpnode.swarm.warm_up import warm_up

HOST = "127.0.0.1"
START_WAIT_S = 60.0

Announce: TypeAlias = Callable[[str], None]


def main() -> None:
    prepare_to_fork()
    children: list[psutil.Process] = []
    try:
        for line in sys.stdin.buffer:
            order = msgspec.json.decode(line, type=Order)
            if isinstance(order, Release):
                children.clear()
                return
            reply = msgspec.json.encode(_start(order, children)) + b"\n"
            with suppress(BrokenPipeError):  # The end of the orders follows.
                os.write(sys.stdout.fileno(), reply)
    finally:
        end(children)
        for child in children:
            child.wait()


def prepare_to_fork() -> None:
    warm_up()
    # Python reseeds only its own global generator. trio's scheduler, for one, has another.
    # OpenSSL notices a fork by itself.
    for generator in gc.get_objects():
        if type(generator) is random.Random:
            os.register_at_fork(after_in_child=generator.seed)
    if legacy := sys.modules.get("numpy.random"):
        os.register_at_fork(after_in_child=legacy.seed)
    # A collection writes to every object that it visits, which would copy the shared pages.
    gc.freeze()


def _start(order: StartNode | StartProvider, children: list[psutil.Process]) -> Started | Failed:
    if isinstance(order, StartNode):
        home, run = Home(order.home), partial(_run_node, order)
    else:
        home, run = SwarmFolder(Path(order.folder)).provider, partial(_run_provider, order)
    ours, theirs = os.pipe()
    try:
        pid = os.fork()
    except OSError as error:
        return Failed(f"cannot start another process: {error.strerror}. Use fewer nodes.")
    if pid == 0:
        os.close(ours)
        _become(home, run, theirs)
    children.append(psutil.Process(pid))
    os.close(theirs)
    with os.fdopen(ours, "rb") as pipe:
        # Input now can only be the end of the orders: whoever gave them has gone.
        ready, _, _ = select.select([pipe, sys.stdin], [], [], START_WAIT_S)
        reply = pipe.read() if pipe in ready else b""
    if not reply:
        return Failed(f"{home.path.name} did not start. See {home.log}")
    outcome: Started | Failed = msgspec.json.decode(reply, type=Started | Failed)
    return outcome


def _become(home: Home, run: Callable[[Announce], None], pipe: int) -> NoReturn:
    """Turn a fresh fork into a daemon, which tells `pipe` how its start went."""
    parent = os.fdopen(pipe, "wb", buffering=0)

    def tell(reply: Started | Failed) -> None:
        if not parent.closed:
            with parent, suppress(BrokenPipeError):
                parent.write(msgspec.json.encode(reply))

    status = 1
    try:
        _detach(home)
        run(lambda address: tell(Started(os.getpid(), address)))
        status = 0
    except (KdpError, OSError) as error:
        print(error, file=sys.stderr)
        tell(Failed(f"{home.path.name} did not start: {error}"))
    except BaseException:
        traceback.print_exc()
    finally:
        logging.shutdown()
        os._exit(status)  # Unwinding would run the server's clean-up, and end the siblings.


def _detach(home: Home) -> None:
    os.setsid()
    os.chdir("/")
    nothing = os.open(os.devnull, os.O_RDONLY)
    log = os.open(home.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    # The server was started with no descriptors but these three.
    for source, standard in ((nothing, 0), (log, 1), (log, 2)):
        os.dup2(source, standard)
    os.close(nothing)
    os.close(log)


def _run_node(order: StartNode, announce: Announce) -> None:
    home = Home(order.home)
    settings = load_settings(home)
    port = parse_address(settings.listen)[1] if home.settings_file.exists() else 0
    settings = replace(settings, listen=format_address(HOST, _same_or_any(port)))
    run_daemon(home, settings, position=order.position, on_started=announce)


def _run_provider(order: StartProvider, announce: Announce) -> None:
    folder = SwarmFolder(Path(order.folder))
    raise_descriptor_limit()
    with hold_lock(folder.provider):
        places = PlacesFile(folder.places_file, folder.load_places)
        address = HOST, _same_or_any(order.port)
        listener = socket.create_server(address, backlog=socket.SOMAXCONN)
        announce(format_address(*listener.getsockname()))
        trio.run(partial(serve_places, places, listener, log=folder.requests_log))


def _same_or_any(port: int) -> int:
    """Keep the port of the last run, which peers remember, unless it has been taken since."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return 0
    return port


if __name__ == "__main__":
    main()
