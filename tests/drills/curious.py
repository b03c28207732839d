"""One member sends every message of the protocol to every peer of a real swarm, and then lies.

It is given every peer's address, which is more than it could find out. All that it receives is
searched for the anchors and place keys of the devices that it does not head.
"""

import logging
from collections import Counter
from unittest.mock import patch

import trio

from kdpnode.geometry.sphere import Point
from kdpnode.node.device import open_node
from kdpnode.sim.leaks import shows, traces
from kdpnode.sim.liars import LIE_S, Usurper
from kdpnode.transport import link
from kdpnode.wire.links import Contact
from tests.support.command import options, reporting, verdict
from tests.support.curious import MESSAGES, Curious
from tests.support.fleet import fleet_of

MOVERS = 20


async def pry(fleet, scene, contacts, anchors, variants):
    """Return the frames that it received, whom it headed in its turn, and who believed its lies."""
    frames, headed, decode = [], set(), link.decode_frame
    home = fleet.homes[fleet.enrol(position := scene.anywhere())]
    home.log.touch()  # It runs in this process, and the fleet reads every log at the end.

    async def move_some():
        for node in scene.random.sample(fleet.live, min(MOVERS, len(fleet.live))):
            await trio.to_thread.run_sync(fleet.move, node, scene.anywhere())
            status = await trio.to_thread.run_sync(fleet.status, node)
            anchors.append((bytes.fromhex(status["id"]), Point(**status["anchor"])))

    with patch.object(
        link, "decode_frame", lambda body: frames.append(bytes(body)) or decode(body)
    ):
        async with open_node(home, listen="127.0.0.1:0", advertise=None) as node:
            node.move(position)
            for state in (ring.state for ring in node.rings):
                state.on_change.append(
                    lambda _, s=state: (
                        headed.update(m.id for m in s.view.members) if s.headed else None
                    )
                )
                while not state.current:
                    await state.changed.wait()
            curious = Curious(node, scene.random)
            for contact in contacts:
                await curious.ask_everything(contact, variants)
            assert curious.sent == set(MESSAGES), "a message could not be made"
            await move_some()

            lies = Usurper(node, lambda: contacts, scene.random)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(lies.run)
                await trio.sleep(LIE_S)
                await move_some()
                await trio.sleep(2 * LIE_S)
                nursery.cancel_scope.cancel()
    return frames, headed, lies.joined, traces(node.peers.me.id, node.tracker.anchor)


def main():
    parser = options(__doc__, limit_s=900)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--variants", type=int, default=4, help="of each message, for each peer")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    with (
        reporting(args, "measure", "figure", "target") as (scene, table),
        fleet_of(scene.homes(args.nodes), scene.places) as fleet,
    ):
        statuses = [fleet.status(node) for node in fleet.live]
        contacts = [Contact(bytes.fromhex(s["id"]), s["network"]["address"]) for s in statuses]
        anchors = [(bytes.fromhex(s["id"]), Point(**s["anchor"])) for s in statuses]

        frames, headed, misled, own = trio.run(pry, fleet, scene, contacts, anchors, args.variants)

        assert any(shows(frame, own) for frame in frames), "the search misses even its own anchor"
        distinct, found = set(frames), Counter()
        for peer, anchor in anchors:
            ways = traces(peer, anchor)
            found[peer] += any(shows(frame, ways) for frame in distinct)
        leaked = set(+found) - headed
        table.add("kinds of message sent to each peer", f"{len(MESSAGES)} to {len(contacts)}", "")
        table.add("frames received", len(frames), "")
        table.add("devices that it headed in its turn", len(headed & found.keys()), "")
        table.add("others whose anchor or key it got", len(leaked), verdict("0", not leaked))
        table.add("devices that believed its forged views", len(misled), verdict("0", not misled))
        fleet.settle()
    table.exit_if_missed()


if __name__ == "__main__":
    main()
