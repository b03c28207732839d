"""Mocks of Open-Meteo and MET Norway. The weather that they send tells where it was asked for."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from kdpnode.providers.point_services import SHORT_NAMES
from tests.support.faulty_provider import faulty_provider

EXPIRES_S = 1800
_UNITS = {
    "temperature_2m": "°C",
    "relative_humidity_2m": "%",
    "precipitation": "mm",
    "weather_code": "wmo code",
    "wind_speed_10m": "km/h",
    "wind_direction_10m": "°",
}


@contextmanager
def weather_service(short_name):
    """Yield the mock, with the service's URL template in its `url`."""
    with faulty_provider() as mock:
        mock.url = f"{mock.origin}/{SHORT_NAMES[short_name].split('/', 3)[3]}"
        mock.respond = {"open-meteo": _open_meteo, "met-norway": _met_norway}[short_name]
        yield mock


def temperature(lat, lon):
    """It differs between any two grid points of one region."""
    return round(lat % 2 * 20 + lon % 2 / 10, 3)


def this_hour():
    return datetime.now(UTC).replace(minute=0, second=0, microsecond=0)


def open_meteo_forecast(lat, lon, start, params):
    values = dict(zip(_UNITS, [temperature(lat, lon), 80, 0.4, 61, 11.2, 270], strict=True))
    times = [f"{start + timedelta(hours=8 + hour):%Y-%m-%dT%H:%M}" for hour in range(96)]
    body = {
        "latitude": lat + 0.013,  # The model's own cell.
        "longitude": lon - 0.021,
        "generationtime_ms": 0.05,
        "utc_offset_seconds": 8 * 3600,
        "timezone": "Asia/Shanghai",
        "timezone_abbreviation": "GMT+8",
        "elevation": 47.0,
    }
    if current := list(filter(None, params.get("current", "").split(","))):
        units = {"time": "iso8601", "interval": "seconds"}
        body["current_units"] = units | {name: _UNITS[name] for name in current}
        body["current"] = {"time": times[0], "interval": 900} | {n: values[n] for n in current}
    if hourly := list(filter(None, params.get("hourly", "").split(","))):
        body["hourly_units"] = {"time": "iso8601"} | {name: _UNITS[name] for name in hourly}
        body["hourly"] = {"time": times} | {name: [values[name]] * len(times) for name in hourly}
    return body


def met_norway_forecast(lat, lon, start):
    units = {
        "air_temperature": "celsius",
        "precipitation_amount": "mm",
        "wind_from_direction": "degrees",
        "wind_speed": "m/s",
    }
    now = {"air_temperature": temperature(lat, lon), "wind_from_direction": 270, "wind_speed": 3.1}
    ahead = {
        "summary": {"symbol_code": "lightrainshowers_day"},
        "details": {"precipitation_amount": 0.4},
    }
    series = [
        {
            "time": f"{start + timedelta(hours=hour):%Y-%m-%dT%H:%M:%SZ}",
            "data": {"instant": {"details": now}, "next_6_hours": ahead}
            | ({"next_1_hours": ahead} if hour < 54 else {}),
        }
        for hour in [*range(54), *range(54, 220, 6)]
    ]
    return {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": [lon, lat, 47]},
        "properties": {
            "meta": {"updated_at": series[0]["time"], "units": units},
            "timeseries": series,
        },
    }


def _open_meteo(request):
    lat, lon = float(request.params["latitude"]), float(request.params["longitude"])
    headers = {"Content-Type": "application/json; charset=utf-8"}
    if abs(lat) > 90 or abs(lon) > 180:
        request.send({"error": True, "reason": "Latitude or longitude out of range"}, 400, headers)
    else:
        request.send(open_meteo_forecast(lat, lon, this_hour(), request.params), 200, headers)


def _met_norway(request):
    lat, lon, now = request.params["lat"], request.params["lon"], datetime.now(UTC)
    dates = {
        "Date": now,
        "Last-Modified": request.server.__dict__.setdefault("modified", this_hour()),
        "Expires": now + timedelta(seconds=EXPIRES_S),
    }
    headers = {name: format_datetime(date, usegmt=True) for name, date in dates.items()}
    too_exact = any(len(text.partition(".")[2]) > 4 for text in (lat, lon))
    if too_exact or "." not in request.headers.get("User-Agent", ""):  # No site or address.
        request.send(b"Forbidden", 403)
    elif request.headers.get("If-Modified-Since") == headers["Last-Modified"]:
        request.send(b"", 304, headers)
    else:
        forecast = met_norway_forecast(float(lat), float(lon), dates["Last-Modified"])
        request.send(forecast, 200, headers | {"Content-Type": "application/json"})
