"""Run simulations side by side in worker processes, and report how far they have come."""

import gc
import logging
import multiprocessing
import signal
import time
from collections.abc import Callable, Generator, Mapping
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple, cast

from kdpnode.errors import KdpError
from kdpnode.lab.results import Findings

Progress = Callable[[str], None]
Tick = Callable[[], None]


class Job(NamedTuple):
    name: str
    ticks: int  # How often `work` calls the function that it is given.
    work: Callable[[Tick], Findings]


class Done(NamedTuple):
    findings: Findings
    cpu_s: float


def run_jobs(
    jobs: Mapping[int, Job], workers: int, progress: Progress
) -> Generator[tuple[int, Done], None, None]:
    """Yield each as it ends. It gets a fresh process, so that its result depends on no other's."""
    context = multiprocessing.get_context("spawn")
    waiting, ticks = list(jobs), dict.fromkeys(jobs, 0)
    running: dict[Connection, tuple[int, BaseProcess]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                number = waiting.pop(0)
                ours, theirs = context.Pipe(duplex=False)
                process = context.Process(target=_work, args=(jobs[number], theirs), daemon=True)
                process.start()
                theirs.close()
                running[ours] = number, process
            states = [f"{jobs[n].name} {ticks[n]}/{jobs[n].ticks}" for n, _ in running.values()]
            done = len(jobs) - len(waiting) - len(running)
            progress(f"{done} of {len(jobs)} runs done; {', '.join(states)}")
            for pipe in cast(list[Connection], wait(list(running))):
                number = running[pipe][0]
                try:
                    message = pipe.recv()
                except EOFError:
                    message = "see above"
                if isinstance(message, str):
                    raise KdpError(f"the run of {jobs[number].name} failed: {message}")
                if message is None:
                    ticks[number] += 1
                else:
                    yield number, message
                    running.pop(pipe)[1].join()
    finally:
        for _, unfinished in running.values():
            unfinished.kill()
            unfinished.join()


def _work(job: Job, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    logging.disable(logging.WARNING)  # A thousand nodes' logs would help nobody.
    gc.set_threshold(100_000, 50, 1000)  # Their millions of objects are nearly all alive.
    try:
        pipe.send(Done(job.work(lambda: pipe.send(None)), time.process_time()))
    except KdpError as error:
        pipe.send(str(error))
