"""Kill half of a real swarm with its keepers, time the survivors' answers, and bring it back."""

import time
from math import tau

from kdpnode.geometry.sphere import travel
from tests.support import stories
from tests.support.command import options, reporting, verdict
from tests.support.fleet import fleet_of

BY_HAND = 3  # These come back by `kdp run`, and the rest through a fork server, which is quicker.
TRAVELLERS = 3
JUMP_M = 200_000


def trial(fleet, random):
    keepers = fleet.keepers()  # The one that fetches is always among the victims.
    others = random.sample(fleet.live, len(fleet.live))
    victims = list(dict.fromkeys(keepers[:1] + others))[: len(others) // 2]
    fleet.ask_all()
    before, began = stories.selves(fleet, victims), time.monotonic()
    fleet.stop(victims)
    answers_s = stories.recovery_s(fleet, fleet.live, began)
    fleet.settle(120)
    rings_s = time.monotonic() - began
    fleet.ask_all()
    for node in random.sample(fleet.live, TRAVELLERS):  # New regions need keepers that work.
        home = fleet.position(node)
        for spot in travel(home, random.uniform(0, tau), JUMP_M), home:
            fleet.move(node, spot)
            fleet.ask(node)

    began = time.monotonic()
    for count, node in enumerate(victims):
        (fleet.run if count < BY_HAND else fleet.fork)(node)
    fleet.settle(120)
    back_s = time.monotonic() - began
    assert stories.selves(fleet, victims) == before, "a restart changed an id or an anchor"
    fleet.ask_all()
    figures = [f"{seconds:.1f} s" for seconds in (rings_s, back_s, answers_s)]
    killed = f"{len(victims)} of {len(fleet.live)}, with {len({*keepers} & {*victims})} keepers"
    return killed, *figures, verdict("≤ 15 s", answers_s <= 15)


def main():
    parser = options(__doc__, limit_s=900)
    parser.add_argument("--nodes", type=int, default=300)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--mechanism", default="cohort")
    args = parser.parse_args()
    header = (
        "killed",
        "rings whole, atlases full",
        "all back, same ids and anchors",
        "all survivors exact",
    )
    with (
        reporting(args, *header, "target") as (scene, table),
        fleet_of(scene.homes(args.nodes), scene.places, "--mechanism", args.mechanism) as fleet,
    ):
        for _ in range(args.trials):
            table.add(*trial(fleet, scene.random))
    table.exit_if_missed()


if __name__ == "__main__":
    main()
