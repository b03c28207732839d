"""Judge answers by brute force, with none of the node's geometry or matching."""

from types import SimpleNamespace

import numpy as np

RADIUS_M = 6_371_008.8
FARTHEST_M = 50_000  # How far `nearest` looks unless told.
SHOWN_TO_M = 0.051  # An answer's distances are rounded to a decimetre.


class WrongAnswer(AssertionError):
    pass


def _unit_vectors(lats, lons):
    lats, lons = np.radians(lats), np.radians(lons)
    return np.stack([np.cos(lats) * np.cos(lons), np.cos(lats) * np.sin(lons), np.sin(lats)], -1)


def _holds(properties, key, values):
    """Say whether the property is one of `values`, or lists one as `a;b`."""
    value = properties.get(key)
    return isinstance(value, str) and not {value, *map(str.strip, value.split(";"))}.isdisjoint(
        values
    )


def _matches(properties, pairs, where):
    """`where` may hold `KEY=A|B` and `KEY!=A|B`."""
    for condition in where:
        key, _, values = condition.partition("=")
        if _holds(properties, key.removesuffix("!"), values.split("|")) == key.endswith("!"):
            return False
    return all(_holds(properties, key, [value]) for key, value in pairs)


class Truth:
    """Queries and answers are the local API's JSON. A query may match points only."""

    def __init__(self, places):
        self.places = places
        self._matching = {}

    def distances_m(self, wanted, position, where=()):
        """Return the ids of all the places that match, and how far away each is."""
        key = frozenset(wanted.items()), tuple(where)
        if key not in self._matching:
            found = [place for place in self.places if _matches(place.properties, *key)]
            lons, lats = np.reshape([place.geometry["coordinates"] for place in found], (-1, 2)).T
            self._matching[key] = [place.id for place in found], _unit_vectors(lats, lons)
        ids, vectors = self._matching[key]
        chords = np.linalg.norm(vectors - _unit_vectors(position.lat, position.lon), axis=-1)
        return ids, 2 * RADIUS_M * np.arcsin(np.minimum(chords / 2, 1))

    def check(self, query, position, answer):
        """Raise unless the answer is exact. Places equally far away may come in any order."""
        position = SimpleNamespace(**query["near"]) if "near" in query else position
        ids, distances = self.distances_m(query.get("filter", {}), position, query.get("where", ()))
        inside = np.flatnonzero(distances <= query.get("within_m", FARTHEST_M))
        allowed = {ids[index]: distances[index] for index in inside}
        expected = sorted(allowed.values())[: query.get("nearest")]
        features = answer["features"]
        if len(features) != len(expected):
            raise WrongAnswer(f"{query}: {len(features)} places, and {len(expected)} are right")
        for feature, right_m in zip(features, expected, strict=True):
            true_m = allowed.pop(feature["id"], np.inf)
            shown_m = feature["properties"]["distance_m"]
            if abs(true_m - right_m) > 1e-6 or abs(shown_m - right_m) > SHOWN_TO_M:
                raise WrongAnswer(f"{query}: {feature['id']} is not the place at {right_m:.1f} m")
