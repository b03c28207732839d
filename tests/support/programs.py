"""Run `kdp`, and find the other programs that tests need."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from click.testing import CliRunner

from kdpnode.cli.main import main

KDP = [sys.executable, "-m", "kdpnode"]


def kdp(*args, check=True, timeout_s=180):
    """Run the command in a process of its own."""
    done = subprocess.run(
        [*KDP, *map(str, args)], capture_output=True, text=True, timeout=timeout_s
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def invoke(*args, stdin=None):
    """Run the command in this process, which saves starting Python."""
    return CliRunner().invoke(main, list(map(str, args)), stdin, catch_exceptions=False)


@contextmanager
def launched(*args, ends=subprocess.Popen.terminate, **options):
    """Yield the running command, then end it and wait for it. `options` are Popen's."""
    with subprocess.Popen([*KDP, *map(str, args)], text=True, **options) as process:
        try:
            yield process
        finally:
            ends(process)


def require(*programs):
    """Return the programs' paths. Without one the test is skipped, or fails if `CI` is set."""
    import pytest  # The benchmarks use this module, and run without it.

    paths = [shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin") for program in programs]
    if missing := [name for name, path in zip(programs, paths, strict=True) if not path]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {' and '.join(missing)}")
    return paths
