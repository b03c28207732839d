"""Run seeds of mixed faults: `python -m kdpnode.sim 0 1000`, or `python -m kdpnode.sim 42`."""

import statistics
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click

from kdpnode.sim.chaos import NODES, Story, try_seed


@click.command()
@click.argument("first", type=int)
@click.argument("stop", type=int, required=False)
@click.option("--jobs", type=click.IntRange(1), default=1, help="Processes to use.")
@click.option(
    "--nodes",
    type=(click.IntRange(2), click.IntRange(2)),
    default=(NODES[0], NODES[-1]),
    show_default=True,
    help="The least and the most nodes that a seed starts with.",
)
@click.option("--log", is_flag=True, help="Print the nodes' logs.")
def main(first: int, stop: int | None, jobs: int, nodes: tuple[int, int], log: bool) -> None:
    """Run the seeds from FIRST up to STOP, or FIRST alone."""
    seeds, stories = range(first, stop or first + 1), []
    play = partial(try_seed, log=log, nodes=range(min(nodes), max(nodes) + 1))
    with ProcessPoolExecutor(jobs) as pool:
        for done, result in enumerate(pool.map(play, seeds), 1):
            if isinstance(result, Story):
                stories.append(result)
            else:
                click.echo(result)
            if done % 10 == 0:
                click.echo(f"{done} of {len(seeds)} seeds", err=True)
    click.echo(f"{len(stories)} of {len(seeds)} seeds kept every invariant and settled.")
    if stories:
        faults = sum((story.faults for story in stories), Counter[str]())
        settled_s = [story.settled_s for story in stories]
        filled_s = [story.filled_s for story in stories]
        click.echo(
            f"{sum(s.answered for s in stories)} exact answers, "
            f"{sum(s.refused for s in stories)} refusals during faults, "
            f"{sum(s.messages for s in stories)} messages.\n"
            f"Settled in {statistics.median(settled_s):.0f} s (median), "
            f"{max(settled_s):.0f} s at most.\n"
            f"Atlases were full {statistics.median(filled_s):.0f} s later (median), "
            f"{max(filled_s):.0f} s at most.\n"
            f"Faults: {', '.join(f'{count} {name}' for name, count in sorted(faults.items()))}."
        )
    sys.exit(len(stories) < len(seeds))


if __name__ == "__main__":
    main()
