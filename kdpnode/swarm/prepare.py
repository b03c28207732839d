"""Work out what a swarm is to run, from its options and from what its folder holds."""

from collections.abc import Sequence
from math import tau
from random import Random

import psutil
from msgspec import Struct
from msgspec.structs import replace

from kdpnode.errors import BadInput, KdpError
from kdpnode.files.city import CATEGORIES, make_city
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point, travel
from kdpnode.identity.certificates import ID_BYTES
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.identity.network import Network, holds_network
from kdpnode.identity.settings import NetworkSettings, first_charter, next_charter
from kdpnode.storage.private import load, save
from kdpnode.swarm.folder import Plan, SwarmFolder

PLACES = "places"  # The name of the swarm's own provider.
DEFAULT_NODES = 100
MAX_NODES = 9999
LEAST_NODE_BYTES = 8 * 2**20
MADE_UP_PLACES_EACH = 30
MADE_UP_REACH_M = 1500


class SwarmOptions(Struct, frozen=True, kw_only=True):
    """The options of `kdp swarm up`. Whatever is left out stays as it was in the last run."""

    nodes: int | None = None
    devices: list[Point] | None = None
    places: list[Feature] | None = None
    settings: NetworkSettings = NetworkSettings()


def prepare(folder: SwarmFolder, options: SwarmOptions) -> list[Point]:
    """Check the options, store the plan and the places, and return where each node starts."""
    earlier = load(folder.plan_file, Plan)
    charter = Network(folder.network).charter if holds_network(folder.network) else None
    if charter and not earlier:
        raise KdpError(f"{folder.network} is not a swarm's network. Choose another folder.")
    plan = _plan(options, earlier)
    starts = (plan.devices or make_city().homes(plan.nodes))[: plan.nodes]

    places = options.places
    if places is None and not charter and not options.settings.providers:
        places = places_round(starts) if plan.devices else make_city().places
    serves = places is not None or folder.places_file.exists()
    # A trial, so that bad settings are refused before anything is written or started.
    settings = with_places(options.settings, charter, "http://localhost/" if serves else None)
    if charter:
        next_charter(charter, settings)
    else:
        first_charter(bytes(ID_BYTES), settings)

    save(folder.plan_file, plan)
    if places is not None:
        folder.save_places(places)
    return starts


def with_places(
    settings: NetworkSettings, charter: Charter | None, url: str | None
) -> NetworkSettings:
    """Put the swarm's own provider first, if it has one."""
    if url is None:
        return settings
    kept = [each for each in charter.providers if each.name != PLACES] if charter else []
    own = ProviderSpec(PLACES, "ogc", url)
    return replace(settings, providers=(own, *(settings.providers or kept)))


def places_round(devices: Sequence[Point]) -> list[Feature]:
    """Make up something for each device to find."""
    rng = Random(0)
    places: list[Feature] = []
    for device in dict.fromkeys(devices):
        for category in rng.choices([*CATEGORIES], [*CATEGORIES.values()], k=MADE_UP_PLACES_EACH):
            spot = travel(device, rng.uniform(0, tau), MADE_UP_REACH_M * rng.random() ** 0.5)
            number = len(places) + 1
            places.append(
                Feature(
                    id=f"p{number}",
                    geometry={"type": "Point", "coordinates": [spot.lon, spot.lat]},
                    properties={"name": f"Made-up {category} {number}", "category": category},
                )
            )
    return places


def _plan(options: SwarmOptions, earlier: Plan | None) -> Plan:
    plan = earlier or Plan(nodes=DEFAULT_NODES, devices=None)
    if options.devices is not None:
        plan = Plan(nodes=len(options.devices), devices=options.devices)
    if options.nodes is not None:
        plan = replace(plan, nodes=options.nodes)
    if not 1 <= plan.nodes <= MAX_NODES:
        raise BadInput(f"a swarm has 1 to {MAX_NODES} nodes, not {plan.nodes}. Set --nodes.")
    if plan.devices is not None and len(plan.devices) < plan.nodes:
        raise BadInput(
            f"the devices file has {len(plan.devices)} rows, too few for {plan.nodes} nodes"
        )
    room = psutil.virtual_memory().available // LEAST_NODE_BYTES
    if plan.nodes > room:
        raise KdpError(f"there is memory for at most {room} nodes, not {plan.nodes}. Set --nodes.")
    return plan
