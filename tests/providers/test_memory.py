import random

from kdpnode.geometry.features import Feature
from kdpnode.geometry.shapes import touches
from kdpnode.geometry.sphere import Box
from kdpnode.providers.memory import MemoryProvider


def test_the_index_finds_what_a_scan_finds():
    rng = random.Random(1)
    features = []
    for i in range(1000):
        x, y = rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1)
        size = rng.choice([0, 0.0049, 0.05])
        line = {"type": "LineString", "coordinates": [[x, y], [x + size, y + size]]}
        geometry = line if size else {"type": "Point", "coordinates": [x, y]}
        features.append(Feature(id=i, geometry=geometry, properties={"odd": i % 2}))
    places, total = MemoryProvider(features), 0
    for _ in range(40):
        x, y = rng.uniform(-0.1, 0.1), rng.uniform(-0.1, 0.1)
        box = Box(x, y, x + rng.uniform(0, 0.05), y + rng.uniform(0, 0.05))
        expected = [f for f in features[1::2] if touches(f.geometry, box)]
        assert places.search((("odd", "1"),), box) == expected
        total += len(expected)
    assert total > 200
