"""The entry point of `kdp`, and of `python -m kdpnode`."""

import atexit
import gc

from kdpnode.daemon.process import without_collections


def run() -> None:
    atexit.register(gc.freeze)  # Or Python's last collection takes a tenth of `kdp query`'s time.
    with without_collections():
        from kdpnode.cli.main import main
    main(prog_name="kdp")


if __name__ == "__main__":
    run()
