"""A few devices and places on both sides of the antimeridian."""

HOME = (-16.8, 179.999)
DEVICES = [HOME, *((-16.8 + n / 200, (179.99, -179.99)[n % 2]) for n in range(1, 8))]
ODD_NAME = '<img src=x> "Bo\'s" [&amp;] </li><b>\x1b[31m\n\u202eeht'
ODD_NAME_SHOWN = '<img src=x> "Bo\'s" [&amp;] </li><b>\\u001b[31m\\u000a\\u202eeht'
ATTRIBUTION = '© <a href="/x">Islanders</a>'

CAFE = (-16.8, -179.997)
ON_TRAIL = (-16.795, 179.996)
IN_PARK = (-16.8062, -179.9991)
BENCH = (-16.80002, 179.999)  # Two metres from home.
MARKET = (-16.7985, 179.9925)
ON_ROAD = (-16.8, 179.995)  # Its ends are 11 km away.
FAR_AWAY = (-21.2, 175.2)
IN_POND = (-16.8055, -179.997)

ALWAYS_OPEN = {"category": "cafe", "opening_hours": "24/7"}


def _box(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def _place(name, kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    properties = {"name": name, "sight": "yes", **properties}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _in_market(n):
    return [MARKET[1] + (n % 20 - 9.5) * 4e-5, MARKET[0] + (n // 20 - 9.5) * 4e-5]


PLACES = {
    "type": "FeatureCollection",
    "features": [
        _place(ODD_NAME, "Point", CAFE[::-1], **{"<i>note</i>": "<script>"}, **ALWAYS_OPEN),
        _place("Trail", "LineString", [[179.992, -16.795], [179.999, -16.795]]),
        _place(
            "Park",
            "MultiPolygon",
            [
                [_box(179.998, -16.807, 180, -16.803)],
                [
                    _box(-180, -16.807, -179.995, -16.803),
                    _box(-179.998, -16.806, -179.996, -16.805),
                ],
            ],
        ),
        _place("Far beach", "Point", [179.96, -16.8]),
        _place(
            "Shut", "Point", [179.998, -16.798], sight="no", category="cafe", opening_hours="off"
        ),
        _place("Vague", "Point", [179.998, -16.797], sight="no", category="cafe"),
        _place("Bench", "Point", BENCH[::-1], sight="no", category="street furniture"),
        _place("Road", "LineString", [[179.995, -16.9], [179.995, -16.7]], sight="no"),
        *(
            _place(f"Stall {n}", "Point", _in_market(n), sight="no", category="stall")
            for n in range(400)
        ),
    ],
}
