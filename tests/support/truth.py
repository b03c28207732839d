"""Judge answers by brute force, with none of the node's geometry or matching."""

from collections import defaultdict
from threading import Lock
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


class Truth:
    """Queries and answers are the local API's JSON. A query may match points only, by their text.

    `where` may hold `KEY=A|B` and `KEY!=A|B`.
    """

    def __init__(self, places):
        self.places = places
        self._ids = np.array([place.id for place in places], dtype=object)
        points = [
            place.geometry["coordinates"][:2] if place.geometry["type"] == "Point" else [np.nan] * 2
            for place in places
        ]
        self._vectors = _unit_vectors(*np.reshape(points, (-1, 2)).T[::-1])
        self._rows = {}  # By property, and then by value.
        self._lock = Lock()

    def _having(self, key, values):
        """Mark the places whose property is one of `values`, or lists one as in `a;b`."""
        if key not in self._rows:
            self._rows[key] = defaultdict(list)
            for row, place in enumerate(self.places):
                if isinstance(text := place.properties.get(key), str):
                    for item in {text, *map(str.strip, text.split(";"))}:
                        self._rows[key][item].append(row)
        marks = np.zeros(len(self.places), dtype=bool)
        for value in values:
            marks[self._rows[key].get(value, [])] = True
        return marks

    def distances_m(self, wanted, position, where=()):
        """Return the ids of all the places that match, and how far away each is."""
        found = np.ones(len(self.places), dtype=bool)
        with self._lock:
            for key, value in wanted.items():
                found &= self._having(key, [value])
            for key, _, values in (condition.partition("=") for condition in where):
                found &= self._having(key.removesuffix("!"), values.split("|")) != key.endswith("!")
        gaps = self._vectors[found] - _unit_vectors(position.lat, position.lon)
        chords = np.linalg.norm(gaps, axis=-1)
        assert not np.isnan(chords).any(), "only points can be judged"
        return self._ids[found], 2 * RADIUS_M * np.arcsin(np.minimum(chords / 2, 1))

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
