"""Serve the page until told to stop."""

import signal
import webbrowser
from collections.abc import Callable, Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import trio

from kdpnode.api.http import serve
from kdpnode.api.loopback import HOST, listen_on_loopback
from kdpnode.map.access import Access
from kdpnode.map.routes import routes_for
from kdpnode.map.watch import Watch
from kdpnode.storage.home import Home


async def serve_map(
    subject: Home | Watch,
    port: int,
    hosts: Collection[str],
    show_link: Callable[[str], None],
    open_browser: bool,
) -> None:
    """Return on SIGINT or SIGTERM. `show_link` is given a new link whenever one is used.

    `hosts` are the names of the user's reverse proxy.
    """
    home = subject if isinstance(subject, Home) else None
    with (
        trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals,
        listen_on_loopback(port) as listener,
        TemporaryDirectory(prefix="kdp-map-") as private,
    ):
        page = f"http://{HOST}:{listener.socket.getsockname()[1]}/#"
        access = Access(home, hosts, lambda ticket: show_link(page + ticket))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve, listener, routes_for(subject, access), access.guard)
            show_link(page + access.ticket)
            if open_browser:
                _open(page + access.ticket, Path(private))
            await anext(signals)
            nursery.cancel_scope.cancel()


def _open(link: str, private: Path) -> None:
    # Through a file, because every user of the machine can read a browser's command line.
    opener = private / "open.html"
    opener.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={link}">')
    # Some browsers return only when their last window closes.
    Thread(target=webbrowser.open, args=[opener.as_uri()], daemon=True).start()
